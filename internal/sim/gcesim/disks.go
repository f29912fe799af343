package gcesim

import (
	"strconv"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// diskName is empty for a local SSD, which is no resource of its own.
func (v *vm) diskName(index int) string {
	switch {
	case index == 0:
		return v.bootDiskName()
	case v.spec.props.GetDisks()[index].GetType() == "SCRATCH":
		return ""
	}
	return v.name + "-" + strconv.Itoa(index)
}

func (v *vm) labelsOfDisk(index int) map[string]string {
	if labels, changed := v.diskLabels[index]; changed {
		return labels
	}
	return v.spec.props.GetDisks()[index].GetInitializeParams().GetLabels()
}

// targetDisk finds the disk that the path names. Only those of VMs are simulated.
func (*Cloud) targetDisk(k *call) (*vm, int, *refusal) {
	for _, v := range k.zone.vms.all() {
		for i := range v.spec.props.GetDisks() {
			if v.diskName(i) == k.name {
				return v, i, nil
			}
		}
	}
	return nil, 0, notFound(k.zone.path + "/disks/" + k.name)
}

func (c *Cloud) getDisk(k *call) (proto.Message, *refusal) {
	v, i, refused := c.targetDisk(k)
	if refused != nil {
		return nil, refused
	}
	labels := v.labelsOfDisk(i)
	return &computepb.Disk{
		Kind: new("compute#disk"), Name: new(k.name), Zone: &v.zone.link, Users: []string{linkPrefix + v.path()},
		Labels: labels, LabelFingerprint: new(labelFingerprint(labels)),
	}, nil
}

func (c *Cloud) setDiskLabels(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.ZoneSetLabelsRequest)
	v, i, refused := c.targetDisk(k)
	if refused != nil {
		return nil, refused
	}
	path := k.zone.path + "/disks/" + k.name
	if v.creating || v.deleting {
		return nil, notReady(path)
	}
	if refused := checkRelabel(v.labelsOfDisk(i), body.GetLabels(), body.GetLabelFingerprint()); refused != nil {
		return nil, refused
	}
	return c.finishLater(c.startOperation(k, "setLabels", path, v.id), k.fault.failure(), func() {
		if v.diskLabels == nil {
			v.diskLabels = map[int]map[string]string{}
		}
		v.diskLabels[i] = body.GetLabels()
	})
}
