//go:build bench

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
)

// figure is a row of the table.
type figure string

const (
	hookExit       figure = "hook start to exit, 5,000 nodes"
	resumeOne      figure = "hook start to bulkInsert arriving, 1 node"
	resumeAll      figure = "hook start to bulkInsert arriving, 5,000 nodes"
	resumeJob      figure = "  of a job of 4 nodes, beside 5,000 that run"
	resumeReads    figure = "  reads of the cloud on the way"
	placedJobs     figure = "100 jobs of 10 nodes, a policy each, to the last bulkInsert"
	staticNodes    figure = "1,000 nodes with static IPs, to the last insert"
	suspendAll     figure = "suspend of 5,000 nodes, to the last delete"
	suspendReads   figure = "  reads to see them gone"
	quotaOverrun   figure = "  at 1,500 writes a minute: beyond the time that this forces"
	quotaResume    figure = "  a resume meanwhile: from the next window's start to its VM"
	stockoutToDown figure = "from a stockout to node DOWN, beside 5,000 creates"
	resumeCPU      figure = "CPU for a resume of 5,000 nodes"
	syncCPU        figure = "CPU for one sync of 5,000 running nodes"
	suspendCPU     figure = "CPU for a suspend of 5,000 nodes"
	peakMemory     figure = "peak memory, 5,000 nodes"
	largeMemory    figure = "peak memory, 50,000 nodes"
	largeResumeCPU figure = "50,000 nodes against 5,000: CPU for resume"
	largeSyncCPU   figure = "  for a sync"
	largeSuspend   figure = "  for suspend"
	largeStatus    figure = "  status during a sync, worst of 12"
	largeResumeOne figure = "  a one-node resume during a sync, worst of 12"
	idleCPU        figure = "idle, 5,000 nodes defined and off"
	fewSetsReads   figure = "reads a minute, idle, 50 nodesets with a template each"
	manySetsReads  figure = "  500 nodesets"
	fewSetsCPU     figure = "CPU a minute, idle, 50 nodesets"
	manySetsCPU    figure = "  500 nodesets against 50"
	crowdedResume  figure = "hook start to bulkInsert, 20,000 nodes, 100 browsers on the page, worst of 12"
	suspendSeen    figure = "suspend of 1,000 VMs, until all nodes are off"
	suspendUnseen  figure = "  before a sync has seen them, against that"

	reportByUser figure = "a month's report over a million jobs, by user"
	reportByJob  figure = "  by job"
	reportCSV    figure = "  by job, as CSV"
	reportJSON   figure = "  by job, as JSON"
	reportResume figure = "  a one-node resume meanwhile, worst of 12"
	reportMemory figure = "  peak memory"

	coldJob     figure = "a cold job with a 10 s boot, submission to batch script"
	coldCall    figure = "  submission to bulkInsert arriving"
	coldBoot    figure = "  from there to slurmd registered"
	prologBatch figure = "  registration to batch script"
	prologSrun  figure = "  registration to srun's task"
	idleBatch   figure = "submission to batch script on an idle node, with no prolog"
	spareBatch  figure = "  on a spare, against that"
	idleSrun    figure = "submission to srun's task on an idle node, with no prolog"
	spareSrun   figure = "  srun on a spare"
	prologOwn   figure = "the prolog of a job on the site's own nodes"
	prologWarm  figure = "  of a job whose nodes are up"
	prologCrowd figure = "  of 1,000 such jobs at once"
)

type row struct {
	figure figure
	unit   string
	target float64 // negative if there is none
	over   figure  // the figure is shown as a multiple of this one
}

