package toolkit

import "strings"

// convertNetwork is for the releases that have enable_public_ip. The first of
// them put the interface in each request, so the template need not have it.
func (im *importer) convertNetwork(set *nodeset, s *section) {
	public, tier, subnetwork := set.source.get("enable_public_ip"), set.source.get("network_tier"), set.source.get("subnetwork")
	if public.isSet() && subnetwork.isSet() {
		s.set("subnetwork", str(shortLink(subnetwork.text)), subnetwork).optional = true
	}
	if !im.flag(public) {
		return
	}
	name := strings.ToLower(im.text(tier))
	if name == "premium" || name == "standard" {
		s.set("access_config.network_tier", str(name), tier)
		return
	}
	s.set("access_config", "{}", public)
	if name != "" {
		im.lose(tier, "only PREMIUM and STANDARD can be set, so new VMs get the template's or the project's tier")
	}
}
