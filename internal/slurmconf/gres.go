package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// siteGresConf is the only gres file that Slurm reads.
const siteGresConf = "gres.conf"

// gresOf returns a nodeset's Gres. Slurm needs it to agree with the gres file, so an override of one shapes the other.
func gresOf(set *config.Nodeset, count int) string {
	conf := pairs(set.GresConf)
	if files, err := hostlist.Expand(conf.get("File")); err == nil {
		count = cmp.Or(conf.number("Count"), len(files), count)
	}
	if gres := pairs(set.NodeConf).get("Gres"); gres != "" || count == 0 {
		return gres
	}
	return strings.Replace(fmt.Sprintf("%s:%s:%d", cmp.Or(conf.get("Name"), "gpu"), conf.get("Type"), count), "::", ":", 1)
}

func gresItems(gres string) (items [][]string) {
	for item := range strings.SplitSeq(gres, ",") {
		if parts := slices.DeleteFunc(strings.Split(item, ":"), func(part string) bool { return part == "no_consume" }); len(parts) > 0 && parts[0] != "" {
			items = append(items, parts)
		}
	}
	return items
}

// gresLines returns what the gres file needs for a node's Gres.
func gresLines(gres string, conf pairs) (lines []pairs) {
	name := cmp.Or(conf.get("Name"), "gpu")
	for _, parts := range gresItems(gres) {
		count := 1
		if n, err := strconv.Atoi(parts[len(parts)-1]); err == nil && len(parts) > 1 {
			count, parts = n, parts[:len(parts)-1]
		}
		if parts[0] != name || count < 1 {
			continue
		}
		entry := line("Name", name)
		if len(parts) > 1 {
			entry.set("Type", parts[1])
		}
		if name == "gpu" && conf.get("MultipleFiles") == "" {
			entry.set("File", strings.Replace(fmt.Sprintf("/dev/nvidia[0-%d]", count-1), "[0-0]", "0", 1))
		}
		lines = append(lines, entry.with(conf))
	}
	return lines
}

// writeGres exempts each node from the site's AutoDetect. slurmctld does not start if that reaches a cloud node.
func (r *renderer) writeGres(d *definition) {
	for _, parts := range gresItems(d.settings.get("Gres")) {
		r.gresTypes = append(r.gresTypes, parts[0])
	}
	head, lines := line("NodeName", hostlist.Compress(d.nodes)).with(line("AutoDetect", "off")), d.gres
	if r.needsGres = r.needsGres || len(lines) > 0; len(lines) == 0 {
		lines = []pairs{nil}
	}
	for _, entry := range lines {
		r.gres.WriteString(head.with(entry).String())
	}
}

// gresFile follows the nodes. It adds the file if Slurm needs one, and empties one that gres.conf may still include.
func (r *renderer) gresFile() {
	for own := range r.Gres.linesOf("AutoDetect", "Name") {
		switch settings := pairs(own.Settings); {
		case own.Generated:
		case settings.has("AutoDetect"):
			r.needsGres = true
		case settings.has("File"):
			r.find(Finding{
				Edit, own.Place.String(), "this line holds for the cloud nodes too, whose slurmd does not start without these devices", "make it read",
				line("NodeName", cmp.Or(hostlist.Compress(r.site.nodes), "YOUR_NODES")).with(settings).text(),
			})
		}
	}
	included := slices.ContainsFunc(r.Gres.Includes, func(inc Include) bool { return inc.Generated }) || r.Gres.IsLinkTo(GresConf)
	switch {
	case !r.needsGres && included:
		r.Files = append(r.Files, File{GresConf, header, 0o644})
	case !r.needsGres:
	case included:
		r.Files = append(r.Files, File{GresConf, header + r.gres.String(), 0o644})
	case r.Gres.Path == "":
		r.Files = append(r.Files, File{GresConf, header + r.gres.String(), 0o644}, File{siteGresConf, "Include " + GresConf + "\n", 0o644})
	default:
		r.Files = append(r.Files, File{GresConf, header + r.gres.String(), 0o644})
		r.Includes = append(r.Includes, MissingInclude{In: r.Gres.Path, File: GresConf})
	}
}
