package slurm_test

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestJobNames(t *testing.T) {
	for text, want := range map[string]slurm.JobRef{
		"7": "7", "7.0": "7", "7.batch": "7", "7_2": "7_2", "7_2.extern": "7_2", "7+1": "7+1", "7+1.0": "7+1", "7_*": "7",
		"7_[3-9%2]": "7_[3-9]", "7_[1,5-9:2]": "7_[1,5-9:2]", "7_[1,3,5,7,...": "7", "007": "7",
		"": "", "0": "", "7x": "", "7_": "", "7+": "", "node7": "", "-7": "", "4294967296": "", "7_2;rm": "",
	} {
		if name, isJob := slurm.ParseJobName(text); isJob != (want != "") || isJob && name.Ref() != want {
			t.Errorf("%q is %q, %t", text, name.Ref(), isJob)
		}
	}
}

func TestWhatAJobNameStandsFor(t *testing.T) {
	for _, c := range []struct {
		name string
		id   slurm.JobID
		line slurm.JobRef
		want bool
	}{
		{"7", 9, "7_2", true}, {"9", 9, "7_2", true}, {"8", 9, "7_2", false}, {"7_2", 9, "7_2", true}, {"7_3", 9, "7_2", false},
		{"7_5", 7, "7_[3-9:2]", true}, {"7_4", 7, "7_[3-9:2]", false}, {"7+1", 8, "7+1", true}, {"7+0", 8, "7+1", false}, {"7_1", 7, "7", false},
	} {
		if name, _ := slurm.ParseJobName(c.name); name.Names(c.id, c.line) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
