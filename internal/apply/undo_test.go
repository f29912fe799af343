package apply

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An apply that was interrupted before an upgrade is finished, or undone, after it.
const undoOfVersion1 = `{"version":1,"written":true,"files":[
	{"path":"DIR/cloud.conf","content":"b2xkCg==","mode":416},
	{"path":"DIR/gres.conf","link":"cloud_gres.conf"},
	{"path":"DIR/topology.conf"},
	{"path":"DIR/slurm.conf","appended":"Include cloud.conf\n"}]}`

func interrupted(t *testing.T, saved string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range map[string]string{
		undoName: strings.ReplaceAll(saved, "DIR", dir), "slurm.conf": "ClusterName=c\nInclude cloud.conf\n",
		"cloud.conf": "new\n", "gres.conf": "new\n", "topology.conf": "new\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestUndoOfVersion1PutsTheFilesBack(t *testing.T) {
	dir := interrupted(t, undoOfVersion1)
	u, err := openUndo(dir, false)
	if err == nil {
		err = u.restore()
	}
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"cloud.conf": "old\n", "slurm.conf": "ClusterName=c\n", "topology.conf": ""} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want || want == "" && !os.IsNotExist(err) {
			t.Errorf("%s is %q (%v), want %q", name, got, err, want)
		}
	}
	if link, err := os.Readlink(filepath.Join(dir, "gres.conf")); link != "cloud_gres.conf" {
		t.Errorf("gres.conf leads to %q (%v)", link, err)
	}
	if info, err := os.Stat(filepath.Join(dir, "cloud.conf")); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("cloud.conf is %v (%v)", info, err)
	}
}

func TestUndoIsDroppedOnceSlurmHasTakenTheFiles(t *testing.T) {
	if u, err := openUndo(interrupted(t, undoOfVersion1), true); err != nil || u.pending() {
		t.Errorf("got %+v, %v", u, err)
	}
}

func TestUndoOfALaterVersionIsRefused(t *testing.T) {
	if _, err := openUndo(interrupted(t, `{"version":2}`), false); err == nil || !strings.Contains(err.Error(), "its version is 2") {
		t.Errorf("got %v", err)
	}
}
