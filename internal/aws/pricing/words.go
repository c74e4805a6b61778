package pricing

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/efastack/efastack/spec"
)

const unknown = "unknown"

// Money words an amount: "$3,523", "$110", "$4.11", "$0.15", or "unknown" for nil. Cents are left out from 100 up.
func Money(amount *float64, currency string) string {
	if amount == nil {
		return unknown
	}
	symbol, digits := symbol(currency), message.NewPrinter(language.AmericanEnglish)
	switch cents := math.Round(*amount * 100); {
	case *amount == 0:
		return symbol + "0"
	case cents == 0:
		return "<" + symbol + "0.01"
	case cents < 100*100:
		return symbol + digits.Sprintf("%.2f", cents/100)
	}
	return symbol + digits.Sprintf("%.0f", math.Round(*amount))
}

func symbol(currency string) string {
	if currency == usd {
		return "$"
	}
	return currency + " "
}

// Hourly words a cost: "$110 an hour", or "unknown". Show its [Notes] with it.
func Hourly(c *Cost) string {
	if c == nil || c.Hourly == nil {
		return unknown
	}
	return Money(c.Hourly, c.Currency) + " an hour"
}

// Change words a stack's nodes and cost before and after an up: "2 → 64 nodes, $110 → $3,523 an hour". What stays the
// same is said once. before is nil for a new stack.
func Change(before, after *Cost) string {
	before = cmp.Or(before, after)
	nodes := fromTo(countNodes(before), countNodes(after)) + " nodes, "
	switch nodes {
	case "1 nodes, ":
		nodes = "1 node, "
	case unknown + " nodes, ":
		nodes = ""
	}
	if money := Amounts(before, after); money != unknown {
		return nodes + money + " an hour"
	}
	return nodes + "cost unknown"
}

// Amounts words two hourly amounts alone: "$110 → $3,523", or one if they read the same or before is nil.
func Amounts(before, after *Cost) string {
	if after == nil {
		return unknown
	}
	before = cmp.Or(before, after)
	return fromTo(Money(before.Hourly, before.Currency), Money(after.Hourly, after.Currency))
}

func fromTo(before, after string) string {
	if before == after {
		return after
	}
	return before + " → " + after
}

func countNodes(c *Cost) string {
	if c == nil || (c.Hourly == nil && len(c.Items) == 0) {
		return unknown
	}
	n := 0
	for _, line := range c.Items {
		if line.Kind == Nodes {
			n += line.Count
		}
	}
	return strconv.Itoa(n)
}

// UntilExpiry words what a stack costs in the time that it has left: "$331 until it expires in 3h". It is empty if the
// stack has no time left, or never expires.
func UntilExpiry(c *Cost, left time.Duration) string {
	if left <= 0 {
		return ""
	}
	in := spec.Duration(max(left.Round(time.Minute), time.Minute))
	if c == nil || c.Hourly == nil {
		return fmt.Sprintf("an unknown amount until it expires in %s", in)
	}
	return fmt.Sprintf("%s until it expires in %s", Money(Over(c.Hourly, left), c.Currency), in)
}

// Label is a capacity's name on a screen: On-Demand, Spot, reserved, held or Capacity Block.
func Label(c Capacity) string {
	switch c {
	case Spot:
		return "Spot"
	case CapacityBlock:
		return "Capacity Block"
	case Reserved, Held:
		return string(c)
	}
	return "On-Demand"
}

// Notes are the sentences that a reader needs beside a cost: why it is unknown, which nodes are not plain On-Demand
// ones, and how far it can rise. They may quote AWS, so escape them as any other foreign text.
func Notes(c *Cost) (notes []string) {
	if c == nil {
		return nil
	}
	note := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	if c.Hourly == nil && len(c.Items) == 0 {
		note("The cost is unknown: %s.", c.Unknown)
	}
	for _, line := range c.Items {
		if line.Hourly == nil && !line.Prepaid {
			note("The cost is unknown: %s.", line.Unknown)
		}
	}
	for _, line := range c.Items {
		if line.AutoMode {
			note("The nodes that Auto Mode launches are not counted.")
		}
		if line.Kind != Nodes || line.most() == 0 {
			continue
		}
		if label := capacityNotes[line.Capacity]; label != "" {
			note("Group %s %s.", line.NodeGroup, label)
		}
		if len(line.InstanceTypes) > 1 && line.Hourly != nil {
			note("Group %s is priced at the dearest of %s.", line.NodeGroup, strings.Join(line.InstanceTypes, ", "))
		}
	}
	switch most := Money(c.MaxHourly, c.Currency); {
	case most == Money(c.Hourly, c.Currency):
	case c.MaxHourly == nil:
		note("The most that it can cost is unknown: %s.", c.Unknown)
	default:
		note("The most that it can cost is %s an hour%s.", most, atMost(c))
	}
	return notes
}

// Most words the most that a stack can cost, which is known and above a limit: "$3,523 an hour that this config can
// cost". Where rounding would hide the excess, it is rounded up to the cent.
func Most(c *Cost, limit float64) string {
	most := Money(c.MaxHourly, c.Currency)
	if most == Money(&limit, c.Currency) {
		most = symbol(c.Currency) + strconv.FormatFloat(math.Ceil(*c.MaxHourly*100)/100, 'f', 2, 64)
	}
	return most + " an hour that this config can cost" + atMost(c)
}

var capacityNotes = map[Capacity]string{
	Spot:          "is Spot, at today's price, which changes",
	Reserved:      "is reserved: its reservation bills at the On-Demand price, with or without nodes",
	Held:          "is held: it bills at the On-Demand price from the moment of the hold, before any node runs",
	CapacityBlock: "is in a Capacity Block, which is paid up front and not counted",
}

// atMost says what MaxHourly assumes beyond Hourly, or nothing.
func atMost(c *Cost) string {
	var assumed []string
	if slices.ContainsFunc(c.Items, func(l Line) bool { return l.MaxCount > l.Count }) {
		assumed = append(assumed, "every group at its maxCount")
	}
	if slices.ContainsFunc(c.Items, func(l Line) bool { return l.Capacity == Spot && l.most() > 0 }) {
		assumed = append(assumed, "Spot at the On-Demand price")
	}
	if assumed == nil {
		return ""
	}
	return ", with " + strings.Join(assumed, " and ")
}
