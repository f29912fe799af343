package gcesim

import (
	"net/http"
	"regexp"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const maxTestedPermissions = 100

// SetGrants sets the hook that says what the caller may do; nil grants all. Each
// call asks it, and so does testIamPermissions. It gets a partial URL, "projects/P"
// for a project, and is called under the Cloud's lock.
func (c *Cloud) SetGrants(hook func(resource, permission string) bool) {
	c.do(func() { c.grants = hook })
}

// routePermissionTest reads a testIamPermissions call, or returns nil. Those on
// projects and service accounts belong to other APIs, at hosts of their own,
// but have the same messages.
func (c *Cloud) routePermissionTest(r *http.Request) *call {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "testIamPermissions") {
		return nil
	}
	for method, path := range map[string]string{
		"projects":          `/v1/(projects/([^/]+)):`,
		"serviceAccounts":   `/v1/(projects/-/serviceAccounts/[^/@]+@([^/.]+)\.iam\.gserviceaccount\.com):`,
		"instanceTemplates": `/compute/v1/(projects/([^/]+)/global/instanceTemplates/[^/]+)/`,
		"subnetworks":       `/compute/v1/(projects/([^/]+)/regions/[^/]+/subnetworks/[^/]+)/`,
	} {
		match := regexp.MustCompile("^" + path + "testIamPermissions$").FindStringSubmatch(r.URL.Path)
		if match == nil {
			continue
		}
		k := &call{name: match[1], query: r.URL.Query(), authorization: r.Header.Get("Authorization")}
		k.route = route{
			method: method + ".testIamPermissions", handle: c.testPermissions,
			body: (*computepb.TestPermissionsRequest)(nil), result: (*computepb.TestPermissionsResponse)(nil),
		}
		k.Method, k.Project, k.Names = k.route.method, match[2], []string{k.name}
		return k
	}
	return nil
}

func (c *Cloud) testPermissions(k *call) (proto.Message, *refusal) {
	asked := k.body.(*computepb.TestPermissionsRequest).GetPermissions()
	if len(asked) == 0 || len(asked) > maxTestedPermissions {
		return nil, invalid("permissions", "", "Between 1 and 100 permissions can be tested.")
	}
	held := &computepb.TestPermissionsResponse{}
	for _, permission := range asked {
		if strings.Count(permission, ".") != 2 || strings.Contains(permission, "*") {
			return nil, invalid("permissions", permission, "Permission is not valid for this resource.")
		}
		if c.grants == nil || c.grants(k.name, permission) {
			held.Permissions = append(held.Permissions, permission)
		}
	}
	return held, nil
}
