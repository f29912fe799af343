package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
)

// Resource is the partial URL of something that permissions are granted on.
type Resource string

// ProjectResource returns a project as a Resource.
func ProjectResource(project string) Resource { return Resource("projects/" + project) }

// Need is a use, with where its permissions are needed.
type Need struct {
	iam.Use
	Project string
	// On is where they may be granted instead of on the project, if anywhere.
	On Resource
}

// Needs returns those that follow from what a blueprint's VMs are made of. Images of other
// projects are left out: most are public, and a grant to everyone cannot be tested for.
func (b *Blueprint) Needs(region string) (needs []Need) {
	vm := b.effective()
	add := func(wanted bool, use iam.Use) {
		if wanted {
			needs = append(needs, Need{Use: use, Project: b.project})
		}
	}
	ref := b.Template.Ref
	template := Resource(ref.String())
	if ref.Region != "" {
		template = "" // a regional one takes no grants, and has no call to test them
	}
	needs = append(needs, Need{iam.Template, ref.Project, template})
	add(len(vm.GetTags().GetItems()) > 0, iam.Tags)
	add(len(vm.GetResourcePolicies()) > 0, iam.Policy)
	for _, account := range vm.GetServiceAccounts() {
		add(true, iam.Account)
		needs = append(needs, actAs(account.GetEmail(), b.project))
	}
	for _, disk := range vm.GetDisks() {
		params := disk.GetInitializeParams()
		own := func(link string) bool {
			return link != "" && cmp.Or(segmentAfter(link, "projects"), b.project) == b.project
		}
		add(disk.GetSource() == "", iam.NewDisk)
		add(disk.GetSource() != "" && disk.GetMode() == "READ_ONLY", iam.SharedDisk)
		add(disk.GetSource() != "" && disk.GetMode() != "READ_ONLY", iam.OwnDisk)
		add(len(params.GetLabels()) > 0, iam.DiskLabels)
		add(own(params.GetSourceImage()), iam.OwnImage)
		add(own(params.GetSourceSnapshot()), iam.OwnSnapshot)
	}
	for _, nic := range b.nics() {
		place := interfaceOf(nic, b.project)
		subnet := place.SubnetIn(region)
		use, external, on := iam.Subnet, iam.ExternalOnSubnet, Resource(subnet.String())
		if place.Subnet.Name == "" {
			use, external, on = iam.Network, iam.ExternalOnNetwork, ""
		}
		needs = append(needs, Need{use, subnet.Project, on})
		if len(nic.GetAccessConfigs())+len(nic.GetIpv6AccessConfigs()) > 0 {
			needs = append(needs, Need{external, subnet.Project, on})
		}
		add(nic.GetNetworkIP() != "", iam.FixedInternal)
		add(place.ExternalIP != "", iam.FixedExternal)
	}
	return needs
}

// actAs is the need to give a VM a service account, which may be another project's.
func actAs(email, project string) Need {
	need := Need{Use: iam.ActAs, Project: project, On: Resource("projects/-/serviceAccounts/" + email)}
	_, domain, _ := strings.Cut(email, "@")
	if owner, ok := strings.CutSuffix(domain, ".iam.gserviceaccount.com"); ok {
		need.Project = owner
	}
	return need
}

// permissionTest says where a resource's permissions are tested. Compute Engine
// has no such call for projects or service accounts. With an endpoint of the
// config's own, no other host is ever asked.
func (c *Client) permissionTest(r Resource) (method, url string) {
	host := func(google string) string {
		if c.endpoint == googleEndpoint {
			return google
		}
		return c.endpoint
	}
	path := string(r)
	switch parts := strings.Split(path, "/"); {
	case len(parts) <= 2:
		return "projects", host("https://cloudresourcemanager.googleapis.com") + "/v1/" + path + ":testIamPermissions"
	case parts[2] == "serviceAccounts":
		return parts[2], host("https://iam.googleapis.com") + "/v1/" + path + ":testIamPermissions"
	default:
		return parts[len(parts)-2], c.endpoint + "/compute/v1/" + path + "/testIamPermissions"
	}
}

// Lacking returns those of some permissions that the caller does not have on a
// resource. The client needs Options.TestsPermissions.
func (c *Client) Lacking(ctx context.Context, r Resource, permissions []string) ([]string, error) {
	type message struct {
		Permissions []string `json:"permissions"`
	}
	method, url := c.permissionTest(r)
	held, err := invoke(ctx, c, call{method: method + ".testIamPermissions", lane: readLane}, func(ctx context.Context) (held message, err error) {
		body, err := json.Marshal(message{permissions})
		if err == nil {
			body, err = c.sendJSON(ctx, http.MethodPost, url, body)
		}
		if err == nil {
			err = json.Unmarshal(body, &held)
		}
		return held, err
	})
	if err != nil {
		return nil, fmt.Errorf("test permissions on %s: %w", r, err)
	}
	return slices.DeleteFunc(slices.Clone(permissions), func(p string) bool { return slices.Contains(held.Permissions, p) }), nil
}
