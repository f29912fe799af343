package toolkit

import (
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// convertCapacity carries over where a nodeset's VMs come from, and how they lie.
func (im *importer) convertCapacity(set *nodeset, s *section) {
	v := set.source
	if reservation := v.get("reservation_name"); reservation.isSet() {
		s.set("reservation", str(shortLink(im.text(reservation))), reservation)
	}
	if future := v.get("future_reservation"); future.isSet() {
		im.lose(future, "future reservations are not followed, so new VMs are on demand and can start outside its window; "+
			"drain the nodes until it begins, then set reservation to the one that it creates")
	}
	flex := im.convertFlex(set, s)
	grouped := im.convertEngine(set, flex)
	im.convertProperties(set, s)
	im.convertFlexibility(set, s)
	placed := im.convertPlacement(set, s, flex, grouped)
	im.convertSpread(set, s, placed || flex)
	im.convertMaintenance(set, s)

	if set.servesOneJob() {
		s.set("job_labels", "true", v).comment = "slurm_job_id as before, and the job's user and account"
	} else if slices.ContainsFunc(set.partitions, func(p *partition) bool { return p.exclusive }) {
		im.note(v, "its VMs can outlive a job, so they no longer get the label slurm_job_id")
	}
}

// servesOneJob reports whether each of the nodeset's VMs is made for a job and ends with it.
func (s *nodeset) servesOneJob() bool {
	return s.static == 0 && len(s.partitions) > 0 && !slices.ContainsFunc(s.partitions, func(p *partition) bool { return !p.endsVMs() })
}

func (im *importer) convertPlacement(set *nodeset, s *section, flex, grouped bool) (placed bool) {
	enable, distance, topology := set.source.get("enable_placement"), set.source.get("placement_max_distance"), set.source.get("accelerator_topology")
	sliced := im.text(topology) != ""
	if sliced && flex {
		im.lose(topology, "flex-start takes no GPU slice shape, so a job's VMs may not share a slice")
		sliced = false
	}
	// The scripts give a group's VMs no policy, unless they make slices.
	if (!im.flag(enable) || grouped) && !sliced {
		return false
	}
	s.set("placement.type", str("compact"), enable)
	switch n := im.number(distance); {
	case n > 0 && sliced:
		im.note(distance, "is left out, since accelerator_topology fixes the distance")
	case n > 0:
		s.set("placement.max_distance", literal(strconv.Itoa(n)), distance)
	}
	switch {
	case sliced:
		s.set("placement.gpu_topology", str(topology.text), topology)
	case set.servesOneJob():
		s.set("placement.scope", str("job"), enable).comment = "each job gets policies of its own"
	case set.static == 0 && slices.ContainsFunc(set.partitions, func(p *partition) bool { return p.exclusive }):
		im.lose(enable, "not all of the nodeset's partitions end a VM with its job, so its policies go by node index, and an exclusive job gets none of its own")
	}
	return true
}

func (im *importer) convertSpread(set *nodeset, s *section, together bool) {
	if deny := set.source.get("zone_policy_deny"); deny.isSet() && len(set.zones) == 0 {
		im.lose(deny, "with zone_policy_allow unset, VMs can go to any zone of the region; list the ones you want in zones")
	}
	v := set.source.get("zone_target_shape")
	switch shape := strings.ToUpper(im.text(v)); {
	case shape == "" || shape == "ANY_SINGLE_ZONE" || len(set.zones) == 1:
	case shape != "ANY" && shape != "BALANCED":
		im.lose(v, "%s is an unknown shape, so a job's new VMs share one zone", quote(v.text))
	case together:
		im.lose(v, "%s cannot go with placement or flex-start, so a job's new VMs share one zone", shape)
	default:
		s.set("spread_over_zones", "true", v).comment = "a job's VMs may lie in several zones"
		if shape == "BALANCED" {
			im.lose(v, "BALANCED becomes ANY: VMs go to the zones that have room, and not evenly to all")
		}
	}
}

func (im *importer) convertMaintenance(set *nodeset, s *section) {
	reserve, early := im.flag(set.source.get("enable_maintenance_reservation")), im.flag(set.source.get("enable_opportunistic_maintenance"))
	switch {
	case early:
		s.set("maintenance", str(string(config.StartEarly)), set.source).comment = "reserved in Slurm, and started once the node is idle"
	case reserve:
		s.set("maintenance", str(string(config.Reserve)), set.source)
	default:
		s.set("maintenance", str(string(config.Ignore)), set.source).comment = `as before; "reserve" keeps jobs out of announced maintenance`
	}
	if interval := set.source.get("maintenance_interval"); interval.isSet() {
		im.lose(interval, "only the beta API has it, so new VMs get maintenance as their template or reservation says")
	}
}
