package gce

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Masked stands for a metadata value, which may be a secret.
const Masked = "(hidden)"

// Difference is a setting in which a VM departs from a blueprint. An empty
// value means that there is none.
type Difference struct {
	Name string `json:"name"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// Spot reports whether the blueprint makes Spot VMs.
func (b *Blueprint) Spot() bool { return isSpot(b.effective().GetScheduling()) }

// Provisioning returns how the blueprint's VMs are bought.
func (b *Blueprint) Provisioning() config.Provisioning {
	s := b.effective().GetScheduling()
	return ProvisioningOf(isSpot(s), s.GetProvisioningModel() == flexStart)
}

// ProvisioningOf names the way in which a VM is bought.
func ProvisioningOf(isSpot, isFlexStart bool) config.Provisioning {
	switch {
	case isFlexStart:
		return config.FlexStart
	case isSpot:
		return config.Spot
	}
	return config.Standard
}

// Differences compares a VM's metadata, interfaces and reservation, which lists
// leave out, with a blueprint's in a region. Metadata values are Masked.
func (c *Client) Differences(ctx context.Context, vm Ref, b *Blueprint, region string) ([]Difference, error) {
	have, err := c.get(ctx, vm.Location(), vm.id(), "metadata,networkInterfaces,reservationAffinity")
	if err != nil {
		return nil, err
	}
	found := metadataDifferences(have.GetMetadata(), b.effective().GetMetadata())
	before, after := have.GetNetworkInterfaces(), b.nics()
	for i := range max(len(before), len(after)) {
		d := Difference{Name: fmt.Sprintf("nic%d", i)}
		if i < len(before) {
			d.Old = describeNIC(before[i], vm.Project, region)
		}
		if i < len(after) {
			d.New = describeNIC(after[i], b.project, region)
		}
		if d.Old != d.New {
			found = append(found, d)
		}
	}
	reserved := func(a *computepb.ReservationAffinity) string { return strings.Join(a.GetValues(), ", ") }
	if d := (Difference{"reservation", reserved(have.GetReservationAffinity()), reserved(b.effective().GetReservationAffinity())}); d.Old != d.New {
		found = append(found, d)
	}
	return found, nil
}

func metadataDifferences(before, after *computepb.Metadata) []Difference {
	pairs := map[string][2]*computepb.Items{}
	for side, metadata := range []*computepb.Metadata{before, after} {
		for _, item := range metadata.GetItems() {
			pair := pairs[item.GetKey()]
			pair[side] = item
			pairs[item.GetKey()] = pair
		}
	}
	var found []Difference
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		d := Difference{Name: "metadata." + key, Old: Masked, New: Masked}
		switch pair := pairs[key]; {
		case pair[0] == nil:
			d.Old = ""
		case pair[1] == nil && (key == "created-by" || key == "instance-template"): // an instance group adds these
			continue
		case pair[1] == nil:
			d.New = ""
		case pair[0].GetValue() == pair[1].GetValue():
			continue
		}
		found = append(found, d)
	}
	return found
}

// describeNIC keeps to what Compute Engine does not fill in by itself.
func describeNIC(nic *computepb.NetworkInterface, project, region string) string {
	subnet := interfaceOf(nic, project).SubnetIn(region)
	text := subnet.Name
	if subnet.Project != project {
		text += " of " + subnet.Project
	}
	if len(nic.GetAccessConfigs()) > 0 {
		text += " with an external address"
	}
	return text
}
