package privacy

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	me        = 1000
	myJob     = 4711
	theirsJob = 4712
)

type controller struct {
	mu          sync.Mutex
	down        bool
	privateData string
	users       map[slurm.JobID]int
	calls       int
}

func (c *controller) edit(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *controller) answer() (err error) {
	if c.calls++; c.down {
		err = errors.New("no answer")
	}
	return err
}

func (c *controller) Settings(context.Context) (s slurm.Settings, err error) {
	c.edit(func() { s.PrivateData, err = strings.Split(c.privateData, ","), c.answer() })
	return s, err
}

func (c *controller) JobUsers(context.Context) (users map[slurm.JobID]int, err error) {
	c.edit(func() { users, err = c.users, c.answer() })
	return users, err
}

// talker is a daemon that puts one text wherever it can put any.
type talker string

func (d talker) events() []store.Event {
	return []store.Event{{Nodes: "node1", Jobs: []slurm.JobID{myJob, theirsJob}, JobNodes: map[slurm.JobID]string{theirsJob: "node1"}, Reason: "happened", Message: string(d)}}
}

func (d talker) problems() []control.Problem {
	return []control.Problem{
		{Name: "nodes_failed", Nodes: "node1", Detail: string(d), Advice: string(d), Symptoms: []string{string(d)}},
		{Name: "slurm_unreadable", Detail: `squeue printed "4712|RUNNING"`},
	}
}

func (d talker) Status(context.Context) (control.Status, error) {
	queued := []control.QueuedOrder{{Nodes: "node1", Jobs: []slurm.JobID{theirsJob}, Obstacle: string(d)}}
	return control.Status{Cost: &control.Spending{}, Problems: d.problems(), Failures: d.events(), Nodesets: []control.NodesetStatus{{Queued: queued, Rollout: control.Rollout{Halted: string(d)}}}}, nil
}

func (d talker) Overview(ctx context.Context) (control.Overview, error) {
	status, err := d.Status(ctx)
	return control.Overview{Status: status, Events: d.events(), Maps: []control.NodeMap{{Names: []string{"node1"}}}}, err
}

func (d talker) Explain(_ context.Context, subject string) (control.Explanation, error) {
	e := control.Explanation{Answer: string(d), Groups: []control.NodeGroup{{Answer: string(d)}}, Cost: &control.JobCost{}, Events: d.events(), Problems: d.problems(), Next: []control.Step{{What: string(d)}}, Advice: []string{string(d)}}
	if subject == "node1" {
		e.Node = &control.NodeDetail{SlurmState: "IDLE", SlurmReason: string(d), Waiting: string(d), Jobs: []slurm.JobRef{"4712_3", "4711"}}
	}
	return e, nil
}

func (talker) VMs(context.Context, string) (control.VMList, error) {
	return control.VMList{VMs: []control.VM{{Node: "node1", Jobs: []slurm.JobRef{"4711", "4712+1"}, PerHour: new(1.0)}}}, nil
}

func (d talker) Events(context.Context, control.EventQuery) (control.History, error) {
	return control.History{Events: d.events()}, nil
}

// Cost has a row for each user's job.
func (talker) Cost(_ context.Context, q ledger.Query) (r ledger.Report, _ error) {
	for uid, job := range map[int]slurm.JobID{me: myJob, me + 1: theirsJob} {
		if (q.UID == nil || *q.UID == uid) && (q.JobName == "" || string(q.JobName) == job.String()) {
			r.Rows, r.Total = append(r.Rows, ledger.Row{Key: job.String()}), r.Total+float64(uid)
		}
	}
	return r, nil
}

func TestOthersCostsArePrivate(t *testing.T) {
	for privateData, want := range map[string]struct {
		rows           int
		totals, theirs bool
	}{"none": {2, true, true}, "jobs": {1, true, false}, "usage": {1, false, false}, "users": {1, false, false}, "accounts": {1, false, false}} {
		v := guardOf(t, &controller{privateData: privateData}, "").View(talker(""), me)
		report, _ := v.Cost(t.Context(), ledger.Query{By: ledger.ByJob})
		status, _ := v.Status(t.Context())
		mine, _ := v.Explain(t.Context(), "4711")
		theirs, _ := v.Explain(t.Context(), "4712")
		if len(report.Rows) != want.rows || (status.Cost != nil) != want.totals || mine.Cost == nil || (theirs.Cost != nil) != want.theirs {
			t.Errorf("%s shows %+v, %+v, %+v and %+v", privateData, report.Rows, status.Cost, mine.Cost, theirs.Cost)
		}
		if list, _ := v.VMs(t.Context(), ""); (list.VMs[0].PerHour != nil) != want.totals {
			t.Errorf("%s shows %+v", privateData, list.VMs)
		}
		if posing, _ := v.Cost(t.Context(), ledger.Query{UID: new(me + 1)}); want.rows == 1 && posing.Total != me {
			t.Errorf("%s shows another's costs to one who asks for them", privateData)
		}
	}
}

