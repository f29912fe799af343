package toolkit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// keepSlurmLines works out what the Toolkit's cloud.conf has and ours will not.
func (im *importer) keepSlurmLines() {
	var text strings.Builder
	add := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&text, "# %s\n%s\n", heading, strings.Join(lines, "\n"))
		}
	}
	add("Cluster Toolkit's settings. idle_on_node_suspend is gone: it clears an administrator's DRAIN.", im.parameterLines())
	add("The nodes and partitions that slurm-gcpd leaves alone.", slices.Concat(im.nodeLines(), im.partitionLines()))
	im.SlurmLines = text.String()
}

func (im *importer) hasKind(kind Kind) bool {
	return slices.ContainsFunc(im.nodesets, func(set *nodeset) bool { return set.kind == kind })
}

func (im *importer) parameterLines() (lines []string) {
	add := func(key, text string) {
		if text != "" {
			lines = append(lines, settings{{key: key, text: text}}.String())
		}
	}
	parameters, words := im.root.get("cloud_parameters"), im.controllerWords()
	// Terraform writes every key that its release has, and a default came with its key.
	ifKnown := func(parameter, usual string) string {
		if parameters.find(parameter) == nil {
			return ""
		}
		return usual
	}
	scheduler := "bf_continue,salloc_wait_nodes,ignore_prefer_validation"
	if im.flag(parameters.get("no_comma_params")) {
		scheduler = ifKnown("scheduler_parameters", scheduler) // until then the site's own slurm.conf had it
	} else {
		add("LaunchParameters", "enable_nss_slurm,use_interactive_step")
		add("SlurmctldParameters", strings.Join(words, ","))
	}
	for _, p := range []struct{ key, parameter, usual string }{
		{"SchedulerParameters", "scheduler_parameters", scheduler},
		{"SlurmdTimeout", "slurmd_timeout", ifKnown("slurmd_timeout", "300")},
		{"UnkillableStepTimeout", "unkillable_step_timeout", ifKnown("unkillable_step_timeout", "300")},
		{"TreeWidth", "tree_width", ifKnown("tree_width", "128")},
		{"TopologyPlugin", "topology_plugin", "topology/tree"},
		{"TopologyParam", "topology_param", ifKnown("topology_param", "SwitchAsNodeRank")},
		{"PrivateData", "private_data", ""},
		{"PrologFlags", "prolog_flags", ""},
		{"SwitchType", "switch_type", ""},
		{"ResumeRate", "resume_rate", ""},
		{"SuspendRate", "suspend_rate", ""},
	} {
		// slurm-conf writes the rates of 0 itself.
		if text := im.slurmValue(parameters.get(p.parameter)); text != "0" || p.usual != "" {
			add(p.key, cmp.Or(text, p.usual))
		}
	}
	im.loseUnknown(parameters)
	for _, p := range []struct{ key, scripts, path string }{
		{"Prolog", "prolog_scripts", "prolog.d/*"},
		{"Epilog", "epilog_scripts", "epilog.d/*"},
		{"TaskProlog", "task_prolog_scripts", "task_prolog.d/task-prolog"},
		{"TaskEpilog", "task_epilog_scripts", "task_epilog.d/task-epilog"},
	} {
		if im.root.get(p.scripts).isSet() {
			add(p.key, "/slurm/custom_scripts/"+p.path)
		}
	}
	if slices.ContainsFunc(im.partitions, func(p *partition) bool { return p.has(TPU) }) {
		add("JobSubmitPlugins", "lua")
	}
	if im.flag(im.root.get("enable_health_check_start_only")) {
		add("HealthCheckNodeState", "START_ONLY") // before 25.11 Slurm logs an error, and goes on
	}
	if metrics := im.root.get("enable_openmetrics"); im.flag(metrics) {
		const warning = "Slurm before 25.11 does not start with MetricsType, so leave that line out there"
		im.note(metrics, warning)
		lines = append(lines, "# "+warning+".")
		add("MetricsType", "metrics/openmetrics")
	}
	return lines
}

