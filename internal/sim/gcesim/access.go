package gcesim

import (
	"cmp"
	"net/http"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// permissionsOf returns what a method takes, whatever its request says.
func permissionsOf(method string) []string {
	collection, verb, _ := strings.Cut(method, ".")
	switch collection {
	case "regionInstances":
		collection = "instances"
	case "regionInstanceTemplates":
		collection = "instanceTemplates"
	case "regionInstanceGroupManagers":
		collection = "instanceGroupManagers"
	}
	takes, special := map[string]string{
		"instances.bulkInsert":         "instances.create instances.setMetadata",
		"instances.aggregatedList":     "instances.list",
		"instances.reportHostAsFaulty": "instances.update",
		"zoneOperations.wait":          "zoneOperations.get",
		"regionOperations.wait":        "regionOperations.get",
		"addresses.insert":             "addresses.createInternal",
		"addresses.delete":             "addresses.deleteInternal",

		// Google lists only the first, and its own tools grant the second.
		"instanceGroupManagers.insert":               "instanceGroupManagers.create instanceGroupManagers.use",
		"instanceGroupManagers.delete":               "instanceGroupManagers.delete instanceGroups.delete",
		"instanceGroupManagers.listManagedInstances": "instanceGroupManagers.get",
		"instanceGroupManagers.createInstances":      "instanceGroupManagers.update",
		"instanceGroupManagers.deleteInstances":      "instanceGroupManagers.update",
		"instanceGroupManagerResizeRequests.get":     "instanceGroupManagers.get",
		"instanceGroupManagerResizeRequests.insert":  "instanceGroupManagers.update",
		"instanceGroupManagerResizeRequests.cancel":  "instanceGroupManagers.update",

		"projects.testIamPermissions":          "",
		"serviceAccounts.testIamPermissions":   "",
		"instanceTemplates.testIamPermissions": "instanceTemplates.list",
		"subnetworks.testIamPermissions":       "subnetworks.list",
	}[collection+"."+verb]
	if !special {
		takes = collection + "." + strings.Replace(verb, "insert", "create", 1)
	}
	return strings.Fields(takes)
}

// require refuses a call unless each permission is granted on the resource, or on its project.
func (c *Cloud) require(resource string, permissions ...string) *refusal {
	for _, permission := range permissions {
		if !strings.HasPrefix(permission, "iam.") {
			permission = "compute." + permission
		}
		if c.grants != nil && !c.grants(resource, permission) && !c.grants(projectOf(resource), permission) {
			return refuse(http.StatusForbidden, "forbidden", "Required '%s' permission for '%s'", permission, resource)
		}
	}
	return nil
}

func projectOf(resource string) string {
	if _, domain, isAccount := strings.Cut(resource, "@"); isAccount {
		return "projects/" + strings.TrimSuffix(domain, ".iam.gserviceaccount.com")
	}
	return "projects/" + strings.Split(resource, "/")[1]
}

func (c *Cloud) authorize(k *call) *refusal {
	resource := k.project.path
	switch k.Method {
	case "instanceTemplates.get":
		resource = templatePath(k.Project, "", k.name)
	case "subnetworks.get":
		resource = k.region.path + "/subnetworks/" + k.name
	}
	return c.require(resource, permissionsOf(k.Method)...)
}

// authorizeVMs asks for what follows from what VMs are made of.
func (c *Cloud) authorizeVMs(k *call, s *spec) (refused *refusal) {
	if c.grants == nil {
		return nil
	}
	on := func(resource string, holds bool, permission string) {
		if holds {
			refused = cmp.Or(refused, c.require(resource, permission))
		}
	}
	need := func(holds bool, permission string) { on(k.project.path, holds, permission) }
	need(true, "instances.create")
	need(len(s.props.GetLabels()) > 0, "instances.setLabels")
	need(len(s.props.GetMetadata().GetItems()) > 0, "instances.setMetadata")
	need(len(s.props.GetTags().GetItems()) > 0, "instances.setTags")
	need(s.policy != nil, "resourcePolicies.use")
	for _, account := range s.props.GetServiceAccounts() {
		need(true, "instances.setServiceAccount")
		on("projects/-/serviceAccounts/"+account.GetEmail(), true, "iam.serviceAccounts.actAs")
	}
	for _, disk := range s.props.GetDisks() {
		for _, permission := range diskPermissions(k.Project, disk) {
			need(true, permission)
		}
	}
	for _, nic := range s.nics {
		kind, resource := "subnetworks.", "projects/"+nic.subnet.Project+"/regions/"+nic.subnet.Region+"/subnetworks/"+nic.subnet.Name
		if nic.config.GetSubnetwork() == "" {
			kind, resource = "networks.", "projects/"+nic.subnet.Project
		}
		on(resource, true, kind+"use")
		on(resource, len(nic.config.GetAccessConfigs())+len(nic.config.GetIpv6AccessConfigs()) > 0, kind+"useExternalIp")
		need(nic.config.GetNetworkIP() != "" && k.region.hasReserved(nic.config.GetNetworkIP()), "addresses.useInternal")
		for _, access := range nic.config.GetAccessConfigs() {
			need(access.GetNatIP() != "", "addresses.use")
		}
	}
	return refused
}

// diskPermissions takes the images of other projects to be public.
func diskPermissions(project string, disk *computepb.AttachedDisk) []string {
	switch {
	case disk.GetSource() != "" && disk.GetMode() == "READ_ONLY":
		return []string{"disks.useReadOnly"}
	case disk.GetSource() != "":
		return []string{"disks.use"}
	}
	takes, params := []string{"disks.create"}, disk.GetInitializeParams()
	own := func(link string) bool {
		return link != "" && (!strings.Contains(link, "projects/") || strings.Contains(link, "projects/"+project+"/"))
	}
	if len(params.GetLabels()) > 0 {
		takes = append(takes, "disks.setLabels")
	}
	if own(params.GetSourceImage()) {
		takes = append(takes, "images.useReadOnly")
	}
	if own(params.GetSourceSnapshot()) {
		takes = append(takes, "snapshots.useReadOnly")
	}
	return takes
}

func (r *region) hasReserved(ip string) bool {
	for _, a := range r.addresses.all() {
		if a.IP == ip {
			return true
		}
	}
	return false
}
