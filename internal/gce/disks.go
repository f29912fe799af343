package gce

import (
	"maps"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const maxDiskLabels = 64

func isLocalSSD(disk *computepb.AttachedDisk) bool { return disk.GetType() == "SCRATCH" }

// labelledDisks resends all the template's disks, since the list is replaced
// whole, with labels added to those that are created and can have any.
func labelledDisks(template []*computepb.AttachedDisk, labels map[string]string) []*computepb.AttachedDisk {
	disks := make([]*computepb.AttachedDisk, len(template))
	for i, disk := range template {
		disks[i] = proto.CloneOf(disk)
		params := disks[i].GetInitializeParams()
		if params == nil || isLocalSSD(disk) || disk.GetSource() != "" {
			continue
		}
		if params.Labels == nil {
			params.Labels = map[string]string{}
		}
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			// A label is not worth a failed create.
			if _, replaces := params.Labels[key]; replaces || len(params.Labels) < maxDiskLabels {
				params.Labels[key] = labels[key]
			}
		}
	}
	return disks
}
