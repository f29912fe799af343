package check

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const nodeAccount = "node@p.iam.gserviceaccount.com"

// withhold grants a permission nowhere but on resources with this in their path, if it is given.
func (w *world) withhold(permission, exceptOn string) {
	w.cloud.SetGrants(func(resource, asked string) bool {
		return asked != permission || exceptOn != "" && strings.Contains(resource, exceptOn)
	})
}

func (w *world) refuse(method string) {
	w.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
		if r.Method == method {
			f.Status = http.StatusForbidden
		}
		return f
	})
}

func TestPermissions(t *testing.T) {
	const static = "subnetwork = 'hpc'\nstatic_ips = '10.0.0.10-12'\n"
	const actAs = "iam.serviceAccounts.actAs"
	oneFindingEach(t, []faultCase{
		{Error, "not granted on projects/p: compute.instances.delete", func(w *world) { w.withhold("compute.instances.delete", "") }},
		{Warning, "explain cannot show", func(w *world) { w.withhold("compute.instances.getSerialPortOutput", "") }},
		{Error, "compute.instances.setMetadata", func(w *world) { w.withhold("compute.instances.setMetadata", "") }},
		{"", "tags that the template lacks", func(w *world) { w.withhold("compute.instances.setTags", "") }},
		{Error, "compute.instances.setTags", func(w *world) { w.template.Tags = []string{"a"}; w.withhold("compute.instances.setTags", "") }},
		{"", "addresses that are not reserved", func(w *world) { w.extra = static; w.withhold("compute.addresses.createInternal", "") }},
		{Error, "compute.addresses.createInternal", func(w *world) {
			w.extra = static + "reserve_ips = true"
			w.withhold("compute.addresses.createInternal", "")
		}},
		{Error, "compute.resourcePolicies.create", func(w *world) {
			w.extra = "placement.type = 'compact'"
			w.withhold("compute.resourcePolicies.create", "")
		}},
		{Error, "subnetworks/hpc: compute.subnetworks.useExternalIp", func(w *world) {
			w.template.NICs = []gcesim.NIC{{Subnet: "hpc", External: true}}
			w.withhold("compute.subnetworks.useExternalIp", "")
		}},
		{"", "granted on the subnetwork alone", func(w *world) { w.extra = static; w.withhold("compute.subnetworks.use", "/subnetworks/hpc") }},
		{Error, "projects/host/regions/us-central1/subnetworks/shared: compute.subnetworks.use", func(w *world) {
			w.cloud.AddRegion("host", "us-central1")
			w.must(w.cloud.AddSubnet(gcesim.Subnet{Project: "host", Region: "us-central1", Name: "shared", CIDR: "10.9.0.0/24"}))
			w.extra = "subnetwork = 'shared'\nsubnetwork_project = 'host'"
			w.withhold("compute.subnetworks.use", "projects/p")
		}},
		{Error, "not granted on projects/p: compute.instanceTemplates.useReadOnly", func(w *world) {
			w.cloud.AddTemplate(gcesim.Template{Project: "p", Region: "us-central1", Name: "near"})
			w.extra = "[[nodeset.a.fallback]]\ninstance_template = 'projects/p/regions/us-central1/instanceTemplates/near'"
			w.cloud.SetGrants(func(resource, permission string) bool {
				return permission != "compute.instanceTemplates.useReadOnly" || strings.Contains(resource, "/global/")
			})
		}},
		{Error, "roles/iam.serviceAccountUser", func(w *world) { w.template.ServiceAccount = nodeAccount; w.withhold(actAs, "") }},
		{"", "granted on the account alone", func(w *world) { w.template.ServiceAccount = nodeAccount; w.withhold(actAs, nodeAccount) }},
		{Warning, "could not be asked", func(w *world) {
			w.template.ServiceAccount = nodeAccount
			w.withhold(actAs, "")
			w.refuse("serviceAccounts.testIamPermissions")
		}},
		{Warning, "enable cloudresourcemanager", func(w *world) { w.refuse("projects.testIamPermissions") }},
	})
}

func TestExampleRoleIsEnoughAndNoMore(t *testing.T) {
	text, err := os.ReadFile("../../examples/iam-role.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var role []string
	for line := range strings.Lines(string(text)) {
		if permission, ok := strings.CutPrefix(strings.TrimSpace(line), "- "); ok {
			role = append(role, permission)
		}
	}
	for _, removed := range append([]string{""}, role...) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			w.template.ServiceAccount, w.template.Metadata = nodeAccount, map[string]string{"startup-script": "true"}
			w.template.NICs = []gcesim.NIC{{Subnet: "hpc"}}
			w.cloud.SetGrants(func(resource, permission string) bool {
				return strings.HasSuffix(resource, nodeAccount) || permission != removed && slices.Contains(role, permission)
			})
			report := w.check()
			if (len(report.Findings) == 0) != (removed == "") || !strings.Contains(report.String(), removed) {
				t.Errorf("the role without %q:\n%s", removed, report)
			}
		})
	}
}