func rows() []row {
	return []row{
		{coldJob, "s", -1, ""}, {coldCall, "s", -1, ""}, {coldBoot, "s", -1, ""}, {prologBatch, "s", 1, ""}, {prologSrun, "s", 4, ""},
		{idleBatch, "s", -1, ""}, {spareBatch, "times", 1.2, idleBatch}, {idleSrun, "s", -1, ""}, {spareSrun, "s", -1, ""},
		{prologOwn, "ms", -1, ""}, {prologWarm, "ms", -1, ""}, {prologCrowd, "s", -1, ""},
		{hookExit, "ms", 30, ""}, {resumeOne, "ms", 70, ""}, {resumeAll, "ms", 120, ""}, {resumeJob, "ms", 70, ""}, {resumeReads, "", 0, ""},
		{placedJobs, "s", 1.5, ""}, {staticNodes, "s", 1, ""},
		{suspendAll, "s", 2.5, ""}, {suspendReads, "", 99, ""}, {quotaOverrun, "%", 5, ""}, {quotaResume, "s", 60, ""},
		{stockoutToDown, "s", 0.5, ""},
		{resumeCPU, "s", -1, ""}, {syncCPU, "s", 0.25, ""}, {suspendCPU, "s", -1, ""},
		{peakMemory, "MiB", 100, ""}, {largeMemory, "MiB", 400, ""},
		{largeResumeCPU, "times", 12, resumeCPU}, {largeSyncCPU, "times", 12, syncCPU}, {largeSuspend, "times", 12, suspendCPU},
		{largeStatus, "s", 0.5, ""}, {largeResumeOne, "s", 0.2, ""},
		{idleCPU, "% of a core", 1, ""},
		{fewSetsReads, "", 15, ""}, {manySetsReads, "", 15, ""}, {fewSetsCPU, "s", -1, ""}, {manySetsCPU, "times", 12, fewSetsCPU},
		{crowdedResume, "s", 0.5, ""}, {suspendSeen, "s", -1, ""}, {suspendUnseen, "times", 1.5, suspendSeen},
		{reportByUser, "s", 2, ""}, {reportByJob, "s", 2, ""}, {reportCSV, "s", 2, ""}, {reportJSON, "s", 2, ""}, {reportResume, "s", 0.2, ""}, {reportMemory, "MiB", -1, ""},
	}
}

// sample is one measurement, in its row's unit. The floor is what the machine and the simulator allow.
type sample struct {
	Figure figure
	Value  float64
	Floor  float64
}

func (s *site) record(what figure, value, floor float64) {
	s.t.Helper()
	file, err := os.OpenFile(os.Getenv(samplesVar), os.O_WRONLY|os.O_APPEND, 0)
	s.check(err)
	s.check(errors.Join(json.NewEncoder(file).Encode(sample{what, value, floor}), file.Close()))
}

func printTable(out io.Writer, samples io.Reader) error {
	values, floors := map[figure][]float64{}, map[figure][]float64{}
	for decoder := json.NewDecoder(samples); decoder.More(); {
		var s sample
		if err := decoder.Decode(&s); err != nil {
			return err
		}
		values[s.Figure], floors[s.Figure] = append(values[s.Figure], s.Value), append(floors[s.Figure], s.Floor)
	}
	text := "case\tmedian\tfloor\ttarget\tunit\trange\truns\t\n"
	for _, r := range rows() {
		got, scale := values[r.figure], 1.0
		switch {
		case len(got) == 0:
			continue
		case len(values[r.over]) > 0:
			scale = median(values[r.over])
		case r.over != "":
			r.unit, r.target = "s", -1 // what it is compared with has not been run
		}
		value, floor, target, verdict := median(got)/scale, "-", "-", ""
		if least := median(floors[r.figure]); least > 0 {
			floor = number(least)
		}
		if r.target >= 0 {
			if target = number(r.target); value > r.target {
				verdict = "MISSED"
			}
		}
		text += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s to %s\t%d\t%s\n",
			r.figure, number(value), floor, target, r.unit, number(slices.Min(got)/scale), number(slices.Max(got)/scale), len(got), verdict)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, text)
	return errors.Join(err, table.Flush())
}

func number(value float64) string { return strconv.FormatFloat(value, 'g', 3, 64) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
