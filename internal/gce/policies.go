package gce

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const (
	policyFields   = "name,description,status,creationTimestamp"
	policyPatience = 5 * time.Minute
	policyPoll     = 500 * time.Millisecond

	statusReady = "READY"
)

// Policy is a resource policy.
type Policy struct {
	Project, Region, Name string
	// Cluster and Nodeset say whose it is. Both are empty if it is a stranger's.
	Cluster, Nodeset string
	Identity         Identity
	// Toolkit is set if it was not a daemon but Cluster Toolkit's scripts.
	Toolkit bool
	Created time.Time
}

func (c *Client) policyOf(project, region string, p *computepb.ResourcePolicy) Policy {
	policy := Policy{Project: project, Region: region, Name: p.GetName(), Created: c.transport.clock.past(p.GetCreationTimestamp())}
	if policy.Cluster, policy.Nodeset, policy.Identity = readMark(p.GetDescription()); p.GetDescription() == "" {
		policy.Cluster, policy.Nodeset, policy.Toolkit = readToolkitName(policy.Name)
	}
	return policy
}

// Policies lists a region's resource policies, whoever made them.
func (c *Client) Policies(ctx context.Context, project, region string) ([]Policy, error) {
	var all []Policy
	_, err := eachItem(ctx, c, call{method: "resourcePolicies.list", fields: policyFields},
		func(ctx context.Context) pageFetcher[*computepb.ResourcePolicy] {
			return c.policies.List(ctx, &computepb.ListResourcePoliciesRequest{Project: project, Region: region}).InternalFetch
		},
		func(p *computepb.ResourcePolicy) bool {
			all = append(all, c.policyOf(project, region, p))
			return true
		})
	if err != nil {
		return nil, fmt.Errorf("list placement policies in %s: %w", region, err)
	}
	return all, nil
}

// Policy reads one policy.
func (c *Client) Policy(ctx context.Context, project, region, name string) (Policy, error) {
	reply, err := c.getPolicy(ctx, Policy{Project: project, Region: region, Name: name})
	if err != nil {
		return Policy{}, fmt.Errorf("read placement policy %s in %s: %w", name, region, err)
	}
	return c.policyOf(project, region, reply), nil
}

func (c *Client) getPolicy(ctx context.Context, p Policy) (*computepb.ResourcePolicy, error) {
	return invoke(ctx, c, call{method: "resourcePolicies.get", lane: readLane, fields: policyFields}, func(ctx context.Context) (*computepb.ResourcePolicy, error) {
		return c.policies.Get(ctx, &computepb.GetResourcePolicyRequest{Project: p.Project, Region: p.Region, ResourcePolicy: p.Name}, noRetry())
	})
}

// getOurPolicy is getPolicy, for which another's policy is Protected.
func (c *Client) getOurPolicy(ctx context.Context, cluster string, p Policy) (*computepb.ResourcePolicy, error) {
	current, err := c.getPolicy(ctx, p)
	if found := c.policyOf(p.Project, p.Region, current); err == nil && (cluster == "" || found.Cluster != cluster || found.Identity != p.Identity) {
		return nil, &Error{Class: Protected, Message: "a policy of that name exists, and this cluster did not make it"}
	}
	return current, err
}

// CreatePolicy makes a placement policy, marked as p.Cluster's, and returns once
// VMs can use it. One of that name will do if it is the cluster's, and is
// otherwise Protected.
func (c *Client) CreatePolicy(ctx context.Context, p Policy, settings config.Placement) error {
	ctx, cancel := context.WithTimeout(ctx, policyPatience)
	defer cancel()
	err := c.insertPolicy(ctx, p, settings)
	// Another call may be making or deleting it just now.
	for pause := time.Duration(0); ClassOf(err) == Exists; pause = min(pause+policyPoll, longestRetry) {
		if gax.Sleep(ctx, jittered(pause, c.jitter)) != nil {
			err = &Error{Class: Unavailable, Message: "it exists, and has not become ready"}
			break
		}
		switch current, readErr := c.getOurPolicy(ctx, p.Cluster, p); {
		case ClassOf(readErr) == NotFound:
			err = c.insertPolicy(ctx, p, settings)
		case readErr != nil || current.GetStatus() == statusReady:
			err = readErr
		}
	}
	if err != nil {
		return fmt.Errorf("create placement policy %s: %w", p.Name, err)
	}
	return nil
}

