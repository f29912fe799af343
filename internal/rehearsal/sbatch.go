package rehearsal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	usualJobTime = time.Minute
	maxTasks     = 10000
)

// sbatch runs nothing: a job only takes its time.
func (c *Cluster) sbatch(args []string, out io.Writer) error {
	spec, flags := slurmsim.JobSpec{UID: os.Getuid(), User: strconv.Itoa(os.Getuid()), Duration: usualJobTime}, pflag.NewFlagSet("sbatch", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&spec.Partition, "partition", "p", "", "the partition")
	flags.IntVarP(&spec.Nodes, "nodes", "N", 0, "how many nodes")
	flags.StringVarP(&spec.NodeList, "nodelist", "w", "", "these nodes")
	flags.IntVarP(&spec.CPUs, "cpus-per-task", "c", 0, "CPUs on each node")
	flags.StringVarP(&spec.Account, "account", "A", "", "the account to charge")
	flags.BoolVar(&spec.Exclusive, "exclusive", false, "whole nodes")
	flags.BoolVar(&spec.NoRequeue, "no-requeue", false, "end the job if it loses a node")
	limit := flags.StringP("time", "t", "0", "the time limit, as in 90 or 6:00:00")
	gpus := flags.Uint("gpus-per-node", 0, "only nodes that have so many GPUs")
	feature := flags.StringP("constraint", "C", "", "only nodes that have this feature")
	array := flags.StringP("array", "a", "", "1-N, for an array of N tasks")
	wrap := flags.String("wrap", "", `"sleep SECONDS"; any other command takes a minute`)
	err := flags.Parse(args)
	if err == nil && flags.NArg() > 0 {
		err = errors.New(`a rehearsal runs no script, so give --wrap "sleep 60" in its place`)
	} else if _, scanErr := fmt.Sscanf(*array+"\n", "1-%d\n", &spec.Tasks); err == nil && *array != "" && (scanErr != nil || spec.Tasks < 1 || spec.Tasks > maxTasks) {
		err = fmt.Errorf("write --array as 1-N, with at most %d tasks", maxTasks)
	}
	if err != nil {
		return fmt.Errorf("%w; the options here are:\n%s", err, strings.TrimRight(flags.FlagUsages(), "\n"))
	}
	var seconds uint32
	if _, err := fmt.Sscanf(*wrap, "sleep %d", &seconds); err == nil {
		spec.Duration = time.Duration(max(1, seconds)) * time.Second
	}
	if spec.TimeLimit = slurmconf.ParseLimit(*limit); spec.TimeLimit == 0 && *limit != "0" {
		return errors.New("write --time as in 90 or 6:00:00")
	} else if spec.TimeLimit > 0 {
		spec.Duration = min(spec.Duration, spec.TimeLimit)
	}
	if me, err := user.Current(); err == nil {
		spec.User = me.Username
	}
	if spec.NodeList == "" && (*gpus > 0 || *feature != "") {
		if spec.Nodes, spec.NodeList = max(1, spec.Nodes), c.nodesWith(int(*gpus), *feature); spec.NodeList == "" {
			return errors.New("no nodeset has such GPUs and features")
		}
	}
	id, err := c.Slurm.Submit(spec)
	if err == nil {
		_, err = fmt.Fprintln(out, "Submitted batch job", id)
	}
	return err
}

func (c *Cluster) nodesWith(gpus int, feature string) string {
	var nodes []string
	for _, set := range slices.DeleteFunc(slices.Clone(c.Config.Nodesets), func(set *config.Nodeset) bool {
		return c.sizes[set.Name].GPUs < gpus || feature != "" && !slices.Contains(set.Features, feature)
	}) {
		nodes = append(nodes, set.Nodes...)
	}
	return hostlist.Sorted(nodes)
}
