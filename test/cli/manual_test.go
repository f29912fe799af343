package cli

import (
	"path"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/test/manual"
)

// The pages that begin with "<!-- test: rehearsal -->" are run by an ordinary user.
func TestManualsRehearsals(t *testing.T) {
	pages, err := manual.Pages()
	must(t, err)
	for _, page := range pages {
		steps, err := manual.Steps(page)
		if must(t, err); len(steps) == 0 || steps[0].Directive != "rehearsal" {
			continue
		}
		t.Run(path.Base(page), func(t *testing.T) { rehearse(t, page, steps[1:]) })
	}
}

func rehearse(t *testing.T, page string, steps []manual.Step) {
	s := parallelSite(t).asNobody()
	_, blocks, err := manual.Read(page)
	must(t, err)
	s.write("config.toml", blocks[slices.IndexFunc(blocks, func(b manual.Block) bool { return b.Language == "toml" })].Text)
	r := s.startRehearsal()
	for _, step := range steps {
		for deadline := time.Now().Add(patience); ; time.Sleep(200 * time.Millisecond) {
			output, err := r.run(step.Command)
			if err == nil && step.Shows(output) {
				t.Logf("%s:%d\n$ %s\n%s", page, step.Line, step.Command, output)
				break
			} else if !step.OnlyReads() || time.Now().After(deadline) {
				t.Fatalf("%s:%d: %s: %v\nIt prints:\n%s\nThe page has:\n%s", page, step.Line, step.Command, err, output, step.Output)
			}
		}
	}
}