// controllerWords returns SlurmctldParameters. Slurm passes over a word that it does not know.
func (im *importer) controllerWords() (words []string) {
	if !im.hasKind(TPU) && !im.hasKind(GKE) { // DNS does not know their nodes
		words = append(words, "cloud_dns")
	}
	words = append(words, "enable_configless")
	experimental := im.table(im.root.get("experimental"))
	for _, v := range []*value{experimental.get("enable_async_reply"), im.root.get("enable_expedited_requeue")} {
		if im.flag(v) {
			words = append(words, v.key)
		}
	}
	im.loseUnknown(experimental)
	return words
}

func (im *importer) nodeLines() (lines []string) {
	var spared []string
	for _, set := range im.nodesets {
		member := setting{key: "Nodes", text: im.nodes(set, set.count)}
		switch {
		case set.kind == Dynamic:
			feature := set.source.get("nodeset_feature")
			if !feature.isSet() {
				im.note(feature, "is unset, so the NodeSet takes the nodes whose feature is its name")
			}
			member = setting{key: "Feature", text: cmp.Or(im.slurmValue(feature), set.name)}
		case set.kind == "" || set.count == 0:
			continue
		case set.kind == GKE:
			lines = append(lines, fmt.Sprintf("# Copy the line NodeName=%s from the Toolkit's cloud.conf, and its lines of cloud_gres.conf: this file has no sizes.", member.text))
			im.note(set.source, "copy its NodeName line from the Toolkit's cloud.conf into slurm.conf, since this file has no sizes for it")
		default:
			node := settings{{key: "NodeName", text: member.text}, {key: "State", text: "CLOUD"}}
			lines = append(lines, node.overridden(im.settings(set.source.get("node_conf"))).String())
		}
		if set.kind != Dynamic {
			spared = append(spared, member.text) // our hooks could never wake them
		}
		lines = append(lines, settings{{key: "NodeSet", text: set.name}, member}.String())
	}
	if len(spared) > 0 {
		lines = append(lines, "SuspendExcNodes="+strings.Join(spared, ","))
	}
	return lines
}

func (im *importer) partitionLines() (lines []string) {
	var spared []string
	// The releases whose login nodes ran slurmd all have this key, and so do a few after them.
	if im.root.get("login_startup_scripts_timeout").isSet() {
		lines = append(lines, "# Early releases' login nodes run slurmd, and register here. With later ones this stays empty.",
			"NodeSet=x-login Feature=x-login", "PartitionName=x-login Nodes=x-login State=UP DefMemPerCPU=1 Hidden=YES RootOnly=YES")
		spared = append(spared, "x-login")
	}
	for _, p := range im.partitions {
		if p.isOurs() {
			continue
		}
		im.note(p.source, "is no section of the config, but one of the lines for slurm.conf")
		line := settings{{key: "PartitionName", text: p.name}, {key: "Nodes", text: strings.Join(namesOf(p.nodesets), ",")}, {key: "State", text: "UP"}}
		if p.has("") || p.has(GKE) {
			lines = append(lines, "# Add the DefMemPerCPU that "+p.name+" has in the Toolkit's cloud.conf.")
		} else {
			line = append(line, setting{key: "DefMemPerCPU", text: "100"})
		}
		line = append(line, setting{key: "SuspendTime", text: partitionSuspendTime})
		if p.exclusive || p.has(TPU) {
			line = append(line, setting{key: "OverSubscribe", text: "EXCLUSIVE"})
		}
		if p.exclusive && p.has("") && !p.has(Dynamic) && !p.has(GKE) && !p.has(TPU) {
			line = append(line, setting{key: "PowerDownOnIdle", text: "YES"})
		}
		lines = append(lines, line.overridden(p.conf).String())
		if p.has(Dynamic) {
			spared = append(spared, p.name)
		}
	}
	if len(spared) > 0 {
		lines = append(lines, "SuspendExcParts="+strings.Join(spared, ","))
	}
	return lines
}
