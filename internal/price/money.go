// Package price says what a VM costs for an hour, from Google's catalog and the config's own prices.
package price

import (
	"math"
	"strconv"
	"time"
)

// Currency is that of every figure.
const Currency = "USD"

// Money is in billionths of a dollar, as Google's prices are. Whole numbers add up exactly, in any order.
type Money int64

// Dollars returns an amount as Money.
func Dollars(amount float64) Money { return Money(math.Round(amount * 1e9)) }

// Dollars returns the amount in those.
func (m Money) Dollars() float64 { return float64(m) / 1e9 }

// For returns what an hourly rate comes to.
func (m Money) For(d time.Duration) Money { return Money(math.Round(float64(m) * d.Hours())) }

func (m Money) String() string { return Text(m.Dollars()) }

// Text gives dollars to the cent, and less than one to four places.
func Text(dollars float64) string {
	places := 2
	if cents := dollars * 100; math.Abs(dollars) < 1 && math.Abs(cents-math.Round(cents)) >= 0.005 {
		places = 4
	}
	return strconv.FormatFloat(dollars, 'f', places, 64) + " " + Currency
}

// Caveat goes wherever figures are shown.
const Caveat = "Costs are estimates from list prices and [cost.prices]. They leave out other discounts, licences, network traffic, the controller, shared storage and tax."
