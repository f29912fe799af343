package slurmconf

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const foreignConf = `SlurmctldParameters=cloud_dns,enable_configless
GresTypes=gpu
TreeWidth=128
ResumeProgram=/slurm/scripts/resume_wrapper.sh
NodeName=c-a-[0-3] State=CLOUD RealMemory=8192 Boards=1 SocketsPerBoard=1 CoresPerSocket=4 ThreadsPerCore=2 CPUs=8 Gres=gpu:2
NodeSet=a Nodes=c-a-[0-3]
NodeName=c-pods-[0-1] State=CLOUD CPUs=4
NodeSet=dyn Feature=dyn
PartitionName=p Nodes=a
PartitionName=dyn Nodes=dyn
`

func TestSaysWhatAForeignCloudConfWouldLose(t *testing.T) {
	const partition, lost = "[partition.p]\nnodesets='a'", ": this line is lost when the file is replaced; to keep it, put it in slurm.conf: "
	site := writeSite(t, map[string]string{"slurm.conf": "treewidth=64\nInclude cloud.conf", CloudConf: foreignConf})
	notes := strings.ReplaceAll(strings.Join(render(t, "22.05", partition, site).Notes, "\n"), filepath.Dir(site)+"/", "")
	want := []string{
		"cloud.conf:1" + lost + "SlurmctldParameters=cloud_dns,enable_configless",
		`cloud.conf:5: the new file changes SocketsPerBoard from "1" to "2", CoresPerSocket from "4" to "2"; ` +
			"if c-a-[0-3] are to stay as they are, put the old values in node_conf",
		"cloud.conf:7" + lost + "NodeName=c-pods-[0-1] State=CLOUD CPUs=4",
		"cloud.conf:8" + lost + "NodeSet=dyn Feature=dyn",
		"cloud.conf:10" + lost + "PartitionName=dyn Nodes=dyn",
	}
	if diff := cmp.Diff(want, strings.Split(notes, "\n")); diff != "" {
		t.Error(diff)
	}

	const kept = "SlurmctldParameters=cloud_dns\nTreeWidth=128\nNodeName=c-pods-0,c-pods-1 State=CLOUD\nNodeSet=dyn Feature=dyn\nPartitionName=dyn Nodes=dyn\n"
	for name, files := range map[string]map[string]string{
		"once the lines are kept": {"slurm.conf": kept + "Include cloud.conf", CloudConf: foreignConf},
		"for a file of ours":      {"slurm.conf": "Include cloud.conf", CloudConf: header + foreignConf},
	} {
		if notes := render(t, "24.11", "node_conf={SocketsPerBoard=1}\n"+partition, writeSite(t, files)).Notes; len(notes) > 0 {
			t.Errorf("%s: %q", name, notes)
		}
	}
}
