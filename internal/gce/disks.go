package gce

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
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
		params.Labels = withinLimit(params.GetLabels(), AsChanges(labels))
	}
	return disks
}

// withinLimit changes a disk's labels as far as there is room. A label is not worth a failed call.
func withinLimit(have, changes map[string]string) map[string]string {
	labels := relabelled(have, changes)
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(changes))) {
		if _, had := have[key]; !had && len(labels) > maxDiskLabels {
			delete(labels, key)
		}
	}
	return labels
}

// RelabelDisks is Relabel for the disks that were made with a VM. Those go with
// it, or are named after it, or have had one of the labels before.
func (c *Client) RelabelDisks(ctx context.Context, vm Ref, changes map[string]string) error {
	current, err := c.get(ctx, vm.Location(), vm.id(), "disks(source,autoDelete,mode)")
	if err != nil {
		return err
	}
	namedAfterVM := regexp.MustCompile("^" + regexp.QuoteMeta(vm.Name) + `(-\d+)?$`)
	for _, disk := range current.GetDisks() {
		name := lastSegment(disk.GetSource())
		if segmentAfter(disk.GetSource(), "zones") != vm.Zone || disk.GetMode() == "READ_ONLY" {
			continue // a local SSD, or one that VMs can share
		}
		own := disk.GetAutoDelete() || namedAfterVM.MatchString(name)
		if err := untilCurrent(func() error { return c.relabelDisk(ctx, vm.Location(), name, own, changes) }); err != nil {
			return fmt.Errorf("label the disk %s of %s: %w", name, vm.Name, err)
		}
	}
	return nil
}

func (c *Client) relabelDisk(ctx context.Context, zone Zone, name string, own bool, changes map[string]string) error {
	disk, err := invoke(ctx, c, call{method: "disks.get", lane: readLane, fields: "labels,labelFingerprint"}, func(ctx context.Context) (*computepb.Disk, error) {
		return c.disks.Get(ctx, &computepb.GetDiskRequest{Project: zone.Project, Zone: zone.Name, Disk: name}, noRetry())
	})
	for key := range changes {
		own = own || disk.GetLabels()[key] != ""
	}
	labels := withinLimit(disk.GetLabels(), changes)
	if err != nil || !own || maps.Equal(labels, disk.GetLabels()) {
		return err
	}
	request := &computepb.SetLabelsDiskRequest{
		Project: zone.Project, Zone: zone.Name, Resource: name, RequestId: new(uuid.NewString()),
		ZoneSetLabelsRequestResource: &computepb.ZoneSetLabelsRequest{Labels: labels, LabelFingerprint: disk.LabelFingerprint},
	}
	return c.mutate(ctx, call{method: "disks.setLabels", lane: updateLane}, Operation{Project: zone.Project, Zone: zone.Name}, func(ctx context.Context) (sdkOperation, error) {
		return c.disks.SetLabels(ctx, request)
	})
}
