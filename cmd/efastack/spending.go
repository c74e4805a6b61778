package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
)

// writeSpending says what a destroyed stack has cost, and what that figure leaves out. It says nothing for nil.
func writeSpending(line func(string, ...any), s *driver.Spending) {
	if s == nil {
		return
	}
	if s.Total == nil {
		line("What it cost in all is unknown: %s.", escaped(s.Unknown))
		return
	}
	counted := []string{hoursOf(s.NodeHours, "node-hours")}
	// A long gap is the sign of groups that an up replaced.
	if s.NodesSince.Sub(s.Since) > time.Hour {
		counted[0] += " in the last " + roughly(time.Since(s.NodesSince))
	}
	if s.UnusedHoldHours > 0 {
		counted = append(counted, hoursOf(s.UnusedHoldHours, "unused hours of a hold"))
	}
	line("It cost an estimated %s in %s, at today's list prices (%s).",
		pricing.Money(s.Total, s.Currency), roughly(time.Since(s.Since)), strings.Join(counted, ", "))
	line("That counts nodes, holds, the control plane and NAT; not volumes, traffic, or groups replaced over an hour ago.")
	if s.PrepaidNodeHours > 0 {
		line("It leaves out %s in a Capacity Block, which was paid up front.", hoursOf(s.PrepaidNodeHours, "node-hours"))
	}
	if s.NoHistory != "" {
		line("It leaves out nodes that terminated more than an hour ago: %s.", escaped(s.NoHistory))
	}
}

func hoursOf(hours float64, unit string) string {
	if hours > 0 && hours < 0.05 {
		return "under 0.1 " + unit
	}
	return fmt.Sprintf("%.1f %s", hours, unit)
}
