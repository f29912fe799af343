package rehearsal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

type command func(args []string, out io.Writer) error

// commands are those of the rehearsal's shell. They also hide the real ones, which would reach a real cluster.
func (c *Cluster) commands() map[string]command {
	absent := func([]string, io.Writer) error {
		return errors.New("it is not simulated; use sbatch, squeue, sinfo, scancel and scontrol")
	}
	return map[string]command{
		"sbatch": c.sbatch, "squeue": c.squeue, "sinfo": c.sinfo, "scancel": c.scancel, "scontrol": c.scontrol, "srun": absent, "salloc": absent, "sacct": absent,
		"stockout": c.stock(0, "no"), "restock": c.stock(gcesim.Unlimited, "enough"), "preempt": c.preempt,
	}
}

func table(out io.Writer, args []string, rows [][]string) error {
	if len(args) > 0 {
		if _, err := fmt.Fprintln(out, "(A rehearsal ignores the options, and shows all.)"); err != nil {
			return err
		}
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // Flush reports it
	}
	return w.Flush()
}

func (c *Cluster) squeue(args []string, out io.Writer) error {
	rows := [][]string{{"JOBID", "STATE", "NODES", "NODELIST(REASON)", "ADMIN_COMMENT"}}
	for _, j := range slices.DeleteFunc(c.Slurm.Jobs(), slurmsim.Job.Ended) {
		rows = append(rows, []string{j.Ref(), string(j.State), fmt.Sprint(j.Spec.Nodes), cmp.Or(hostlist.Sorted(j.Nodes), "("+j.Reason+")"), j.AdminComment})
	}
	return table(out, args, rows)
}

// shortState is a node's state as sinfo spells it.
func shortState(n slurm.Node) string {
	state := map[slurm.Base]string{slurm.Idle: "idle", slurm.Allocated: "alloc", slurm.Mixed: "mix", slurm.Down: "down"}[n.Base]
	switch {
	case n.Has(slurm.Drain) && n.Working():
		state = "drng"
	case n.Has(slurm.Drain):
		state = "drain"
	case n.Has(slurm.Reserved) && n.Base == slurm.Idle:
		state = "resv"
	}
	for i, flag := range []slurm.Flags{slurm.PoweringUp, slurm.PoweringDown, slurm.PoweredDown} {
		if n.Has(flag) {
			return state + "#%~"[i:i+1]
		}
	}
	return state
}

func (c *Cluster) sinfo(args []string, out io.Writer) error {
	rows := [][]string{{"PARTITION", "NODES", "STATE", "NODELIST"}}
	for _, p := range partitions(c.Config) {
		nodes, title := slices.DeleteFunc(c.Slurm.Nodes(), func(n slurm.Node) bool { return !slices.Contains(n.Partitions, p.Name) }), p.Name
		if p.Default {
			title += "*"
		}
		for _, alike := range fleet.GroupBy(nodes, shortState) {
			names := make([]string, len(alike))
			for i, n := range alike {
				names[i] = n.Name
			}
			rows = append(rows, []string{title, fmt.Sprint(len(names)), shortState(alike[0]), hostlist.Sorted(names)})
		}
	}
	return table(out, args, rows)
}

func (c *Cluster) jobsNamed(texts []string) (named []slurmsim.Job, err error) {
	if len(texts) == 0 {
		return nil, errors.New("name a job")
	}
	for _, text := range texts {
		name, isJob := slurm.ParseJobName(text)
		jobs := slices.DeleteFunc(c.Slurm.Jobs(), func(j slurmsim.Job) bool { return !isJob || !name.Names(j.ID, slurm.JobRef(j.Ref())) })
		if named = append(named, jobs...); len(jobs) == 0 {
			return nil, fmt.Errorf("there is no job %.100q", text)
		}
	}
	return named, nil
}

func (c *Cluster) scancel(args []string, _ io.Writer) error {
	jobs, err := c.jobsNamed(args)
	for _, j := range jobs {
		c.Slurm.Cancel(j.ID)
	}
	return err
}

func (c *Cluster) scontrol(args []string, out io.Writer) error {
	if len(args) >= 2 && args[0] == "show" && args[1] == "job" {
		jobs, err := c.jobsNamed(args[2:])
		for i := 0; err == nil && i < len(jobs); i++ {
			j := jobs[i]
			_, err = fmt.Fprintf(out, "JobId=%s JobState=%s Reason=%s Restarts=%d NodeList=%s\n", j.Ref(), j.State, j.Reason, j.Restarts, hostlist.Sorted(j.Nodes))
			if j.AdminComment != "" {
				_, err = fmt.Fprintf(out, "   AdminComment=%s\n", j.AdminComment)
			}
		}
		return err
	}
	if !(slurmsim.Command{Args: args}).Changes() {
		return errors.New(`here it can "show job", "update", "reboot", "release", "suspend" and "resume"`)
	}
	return c.Slurm.Admin(args...)
}

// stock sets the room in some zones, or in all.
func (c *Cluster) stock(vms int, amount string) command {
	return func(zones []string, out io.Writer) error {
		if i := slices.IndexFunc(zones, func(zone string) bool { return !slices.Contains(c.Zones, zone) }); i >= 0 {
			return fmt.Errorf("there is no zone %.100q; the zones are %s", zones[i], strings.Join(c.Zones, ", "))
		} else if len(zones) == 0 {
			zones = c.Zones
		}
		for _, zone := range zones {
			c.Cloud.SetCapacity(gcesim.Pool{Zone: zone}, vms)
		}
		_, err := fmt.Fprintf(out, "There is %s capacity for new VMs in %s.\n", amount, strings.Join(zones, ", "))
		return err
	}
}

func (c *Cluster) preempt(args []string, out io.Writer) error {
	names, err := hostlist.Expand(strings.Join(args, ","))
	if err == nil && len(names) == 0 {
		err = errors.New(`name a node; "slurm-gcpd vms" lists those that have VMs`)
	}
	for i := 0; err == nil && i < len(names); i++ {
		switch vm, exists := c.Cloud.FindVM(names[i]); {
		case !exists:
			err = fmt.Errorf(`%s has no VM; "slurm-gcpd vms" lists those that have`, names[i])
		case vm.Scheduling.Provisioning != gcesim.Spot:
			err = fmt.Errorf(`the VM of %s is no Spot VM; give its nodeset provisioning = "spot", and begin again`, names[i])
		default:
			if err = c.Cloud.Preempt(vm.ID); err == nil {
				_, err = fmt.Fprintf(out, "Compute Engine has taken back the VM of %s.\n", names[i])
			}
		}
	}
	return err
}
