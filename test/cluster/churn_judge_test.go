package cluster

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// watchDeletes sees each request before it takes effect.
func (c *churn) watchDeletes(r gcesim.Request) gcesim.Fault {
	if r.Method != "instances.delete" {
		return gcesim.Fault{}
	}
	for _, name := range r.Names {
		if vm, _ := c.cloud.FindVM(name); vm.Status == gcesim.StatusRunning && !vm.Deleting {
			if jobs := c.queue("--states=RUNNING,SUSPENDED", "--nodelist="+name); len(jobs) > 0 {
				c.t.Errorf("%s: %s is deleted under job %s", time.Now().Format(time.TimeOnly), name, jobs)
			}
		}
	}
	return gcesim.Fault{}
}

// finishJobs waits for as long as the queue keeps getting shorter.
func (c *churn) finishJobs() {
	defer func() {
		for _, id := range c.queue() { // some are left only if the wait has failed
			c.t.Logf("job %s has not ended\n%s", id, c.storyOf(id))
		}
	}()
	for left := -1; left != 0; {
		c.WaitFor("a job to end", func() bool {
			// A restart can bring a suspension back. Slurm's two minutes after a requeue would only cost time.
			for _, id := range c.queue("--states=SUSPENDED") {
				_, _ = c.Try("scontrol", "resume", id)
			}
			c.releaseHeld()
			c.requeueLostLaunches()
			lines, err := c.Try("squeue", "--noheader", "--array", "--format=%i %r")
			now := 0
			for line := range strings.Lines(lines) {
				if id, waits := strings.CutSuffix(strings.TrimSpace(line), " BeginTime"); waits {
					_, _ = c.Try("scontrol", "update", "jobid="+id, "starttime=now")
				}
				now++
			}
			shorter := err == nil && (left < 0 || now < left)
			if shorter {
				left = now
			}
			return shorter
		})
	}
	// An srun whose node has died can wait for ever, if slurmctld was stopped before it could say so.
	for _, client := range c.clients {
		if client.Kill() == nil {
			c.counts["sruns that outlived their job"]++
		}
	}
	c.sruns.Wait()
}

// releaseHeld frees the jobs that Slurm holds for faults of its own: one that has lost a node while it was
// suspended, and one that slurmctld has launched twice because a crash made it forget the first time.
func (c *churn) releaseHeld() {
	const twice = "jobs that a crash of slurmctld launched twice"
	duplicates := strings.Count(c.readFile("slurmctld-primary.log"), "error: Duplicate jobid on nodes")
	lines, _ := c.Try("squeue", "--noheader", "--array", "--states=PENDING", "--format=%A %F %i %r")
	for line := range strings.Lines(lines) {
		switch f := strings.Fields(line); {
		case f[3] == "JobHeldAdmin" && (slices.Contains(c.suspended, f[0]) || slices.Contains(c.suspended, f[1])):
			c.counts["suspended jobs that lost a node"]++
			_, _ = c.Try("scontrol", "release", f[2])
		case strings.Contains(line, "launch failed") && len(c.crashes) > 0 && c.counts[twice] < duplicates:
			c.counts[twice]++
			_, _ = c.Try("scontrol", "release", f[2])
		}
	}
}

// requeueLostLaunches helps the jobs that slurmctld has dropped as it stopped: it shows them as
// running, but has not sent their script, or has forgotten that it suspended them.
func (c *churn) requeueLostLaunches() {
	lines, _ := c.Try("squeue", "--noheader", "--states=RUNNING", "--format=%i %S %M")
	for line := range strings.Lines(lines) {
		fields := strings.Fields(line)
		start, err := time.ParseInLocation("2006-01-02T15:04:05", fields[1], time.Local)
		if c.check(err); strings.HasPrefix(fields[2], "0:") || !slices.ContainsFunc(c.stops, func(stop time.Time) bool { return stop.Sub(start) > 0 && stop.Sub(start) < time.Minute }) {
			continue
		}
		c.counts["jobs that a stop of slurmctld left hanging"]++
		c.crashes = append(c.crashes, start.Add(unsaved/2), start.Add(unsaved))
		_, _ = c.Try("scontrol", "update", "jobid="+fields[0], "requeue=1")
		_, _ = c.Try("scontrol", "requeue", fields[0])
	}
}

