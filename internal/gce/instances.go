package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
)

// Zone is a zone of a project.
type Zone struct {
	Project, Name string
}

// Ref names one incarnation of a VM: a name can be used again, an ID cannot.
type Ref struct {
	Project string `json:"project"`
	Zone    string `json:"zone"`
	Name    string `json:"name"`
	ID      uint64 `json:"id,string"`
}

// Location returns the VM's project and zone.
func (r Ref) Location() Zone { return Zone{r.Project, r.Zone} }

// Region returns the region of the VM's zone.
func (r Ref) Region() string { return regionOf(r.Zone) }

func regionOf(zone string) string { return zone[:max(0, strings.LastIndexByte(zone, '-'))] }

// id is what goes in a path. By name, a late call would hit the next VM of
// that name.
func (r Ref) id() string { return strconv.FormatUint(r.ID, 10) }

// Status is a VM's place in its life cycle. Google adds values at times.
type Status string

// The statuses that callers tell apart.
const (
	Running    Status = "RUNNING"
	Repairing  Status = "REPAIRING"
	Terminated Status = "TERMINATED"
	Suspended  Status = "SUSPENDED"
	pending    Status = "PENDING"
)

// Halted reports whether the guest has stopped or is about to.
func (s Status) Halted() bool {
	switch s {
	case "PENDING_STOP", "STOPPING", "STOPPED", "TERMINATED", "SUSPENDING", "SUSPENDED", "DEPROVISIONING":
		return true
	}
	return false
}

// Instance is what we read of a VM.
type Instance struct {
	Ref
	Status      Status
	Created     time.Time
	Usage       Usage
	Labels      map[string]string // shared with other VMs: not to be changed
	RequestID   string            // the value of RequestLabel, which Labels lacks
	MachineType string
	IP          string // of the first interface
	Spot        bool
	Protected   bool   // against deletion
	Policy      string // the name of its placement policy
	// Block and SubBlock say where it runs. Compute Engine shows them only for a
	// running VM with a compact policy or on dense capacity.
	Block, SubBlock string
	FlexStart       bool
	MIG             MIGName  // set if one of ours made it
	Outlook         *Outlook // nil if nothing is ahead
}

// Label selects VMs by one label. The zero value selects all.
type Label struct {
	Key, Value string
}

func (l Label) filter() *string {
	if l.Key == "" {
		return nil
	}
	return new(equals("labels."+l.Key, l.Value))
}

func equals(field, value string) string { return "(" + field + " = " + strconv.Quote(value) + ")" }

// list is List for other fields than a record has.
func (c *Client) list(ctx context.Context, zone Zone, label Label, fields string, visit func(*computepb.Instance)) error {
	_, err := eachItem(ctx, c, call{method: "instances.list", fields: fields},
		func(ctx context.Context) pageFetcher[*computepb.Instance] {
			return c.instances.List(ctx, &computepb.ListInstancesRequest{Project: zone.Project, Zone: zone.Name, Filter: label.filter()}).InternalFetch
		},
		func(p *computepb.Instance) bool {
			visit(p)
			return true
		})
	if err != nil {
		return fmt.Errorf("list VMs in %s: %w", zone.Name, err)
	}
	return nil
}

func (c *Client) get(ctx context.Context, zone Zone, nameOrID, fields string) (*computepb.Instance, error) {
	return c.getWith(ctx, zone, nameOrID, call{fields: fields})
}

func (c *Client) getWith(ctx context.Context, zone Zone, nameOrID string, k call) (*computepb.Instance, error) {
	k.method, k.lane = "instances.get", readLane
	reply, err := invoke(ctx, c, k, func(ctx context.Context) (*computepb.Instance, error) {
		return c.instances.Get(ctx, &computepb.GetInstanceRequest{Project: zone.Project, Zone: zone.Name, Instance: nameOrID}, noRetry())
	})
	if err != nil {
		return nil, fmt.Errorf("read VM %s in %s: %w", nameOrID, zone.Name, err)
	}
	return reply, nil
}

// BlankLabel asks Relabel for a label that is present and has no value.
const BlankLabel = `""`

// AsChanges returns the changes that set these labels, those without a value too.
func AsChanges(labels map[string]string) map[string]string {
	changes := make(map[string]string, len(labels))
	for key, value := range labels {
		changes[key] = cmp.Or(value, BlankLabel)
	}
	return changes
}

// Relabel sets some of a VM's labels and keeps the rest. An empty value removes
// its label.
func (c *Client) Relabel(ctx context.Context, vm Ref, changes map[string]string) error {
	if err := untilCurrent(func() error { return c.relabelOnce(ctx, vm, changes) }); err != nil {
		return fmt.Errorf("label %s: %w", vm.Name, err)
	}
	return nil
}

// untilCurrent repeats a read and a write that somebody else's write has come between.
func untilCurrent(change func() error) (err error) {
	for range readTries {
		if err = change(); ClassOf(err) != Outdated {
			break
		}
	}
	return err
}

func (c *Client) relabelOnce(ctx context.Context, vm Ref, changes map[string]string) error {
	current, err := c.get(ctx, vm.Location(), vm.id(), "labels,labelFingerprint")
	if err != nil {
		return err
	}
	labels := relabelled(current.GetLabels(), changes)
	if maps.Equal(labels, current.GetLabels()) {
		return nil
	}
	request := &computepb.SetLabelsInstanceRequest{
		Project: vm.Project, Zone: vm.Zone, Instance: vm.id(), RequestId: new(uuid.NewString()),
		InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{Labels: labels, LabelFingerprint: current.LabelFingerprint},
	}
	scope := Operation{Project: vm.Project, Zone: vm.Zone}
	return c.mutate(ctx, call{method: "instances.setLabels", lane: updateLane}, scope, func(ctx context.Context) (sdkOperation, error) {
		return c.instances.SetLabels(ctx, request)
	})
}

func relabelled(have, changes map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, have)
	for key, value := range changes {
		switch value {
		case "":
			delete(labels, key)
		case BlankLabel:
			labels[key] = ""
		default:
			labels[key] = value
		}
	}
	return labels
}

// ConsoleTail returns the last bytes that a VM wrote to its serial console.
func (c *Client) ConsoleTail(ctx context.Context, vm Ref, bytes int) (string, error) {
	reply, err := invoke(ctx, c, call{method: "instances.getSerialPortOutput", lane: readLane}, func(ctx context.Context) (*computepb.SerialPortOutput, error) {
		return c.instances.GetSerialPortOutput(ctx, &computepb.GetSerialPortOutputInstanceRequest{
			Project: vm.Project, Zone: vm.Zone, Instance: vm.id(), Start: new(-int64(bytes)),
		}, noRetry())
	})
	if err != nil {
		return "", fmt.Errorf("read the console of %s: %w", vm.Name, err)
	}
	text := reply.GetContents()
	return text[max(0, len(text)-bytes):], nil
}