// seen returns all that a view gives for the status, the overview and some subjects.
func seen(t *testing.T, v View, subjects ...string) string {
	t.Helper()
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	status, statusErr := v.Status(t.Context())
	overview, overviewErr := v.Overview(t.Context())
	vms, _ := v.VMs(t.Context(), "") // a refusal leaves these empty
	history, _ := v.Events(t.Context(), control.EventQuery{})
	err := errors.Join(statusErr, overviewErr, encoder.Encode(status), encoder.Encode(overview), encoder.Encode(vms), encoder.Encode(history))
	for _, subject := range subjects {
		e, _ := v.Explain(t.Context(), subject) // a refusal leaves it empty
		err = errors.Join(err, encoder.Encode(e))
	}
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func guardOf(t *testing.T, c *controller, conf string) *Guard {
	path := filepath.Join(t.TempDir(), "slurm.conf")
	if conf != "" {
		if err := os.WriteFile(path, []byte(conf), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c.users = map[slurm.JobID]int{myJob: me, theirsJob: me + 1}
	return NewGuard(c, path)
}

func TestNoTextNamesAnothersJob(t *testing.T) {
	policy := func(job slurm.JobID) string {
		return placement.PolicyName("c", "n", job, 0, "zone", config.Placement{})
	}
	for text, kept := range map[string]string{
		"failed: job 4712 has a time limit of 1h":          "failed: (about another",
		"failed: job 4711 has a time limit of 1h":          "job 4711 has a time limit of 1h",
		"n is up, and runs jobs 4711_1, 4712_3. It stays.": "n is up. It stays.",
		"n is up, and runs jobs 4711+0, 4711+1. It stays.": "runs jobs 4711+0, 4711+1. It stays.",
		"lost jobs 4711_1, 4712":                           "lost (about",
		"waits for jobs 4711, 4712":                        "waits for (about",
		"Kill task failed (JobId=4712 StepId=0)":           "Kill task failed",
		`run "scontrol release 4712"`:                      "scontrol",
		"placed by " + policy(4712) + ", request 1":        "c-n-(hidden), request 1",
		"placed by " + policy(4711) + " and " + policy(0):  policy(4711) + " and " + policy(0),
	} {
		v := guardOf(t, &controller{privateData: "jobs"}, "").View(talker(text), me)
		if got := seen(t, v, "4711", "4712", "node1"); strings.Contains(got, "4712") || !strings.Contains(got, kept) {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

func TestEachValueHidesItsOwn(t *testing.T) {
	const text = "Slurm reservation slurm-gcpd-maintenance-20300101T000000Z-65m"
	all := []string{"4712", "node1", "IDLE", "happened", "20300101"}
	for privateData, hidden := range map[string]string{
		"none":                                  "",
		"cloud,accounts,partitions,usage,users": "",
		"jobs":                                  "4712",
		"nodes":                                 "4712 node1 IDLE happened 20300101",
		"events":                                "happened",
		"Reservation":                           "20300101",
		"something_new":                         "4712 node1 IDLE happened 20300101",
	} {
		got := seen(t, guardOf(t, &controller{privateData: privateData}, "").View(talker(text), control.Anyone), "node1")
		for _, word := range all {
			if strings.Contains(got, word) == strings.Contains(hidden, word) {
				t.Errorf("%s, and %s: %s", privateData, word, got)
			}
		}
	}
}

func TestPolicyWhileTheControllerIsAway(t *testing.T) {
	for name, c := range map[string]struct {
		answered, conf string
		want           Policy
	}{
		"slurm.conf":              {"", "PrivateData=nodes\nPrivateData=jobs,cloud", Policy{Jobs: true}},
		"one without PrivateData": {"", "SlurmUser=slurm", Policy{}},
		"a part of it is missing": {"", "Include absent.conf", closed()},
		"it cannot be read":       {"", "Include slurm.conf", closed()},
		"there is none":           {"", "", Policy{Jobs: true}},
		"the stricter of the two": {"events", "PrivateData=jobs", Policy{Jobs: true, Events: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			slurmctld := &controller{privateData: c.answered}
			g := guardOf(t, slurmctld, c.conf)
			if c.answered != "" {
				g.current(t.Context())
				time.Sleep(askEvery)
			}
			if slurmctld.down = true; g.current(t.Context()) != c.want {
				t.Errorf("%s: got %+v", name, g.current(t.Context()))
			}
		})
	}
}

func TestOwnerIsKnownAtOnceAndAfterSlurmHasForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slurmctld := &controller{privateData: "jobs"}
		g := guardOf(t, slurmctld, "PrivateData=jobs")
		go g.Run(t.Context())
		synctest.Wait()
		slurmctld.edit(func() { slurmctld.users = map[slurm.JobID]int{5000: me} })
		for subject, mine := range map[string]bool{"5000": true, "4711": true, "4711_2.0": true, "4712": false, "4712+0": false, "9": false} {
			if _, err := g.View(talker(""), me).Explain(t.Context(), subject); (err == nil) != mine {
				t.Errorf("job %s: %v", subject, err)
			}
		}
	})
}

func TestUsersCannotMakeItFloodSlurm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slurmctld := &controller{privateData: "jobs"}
		v := guardOf(t, slurmctld, "").View(talker(""), me)
		began := time.Now()
		for range 100 {
			seen(t, v, "9")
			time.Sleep(time.Millisecond)
		}
		if most := 2 * int(1+time.Since(began)/askEvery); slurmctld.calls > most {
			t.Errorf("%d calls in %s", slurmctld.calls, time.Since(began))
		}
	})
}
