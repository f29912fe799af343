package config

import (
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxNameLen = 63 // of a Compute Engine name, label key or label value

	lower      = "abcdefghijklmnopqrstuvwxyz"
	letters    = lower + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits     = "0123456789"
	labelChars = lower + digits + "_-"
	nameRule   = "at most 63 lower-case letters, digits and hyphens, starting with a letter and not ending in a hyphen"
)

func madeOf(text, chars string) bool { return strings.Trim(text, chars) == "" }

// isName reports whether Compute Engine takes text as a resource's name.
func isName(text string) bool {
	return text != "" && len(text) <= maxNameLen && madeOf(text, lower+digits+"-") &&
		madeOf(text[:1], lower) && !strings.HasSuffix(text, "-")
}

func isLabelValue(text string) bool { return len(text) <= maxNameLen && madeOf(text, labelChars) }

// bareName reduces a link into a collection, such as zones, to its last part.
// Anything else is left for the caller to refuse.
func bareName(text, collection string) string {
	text = strings.TrimRight(strings.ToLower(text), "/")
	parts := strings.Split(text, "/")
	if n := len(parts); n >= 2 && parts[n-2] == strings.ToLower(collection) {
		return parts[n-1]
	}
	return text
}

func parseCluster(text string) (string, error) {
	name := strings.ToLower(text) // as Slurm does with ClusterName
	if !isName(name) {
		return "", fmt.Errorf("%s cannot begin a VM's name; use %s", quote(text), nameRule)
	}
	return name, nil
}

func parseProject(text string) (string, error) {
	// Old projects are scoped by a domain, as in example.com:hpc.
	id := bareName(text, "projects")
	if id == "" || len(id) > 2*maxNameLen || !madeOf(id, lower+digits+"-.:") || !madeOf(id[:1], lower+digits) {
		return "", fmt.Errorf(`%s is not a project ID, such as "my-project"`, quote(text))
	}
	return id, nil
}

func parseRegion(text string) (string, error) {
	region := bareName(text, "regions")
	if !isName(region) {
		return "", fmt.Errorf(`%s is not a region, such as "us-central1"`, quote(text))
	}
	if i := len(region) - 2; i > 0 && region[i] == '-' && madeOf(region[i-1:i], digits) {
		return "", fmt.Errorf("%s is a zone; its region is %q, and a nodeset's zones key narrows that down", quote(text), region[:i])
	}
	return region, nil
}

// parseZone takes any zone if the region is itself missing or wrong.
func parseZone(text, region string) (string, error) {
	zone := bareName(text, "zones")
	if !isName(zone) {
		return "", fmt.Errorf(`%s is not a zone, such as "us-central1-a"`, quote(text))
	}
	if region != "" && !strings.HasPrefix(zone, region+"-") {
		return "", fmt.Errorf("%s is not a zone of the region %s; change it, or set region in this section", quote(zone), region)
	}
	return zone, nil
}

func parseMachineType(text string) (string, error) {
	name := bareName(text, "machineTypes")
	if !isName(name) {
		return "", fmt.Errorf(`%s is not a machine type, such as "c2-standard-60"`, quote(text))
	}
	return name, nil
}

// parseTemplate reads a name, or a full or partial link.
func parseTemplate(text, project, region string) (TemplateRef, error) {
	ref := TemplateRef{Project: project}
	parts := strings.Split(strings.Trim(strings.ToLower(text), "/"), "/")
	ok := true
	if _, path, found := strings.Cut("/"+strings.Join(parts, "/"), "/projects/"); found {
		parts = strings.Split(path, "/")
		var err error
		ref.Project, err = parseProject(parts[0])
		parts = parts[1:]
		ok = err == nil && len(parts) > 1
	}
	switch {
	case len(parts) == 1:
		ref.Name = parts[0]
	case len(parts) == 3 && parts[0] == "global" && parts[1] == "instancetemplates":
		ref.Name = parts[2]
	case len(parts) == 4 && parts[0] == "regions" && isName(parts[1]) && parts[2] == "instancetemplates":
		ref.Region, ref.Name = parts[1], parts[3]
	}
	if !ok || !isName(ref.Name) {
		return ref, fmt.Errorf("%s is neither a template's name nor a link such as projects/P/global/instanceTemplates/NAME", quote(text))
	}
	if ref.Region != "" && region != "" && ref.Region != region {
		return ref, fmt.Errorf("the template is in %s and cannot make VMs in %s; use a global template, or set region in this section", ref.Region, region)
	}
	return ref, nil
}

// parseEndpoint never repeats the text, which could hold a password.
func parseEndpoint(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Hostname() == "" ||
		u.User != nil || strings.ContainsAny(text, "?#") {
		return "", fmt.Errorf("must be a URL such as %q, with no user, query or fragment", "https://compute.googleapis.com")
	}
	if u.Scheme == "http" && !IsLoopback(u.Hostname()) {
		return "", fmt.Errorf("plain http is for loopback only, and %s is not; use https", quote(u.Hostname()))
	}
	// The SDK adds the API's path itself.
	return strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/compute/v1"), nil
}

// IsLoopback reports whether a host is this machine, without looking it up.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func parseListen(text string) (string, error) {
	i := strings.LastIndexByte(text, ':')
	_, portErr := strconv.ParseUint(text[i+1:], 10, 16)
	_, addrErr := netip.ParseAddrPort(text)
	if i < 0 || portErr != nil || addrErr != nil && !madeOf(text[:i], letters+digits+".-") {
		return "", fmt.Errorf("%s is not an address and port, such as %q", quote(text), DefaultListen)
	}
	return text, nil
}

func parseHost(text string) (string, error) {
	if !madeOf(text, letters+digits+"._-") {
		return "", fmt.Errorf("%s is not a host name; give the name alone, as in SlurmctldHost", quote(text))
	}
	return text, nil
}

func parseFeature(text string) (string, error) {
	if !madeOf(text, letters+digits+"_-.:=+/@") {
		return "", fmt.Errorf("%s cannot be used in --constraint; use letters, digits and _-.:=+/@", quote(text))
	}
	return text, nil
}

// FitsSlurmConf reports whether text stays one value on one line of
// slurm.conf. There # starts a comment even inside quotes, a backslash joins
// lines, and nothing escapes a quote.
func FitsSlurmConf(text string) bool {
	return !strings.ContainsAny(text, "#\"\\") && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}