// judgeLookUps allows only those of a slurmctld that writes to all its nodes, as when it is
// reconfigured. That can come before the daemon has heard of a resume.
func (c *churn) judgeLookUps() {
	toAll := false
	for line := range strings.Lines(c.readFile("slurmctld-primary.log")) {
		switch lower := strings.ToLower(line); {
		case strings.Contains(lower, "reconfigur"), strings.Contains(line, "started on cluster"):
			toAll = true
		case strings.Contains(line, "due to failure of node"):
			toAll = false
		case strings.Contains(line, "Unable to resolve") && toAll:
			c.counts["look-ups at a reconfigure"]++
		case strings.Contains(line, "Unable to resolve"):
			c.t.Errorf("slurmctld looked up a node that has no VM: %s", line)
		}
	}
}

// judgeJobs wants each batch job to have run to its end. One with --no-requeue must have begun, and only once.
func (c *churn) judgeJobs() {
	lostToACrash := func(at time.Time) bool {
		return slices.ContainsFunc(c.crashes, func(crash time.Time) bool { return !crash.Before(at) && crash.Sub(at) < unsaved })
	}
	for _, job := range c.batch {
		began, done := strings.Fields(c.readFile(job.name+".began")), c.readFile(job.name+".done") != ""
		switch {
		case !done && lostToACrash(job.submitted) && (len(began) == 0 || strings.Contains(c.storyOf(job.id), "Purged files for defunct batch")):
			c.counts["jobs that slurmctld forgot"]++
		case len(began) == 0 && job.noRequeue && c.tookAForgottenID(job.id):
			c.counts["jobs that slurmd refused for the id of a forgotten one"]++
		case len(began) == 0, !done && !job.noRequeue:
			c.t.Errorf("%s, job %s, began %d times and never finished; --no-requeue: %t\n%s", job.name, job.id, len(began), job.noRequeue, c.storyOf(job.id))
		case job.noRequeue && len(began) > 1:
			first, err := strconv.ParseInt(began[0], 10, 64)
			if c.check(err); !lostToACrash(time.Unix(first, 0)) {
				c.t.Errorf("%s, job %s, ran %d times with --no-requeue", job.name, job.id, len(began))
			}
		case done:
			c.counts["jobs finished"]++
		}
	}
}

// tookAForgottenID reports whether a crash made slurmctld give an id twice, and slurmd then failed the launch. The daemon must have had no part in it.
func (c *churn) tookAForgottenID(id string) bool {
	_, second, reused := strings.Cut(c.storyOf(id), "Purged files for defunct batch")
	return reused && strings.Contains(second, "_slurm_rpc_requeue: Requeue of JobId="+id+" returned an error") && !strings.Contains(second, `"`+id+`"`)
}

// storyOf returns what the logs say of a job, and of slurmctld's starts.
func (c *churn) storyOf(id string) (story string) {
	about := regexp.MustCompile(`JobId=` + id + `(\b|_\d)|\(` + id + `\)|"` + id + `"|started on cluster`) // a task is JobId=ARRAY_TASK(ID)
	for line := range strings.Lines(c.readFile("slurmctld-primary.log") + c.readFile("slurm-gcpd-primary.log")) {
		if about.MatchString(line) {
			story += line
		}
	}
	return story
}

// tryEveryNode reconfigures first, which is when Slurm drops a node that was not properly returned.
func (c *churn) tryEveryNode() {
	nodes := strings.Fields(c.Must("scontrol", "show", "hostnames", "hpc-cpu-[0-4],hpc-spot-[0-4]"))
	if c.waitOff(nodes...) && c.counts["jobs suspended"] > 0 {
		c.counts["restarts for nodes that Slurm would not power down"]++
		c.StopController(slurmtest.Primary)
		c.StartController(slurmtest.Primary)
	}
	c.waitInPool(nodes...)
	c.Must("scontrol", "reconfigure")
	for _, node := range nodes {
		c.Sbatch("--nodelist="+node, "--wrap=echo $SLURMD_NODENAME >"+node+".works")
	}
	for _, node := range nodes {
		c.WaitFor("a job on "+node, func() bool { return c.readFile(node+".works") == node+"\n" })
		c.counts["VMs made"] += c.cloud.created(node)
	}
	c.waitInPool(nodes...)
}
