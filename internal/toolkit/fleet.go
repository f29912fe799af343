package toolkit

func (im *importer) convertFlex(set *nodeset, _ *section) bool {
	if flex := im.table(set.source.get("dws_flex")); im.flag(flex.get("enabled")) {
		im.lose(flex, "new VMs do not queue for capacity")
	}
	return false
}

func (im *importer) convertMaintenance(set *nodeset, _ *section) {
	for _, key := range []string{"enable_maintenance_reservation", "enable_opportunistic_maintenance"} {
		if v := set.source.get(key); im.flag(v) {
			im.lose(v, "jobs can run into announced maintenance")
		}
	}
	if interval := set.source.get("maintenance_interval"); interval.isSet() {
		im.lose(interval, "only the beta API has it, so new VMs get maintenance as their template or reservation says")
	}
}
