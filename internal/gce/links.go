package gce

import (
	"path"
	"strings"
)

// Links in replies name another host than the one that was asked, so they are
// compared by their path segments.

// lastSegment returns a link's resource name, or "" for no link.
func lastSegment(link string) string {
	if link == "" {
		return ""
	}
	return path.Base(link)
}

// segmentAfter returns the segment that follows a collection, as in "zones".
func segmentAfter(link, collection string) string {
	_, rest, _ := strings.Cut("/"+link, "/"+collection+"/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// partialLink drops a link's host and API version.
func partialLink(link string) string {
	if !strings.HasPrefix(link, "https://") {
		return link
	}
	if i := strings.Index(link, "/projects/"); i >= 0 {
		return link[i+1:]
	}
	return link
}
