package ledger

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Millis is a length of time, or a time since 1970 with 0 for none. A month of a large cluster would overflow a time.Duration.
type Millis int64

// Some lengths.
const (
	Second Millis = 1000
	Minute        = 60 * Second
	Hour          = 60 * Minute
)

// At returns a time as Millis.
func At(t time.Time) Millis {
	if t.IsZero() {
		return 0
	}
	return Millis(t.UnixMilli())
}

// Time is the reverse of At.
func (m Millis) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m))
}

// Duration returns a length as one.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Hours returns a length in those.
func (m Millis) Hours() float64 { return float64(m) / float64(Hour) }

// Use is what money was spent on. The numbers are stored.
type Use uint8

// The uses.
const (
	Jobs        Use = iota
	Boot            // until slurmd has started
	Idle            // also the part of a node that its jobs leave
	Spare           // idle as one of spare_nodes
	FailedStart     // the VM never joined Slurm
	Held            // by "slurm-gcpd hold", or deletion protection
	Login
	Reservation // its unused part
	Unseen      // the daemon could not see which jobs ran, or whether the VM did
)

// Uses returns them all.
func Uses() []Use {
	return []Use{Jobs, Boot, Idle, Spare, FailedStart, Held, Login, Reservation, Unseen}
}

func (u Use) String() string {
	return [...]string{"jobs", "boot", "idle", "spare", "failed_starts", "held", "login", "unused_reservation", "unseen"}[min(u, Unseen)]
}

// Job is who pays. It is zero unless the use is Jobs.
type Job struct {
	ID  slurm.JobID
	Ref slurm.JobRef
	slurm.Submitter
}

// Key says when, where and on what an amount was spent.
type Key struct {
	Period  Millis // its start
	Nodeset string // or an [instances.*] table
	Use     Use
	Job     Job
}

// Amount is what was spent. The truth may lie as much as Less below Cost, or More above it.
type Amount struct {
	Cost     price.Money
	Less     price.Money
	More     price.Money
	Time     Millis // for which VMs ran
	Unpriced Millis // for which they were billed at a price that is not known
}

// Plus returns the sum.
func (a Amount) Plus(b Amount) Amount {
	return Amount{a.Cost + b.Cost, a.Less + b.Less, a.More + b.More, a.Time + b.Time, a.Unpriced + b.Unpriced}
}

// Level is how much of a VM is billed. The numbers are stored.
type Level uint8

// The levels.
const (
	Gone Level = iota
	Stopped
	Suspended
	Running
)

// Span is a stretch of a VM's life, from the end of the one before. It is charged at Level, and the truth lies from Low to High.
type Span struct {
	Until Millis
	Low   Level
	Level Level
	High  Level
	// Extra is further running time that is billed at its end, as for a minimum: the least, as charged, and the most.
	Extra [3]Millis
}

// Kind is what was bought, and its price. VMs that are alike share one, which is never changed.
type Kind struct {
	price.Goods
	Rate        price.Rate `json:"rate,omitzero"`
	Reservation string     `json:"reservation,omitempty"` // ZONE/NAME
}

// Life is one VM.
type Life struct {
	VM      gce.Ref
	Nodeset string
	Kind    *Kind
	BootGB  int32  // the size of its boot disk, which the template may leave to the image
	Lead    Millis // of the cloud's clock, when it was first seen
	Created Millis
	Started Millis // last
	Stopped Millis // last
	Up      Millis // when its slurmd started
	Charged Millis // up to when
	Spans   []Span // that follow
	Level   Level  // after those
	Use     Use    // of what no job has, when that was last looked at
	Listed  bool   // a list has shown it
	// Follows is set if it has since been charged at its Level up to the head's Through, so that a VM which just runs needs no writes.
	Follows bool
	Spent   Amount
	Jobs    []slurm.JobRef // the first few
}

// Order is VMs that are on their way.
type Order struct {
	Nodeset string   `json:"nodeset"`
	Kind    *Kind    `json:"kind"`
	Names   []string `json:"names"`
	Since   Millis   `json:"since"`
}

// Prepaid is a reservation that the config names.
type Prepaid struct {
	Nodeset string     `json:"nodeset"`
	Since   Millis     `json:"since"`
	VMs     int        `json:"vms"` // less those that others use
	Rate    price.Rate `json:"rate"`
}

// Head is how far the ledger has come.
type Head struct {
	Sequence     uint64             `json:"sequence"` // of the last batch
	Began        Millis             `json:"began"`
	Through      Millis             `json:"through"`
	Listed       Millis             `json:"listed,omitempty"` // when every zone last answered
	Reservations map[string]Prepaid `json:"reservations,omitempty"`
}

// Batch is changes that are written together, and once. A nil record is dropped.
type Batch struct {
	Head    Head
	Lives   map[uint64]*Life // by id
	Orders  map[string]*Order
	Ended   []*Life
	Charges map[Key]Amount // to be added, by the hour
}

// State is what a daemon goes on from.
type State struct {
	Head   Head
	Lives  []*Life
	Orders map[string]*Order
	Days   map[Day]Spend // of the last RecentDays
}

// RecentDays covers any month.
const RecentDays = 31

// Day is one nodeset's.
type Day struct {
	Start   Millis
	Nodeset string
}

// Spend is a cost, with the part of it that jobs had.
type Spend struct{ Cost, Jobs price.Money }

// Plus adds a charge.
func (s Spend) Plus(use Use, cost price.Money) Spend {
	if s.Cost += cost; use == Jobs {
		s.Jobs += cost
	}
	return s
}

// HourOf returns when a time's hour began, on the controller's clock.
func HourOf(m Millis) Millis {
	_, offset := m.Time().Zone()
	return m - (m+Millis(offset)*Second)%Hour
}

// DayOf is HourOf for its day, or for one that is some days later.
func DayOf(m Millis, later int) Millis {
	year, month, day := m.Time().Date()
	return At(time.Date(year, month, day+later, 0, 0, 0, 0, time.Local))
}

// MonthOf is DayOf for months.
func MonthOf(m Millis, later int) Millis {
	year, month, _ := m.Time().Date()
	return At(time.Date(year, month+time.Month(later), 1, 0, 0, 0, 0, time.Local))
}
