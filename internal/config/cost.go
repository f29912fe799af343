package config

import (
	"math"
	"net/url"
	"strconv"
	"strings"
)

// Sums must fit in 63 bits of billionths of a dollar.
const mostPerVM, mostPerHour, mostPerMonth = 1e4, 1e6, 1e9

// Cost is the [cost] table, in US dollars. A limit of zero is none.
type Cost struct {
	MaxPerHour    float64
	MonthlyBudget float64
	// Prices are of a whole VM for an hour, and win over Google's.
	Prices map[Purchase]float64
}

// Purchase is a machine type, and how it is bought.
type Purchase struct {
	MachineType  string
	Provisioning Provisioning
}

// Limited reports whether there is a limit of either kind.
func (c Cost) Limited() bool { return c.MaxPerHour > 0 || c.MonthlyBudget > 0 }

func readCost(t *table) Cost {
	limit := func(key string, most float64) float64 {
		amount, given := t.dollars(key, most)
		if given && amount < 0.0001 {
			t.fail(key, `must be more than 0; remove the key for no limit, or run "slurm-gcpd pause --all" to buy nothing`)
		}
		return amount
	}
	c := Cost{MaxPerHour: limit("max_per_hour", mostPerHour), MonthlyBudget: limit("monthly_budget", mostPerMonth), Prices: map[Purchase]float64{}}
	prices, seen := t.table("prices"), map[string]string{}
	for _, key := range prices.names() {
		name, err := parseMachineType(strings.TrimSpace(key))
		switch _, isTable := prices.value(key).(map[string]any); {
		case err != nil:
			prices.fail(key, "%v", err)
		case !isTable:
			prices.fail(key, "must say how the VM is bought, as in { standard = 0.21, spot = 0.05 }")
		case seen[name] != "":
			prices.fail(key, "repeats %s; keep one", seen[name])
		default:
			seen[name] = key
			c.readPrices(name, prices.table(key))
		}
	}
	return c
}

func (c Cost) readPrices(machineType string, t *table) {
	if t.has("flex_start") && t.has(string(FlexStart)) {
		t.fail("flex_start", "repeats flex-start; keep one")
	}
	for _, key := range []string{string(Standard), string(Spot), string(FlexStart), "flex_start"} {
		if amount, given := t.dollars(key, mostPerVM); given {
			c.Prices[Purchase{machineType, Provisioning(strings.ReplaceAll(key, "_", "-"))}] = amount
		}
	}
}

// dollars refuses commas, which part thousands in some countries and cents in others.
func (t *table) dollars(key string, most float64) (amount float64, given bool) {
	value := t.value(key)
	text, isText := asText(value)
	amount, isNumber := value.(float64)
	switch {
	case value == nil:
		return 0, false
	case isText:
		var err error
		amount, err = strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(text), "$"), 64)
		if isNumber = err == nil; !isNumber {
			t.fail(key, "must be a number of US dollars with no comma or unit, such as 1250.50, not %s", quote(text))
		}
	case !isNumber:
		t.mistyped(key, value, "a number of US dollars")
	}
	if isNumber && (math.IsNaN(amount) || amount < 0 || amount > most) {
		t.fail(key, "must be from 0 to %.0f US dollars", most)
		return 0, false
	}
	return amount, isNumber
}

// OnLoopback reports whether the endpoint is on this host, as a simulator is.
func (c Compute) OnLoopback() bool {
	u, err := url.Parse(c.Endpoint)
	return err == nil && IsLoopback(u.Hostname())
}