func (c *Client) insertPolicy(ctx context.Context, p Policy, settings config.Placement) error {
	// With a vmCount, VMs would hang until exactly that many are asked for.
	group := &computepb.ResourcePolicyGroupPlacementPolicy{}
	if settings.Type == config.Spread {
		group.AvailabilityDomainCount = new(int32(settings.AvailabilityDomains))
	} else {
		group.Collocation = new("COLLOCATED")
	}
	if settings.GPUTopology != "" {
		group.GpuTopology = &settings.GPUTopology
	}
	request := &computepb.InsertResourcePolicyRequest{
		Project: p.Project, Region: p.Region, RequestId: new(uuid.NewString()),
		ResourcePolicyResource: &computepb.ResourcePolicy{Name: &p.Name, Description: new(mark(p.Cluster, p.Nodeset, p.Identity)), GroupPlacementPolicy: group},
	}
	k := call{method: "resourcePolicies.insert", lane: updateLane, persist: true}
	return c.mutate(ctx, k, Operation{Project: p.Project, Region: p.Region}, func(ctx context.Context) (sdkOperation, error) {
		if settings.MaxDistance > 0 {
			return c.insertWithDistance(ctx, request, settings.MaxDistance)
		}
		return c.policies.Insert(ctx, request)
	})
}

type betaOperation struct{ op *computepb.Operation }

// Proto implements sdkOperation.
func (o betaOperation) Proto() *computepb.Operation { return o.op }

// insertWithDistance sends a compact policy with maxDistance, which v1 lacks.
func (c *Client) insertWithDistance(ctx context.Context, r *computepb.InsertResourcePolicyRequest, distance int) (sdkOperation, error) {
	type group struct {
		Collocation string `json:"collocation"`
		MaxDistance int    `json:"maxDistance"`
	}
	policy := r.GetResourcePolicyResource()
	body, err := json.Marshal(struct {
		Name        string `json:"name"`
		Description string `json:"description"`
		Group       group  `json:"groupPlacementPolicy"`
	}{policy.GetName(), policy.GetDescription(), group{policy.GetGroupPlacementPolicy().GetCollocation(), distance}})
	if err != nil {
		return nil, err
	}
	path := "projects/" + r.GetProject() + "/regions/" + r.GetRegion() + "/resourcePolicies?requestId=" + r.GetRequestId()
	reply, err := c.beta(ctx, http.MethodPost, path, body)
	if err != nil {
		return nil, err
	}
	op := &computepb.Operation{}
	return betaOperation{op}, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(reply, op)
}

// DeletePolicy deletes a policy, if a fresh read shows this cluster's name and
// p.Identity; any other is Protected. One that is gone already is a success, and one
// that a VM has is InUse.
func (c *Client) DeletePolicy(ctx context.Context, cluster string, p Policy) error {
	_, err := c.getOurPolicy(ctx, cluster, p)
	if err == nil {
		request := &computepb.DeleteResourcePolicyRequest{Project: p.Project, Region: p.Region, ResourcePolicy: p.Name, RequestId: new(uuid.NewString())}
		scope := Operation{Project: p.Project, Region: p.Region}
		err = c.mutate(ctx, call{method: "resourcePolicies.delete", lane: updateLane}, scope, func(ctx context.Context) (sdkOperation, error) {
			return c.policies.Delete(ctx, request)
		})
	}
	if err != nil && ClassOf(err) != NotFound {
		return fmt.Errorf("delete placement policy %s: %w", p.Name, err)
	}
	return nil
}

// Placed returns the blueprint for VMs that may be given policies with these
// settings. It attaches none, which Creation.Policy does, but spares VMs a
// maintenance behaviour that their policies do not need.
func (b *Blueprint) Placed(p *config.Placement) *Blueprint {
	placed := *b
	placed.placement = p
	return &placed
}

// attach gives VMs a policy. Tight ones forbid live migration, and v1 cannot
// show how tight one is, so only known settings can leave it on.
func (b *Blueprint) attach(properties *computepb.InstanceProperties, policy string) {
	properties.ResourcePolicies = []string{policy}
	p := b.placement
	loose := p != nil && p.Policy == "" && p.MaxDistance != 1 && p.MaxDistance != 2
	// E2 has to migrate, and takes only spread policies.
	if !loose && !b.Machine().MustMigrate() {
		forbidMigration(properties)
	}
}
