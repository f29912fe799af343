package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Resource is the partial URL of something that permissions are granted on.
type Resource string

// ProjectResource returns a project as a Resource.
func ProjectResource(project string) Resource { return Resource("projects/" + project) }

// Need is a permission that making a VM takes.
type Need struct {
	Permission string
	Project    string
	// On is where it may be granted instead of on the project, if anywhere.
	On Resource
}

// Needs returns the permissions that follow from what a blueprint's VMs are
// made of. Images of other projects are left out: most are public, and a grant
// to everyone cannot be tested for.
func (b *Blueprint) Needs(region string) (needs []Need) {
	vm := b.effective()
	add := func(wanted bool, permission string) {
		if wanted {
			needs = append(needs, Need{Permission: permission, Project: b.project})
		}
	}
	ref := b.Template.Ref
	template := Resource(ref.String())
	if ref.Region != "" {
		template = "" // a regional one takes no grants, and has no call to test them
	}
	for _, permission := range []string{"compute.instanceTemplates.get", "compute.instanceTemplates.useReadOnly"} {
		needs = append(needs, Need{permission, ref.Project, template})
	}
	add(len(vm.GetMetadata().GetItems()) > 0, "compute.instances.setMetadata")
	add(len(vm.GetTags().GetItems()) > 0, "compute.instances.setTags")
	add(len(vm.GetResourcePolicies()) > 0, "compute.resourcePolicies.use")
	for _, account := range vm.GetServiceAccounts() {
		add(true, "compute.instances.setServiceAccount")
		needs = append(needs, actAs(account.GetEmail(), b.project))
	}
	for _, disk := range vm.GetDisks() {
		params := disk.GetInitializeParams()
		own := func(link string) bool {
			return link != "" && cmp.Or(segmentAfter(link, "projects"), b.project) == b.project
		}
		add(disk.GetSource() == "", "compute.disks.create")
		add(disk.GetSource() != "" && disk.GetMode() == "READ_ONLY", "compute.disks.useReadOnly")
		add(disk.GetSource() != "" && disk.GetMode() != "READ_ONLY", "compute.disks.use")
		add(len(params.GetLabels()) > 0, "compute.disks.setLabels")
		add(own(params.GetSourceImage()), "compute.images.useReadOnly")
		add(own(params.GetSourceSnapshot()), "compute.snapshots.useReadOnly")
	}
	for _, nic := range b.nics() {
		place := interfaceOf(nic, b.project)
		subnet := place.SubnetIn(region)
		kind, on := "compute.subnetworks.", Resource(subnet.String())
		if place.Subnet.Name == "" {
			kind, on = "compute.networks.", ""
		}
		needs = append(needs, Need{kind + "use", subnet.Project, on})
		if len(nic.GetAccessConfigs())+len(nic.GetIpv6AccessConfigs()) > 0 {
			needs = append(needs, Need{kind + "useExternalIp", subnet.Project, on})
		}
		add(place.ExternalIP != "", "compute.addresses.use")
	}
	return needs
}

// actAs is the need to give a VM a service account, which may be another project's.
func actAs(email, project string) Need {
	need := Need{Permission: "iam.serviceAccounts.actAs", Project: project, On: Resource("projects/-/serviceAccounts/" + email)}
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
