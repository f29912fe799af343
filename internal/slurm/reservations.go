package slurm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Reservation keeps new jobs off some nodes until End, when Slurm removes it unaided. Before
// its Start, it keeps off those whose time limit reaches into it.
type Reservation struct {
	Name  string
	Nodes []string
	Start time.Time // zero is now
	End   time.Time
	// Strict keeps off the jobs of reservations that overlap it too, unless those are for maintenance. It is not read back.
	Strict bool
}

// Ours reports whether slurm-gcpd has made it.
func (r Reservation) Ours() bool { return strings.HasPrefix(r.Name, "slurm-gcpd-") }

// Reservations returns every reservation, whoever made it.
func (c *Client) Reservations(ctx context.Context) ([]Reservation, error) {
	var reservations []Reservation
	var bad error
	answered := false
	err := c.read(ctx, func(line []byte) {
		answered = true // none at all is a line too
		if text := string(line); strings.HasPrefix(text, "ReservationName=") && bad == nil {
			var r Reservation
			r, bad = parseReservation(text)
			reservations = append(reservations, r)
		}
	}, "scontrol", "-o", "show", "reservation")
	if err == nil && !answered {
		err = ErrCutOutput
	}
	if err = errors.Join(err, bad); err != nil {
		return nil, fmt.Errorf("reading reservations: %w", err)
	}
	return reservations, nil
}

func parseReservation(line string) (Reservation, error) {
	// A name may hold blanks.
	name, rest, _ := strings.Cut(strings.TrimPrefix(line, "ReservationName="), " StartTime=")
	end, timeErr := parseTime([]byte(field(rest, "EndTime")))
	began, _, _ := strings.Cut(rest, " ")
	start, _ := parseTime([]byte(began)) // it is only shown
	r := Reservation{Name: name, Start: start, End: end}
	var listErr error
	if list := field(rest, "Nodes"); list != "" {
		r.Nodes, listErr = hostlist.Expand(list)
	}
	if err := errors.Join(timeErr, listErr); err != nil {
		return r, fmt.Errorf("%q: %w", excerpt([]byte(name)), err)
	}
	return r, nil
}

// CreateReservation makes a reservation. Unlike DOWN or DRAIN it spares jobs that already have the nodes.
func (c *Client) CreateReservation(ctx context.Context, r Reservation) error {
	start := "now"
	if seconds := int64(time.Until(r.Start).Seconds()); seconds > 0 {
		start += fmt.Sprint("+", seconds)
	}
	flags := "ignore_jobs,overlap"
	if r.Strict {
		flags += ",maint"
	}
	return c.reserve(ctx, r, "create reservation", " starttime="+start+" users=root flags="+flags)
}

// UpdateReservation replaces a reservation's nodes and end.
func (c *Client) UpdateReservation(ctx context.Context, r Reservation) error {
	return c.reserve(ctx, r, "update", "")
}

func (c *Client) reserve(ctx context.Context, r Reservation, verb, settings string) error {
	// A relative end is safe from time zones.
	seconds := int64(math.Ceil(time.Until(r.End).Seconds()))
	err := errors.Join(checkName("reservation", r.Name), checkNodeNames(r.Nodes))
	switch {
	case err != nil:
	case len(r.Nodes) == 0:
		err = errors.New("it has no nodes")
	case seconds <= 0:
		err = errors.New("its end has passed")
	default:
		err = c.script(ctx, []string{fmt.Sprintf("%s reservationname=%s nodes=%s endtime=now+%d%s",
			verb, r.Name, hostlist.Compress(r.Nodes), seconds, settings)})
	}
	if err != nil {
		return fmt.Errorf("reservation %q: %w", r.Name, err)
	}
	return nil
}

// DeleteReservation ends a reservation. One that is gone already is no error.
func (c *Client) DeleteReservation(ctx context.Context, name string) error {
	err := checkName("reservation", name)
	if err == nil {
		err = excuse(c.command(ctx, "delete", "reservationname="+name), "reservation is invalid")
	}
	if err != nil {
		return fmt.Errorf("deleting reservation %q: %w", name, err)
	}
	return nil
}
