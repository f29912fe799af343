package gcesim

import (
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

type operation struct {
	scope              *scope
	id, targetID       uint64
	name, kind, target string
	requestID, groupID string
	systemMessage      string // set for an event that no request caused
	capKey             string // what it counts as while running
	started, ended     time.Time
	errors             []*failure
	locations          map[string]*bulkProgress
	done               chan struct{} // made for the first waiter
}

func (c *Cloud) newOperation(s *scope, prefix, kind, target string, targetID uint64) *operation {
	op := &operation{
		scope: s, id: c.newID(), kind: kind, target: target, targetID: targetID, started: c.now,
		name: fmt.Sprintf("%s-%d-%013x-%08x-%08x", prefix, c.now.UnixMilli(), c.now.UnixMicro(), c.rand.Uint32(), c.rand.Uint32()),
	}
	s.operations.put(op.name, op)
	return op
}

// startOperation opens the operation that answers a call.
func (c *Cloud) startOperation(k *call, kind, target string, targetID uint64) *operation {
	op := c.newOperation(k.scope, "operation", kind, target, targetID)
	collection, _, _ := strings.Cut(k.Method, ".")
	op.capKey = strings.Replace(collection, "regionInstances", "instances", 1) + "_" + kind
	k.region.running[op.capKey]++
	if op.requestID = k.RequestID; op.requestID != "" {
		k.project.requests[op.requestID] = op
	}
	return op
}

// finish ends an operation; nil failures are left out.
func (c *Cloud) finish(op *operation, failures ...*failure) {
	op.ended = c.now
	for _, f := range failures {
		if f != nil {
			op.errors = append(op.errors, f)
		}
	}
	if op.capKey != "" {
		op.scope.region.running[op.capKey]--
	}
	if op.done != nil {
		close(op.done)
	}
	c.finished = append(c.finished, op)
}

// finishLater ends op after OperationDuration, with f, or else after calling commit.
func (c *Cloud) finishLater(op *operation, f *failure, commit func()) (proto.Message, *refusal) {
	c.after(c.opts.OperationDuration, func() {
		if f == nil {
			commit()
		}
		c.finish(op, f)
	})
	return c.operationProto(op), nil
}

func (c *Cloud) expireOperations(endedBy time.Time) {
	for len(c.finished) > 0 && !c.finished[0].ended.After(endedBy) {
		op := c.finished[0]
		c.finished = c.finished[1:]
		op.scope.operations.remove(op.name)
		if requests := op.scope.project.requests; requests[op.requestID] == op {
			delete(requests, op.requestID)
		}
	}
}

func (op *operation) status() computepb.Operation_Status {
	if op.ended.IsZero() {
		return computepb.Operation_RUNNING
	}
	return computepb.Operation_DONE
}

func (c *Cloud) operationProto(op *operation) *computepb.Operation {
	started := c.timestamp(op.started)
	out := &computepb.Operation{
		Kind: new("compute#operation"), Id: &op.id, Name: &op.name, OperationType: &op.kind,
		SelfLink:   new(op.scope.link + "/operations/" + op.name),
		TargetLink: new(linkPrefix + op.target), TargetId: optional(op.targetID),
		ClientOperationId: optional(op.requestID), OperationGroupId: optional(op.groupID),
		Status: new(op.status()), Progress: new(int32(0)), User: new("caller@example.com"),
		InsertTime: started, StartTime: started, EndTime: c.timestamp(op.ended),
	}
	if op.scope.zonal {
		out.Zone = &op.scope.link
	} else {
		out.Region = &op.scope.link
	}
	if op.systemMessage != "" {
		out.User, out.StatusMessage = new("system"), &op.systemMessage
	}
	if !op.ended.IsZero() {
		out.Progress = new(int32(100))
	}
	if len(op.errors) > 0 {
		status := op.errors[0].status()
		out.Error = &computepb.Error{}
		for _, f := range op.errors {
			entry := &computepb.Errors{Code: &f.code, Message: &f.message}
			if f.detail != nil {
				entry.ErrorDetails = []*computepb.ErrorDetails{f.detail}
			}
			if f.code == codeAlreadyExists {
				status = http.StatusConflict
			}
			out.Error.Errors = append(out.Error.Errors, entry)
		}
		out.HttpErrorStatusCode, out.HttpErrorMessage = new(int32(status)), new(strings.ToUpper(http.StatusText(status)))
	}
	if op.locations != nil {
		out.InstancesBulkInsertOperationMetadata = bulkMetadata(op.locations)
	}
	return out
}

func (c *Cloud) getOperation(k *call) (proto.Message, *refusal) {
	op := k.scope.operations.get(k.name)
	if op == nil {
		return nil, notFound(path.Join(k.scope.path, "operations", k.name))
	}
	return c.operationProto(op), nil
}

func (c *Cloud) waitOperation(k *call) (proto.Message, *refusal) {
	op := k.scope.operations.get(k.name)
	if op != nil && op.ended.IsZero() && (c.opts.Lenient.PatientWait || c.rand.IntN(4) > 0) {
		if op.done == nil {
			op.done = make(chan struct{})
		}
		k.awaited = op
	}
	return c.getOperation(k)
}

func (c *Cloud) listOperations(k *call) (proto.Message, *refusal) {
	items, next, refused := listPage(c, k, &k.scope.operations, fieldSet[*operation]{scalars: map[string]func(*operation) string{
		"name":              func(op *operation) string { return op.name },
		"status":            func(op *operation) string { return op.status().String() },
		"operationType":     func(op *operation) string { return op.kind },
		"operationGroupId":  func(op *operation) string { return op.groupID },
		"clientOperationId": func(op *operation) string { return op.requestID },
		"targetId":          func(op *operation) string { return strconv.FormatUint(op.targetID, 10) },
		"targetLink":        func(op *operation) string { return linkPrefix + op.target },
	}}, c.operationProto)
	return &computepb.OperationList{Kind: new("compute#operationList"), Items: items, NextPageToken: next}, refused
}
