package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
)

// writeExisting says in a few lines what a stack has now, and what that costs.
func writeExisting(line func(string, ...any), o driver.Overview) {
	name := cmp.Or(o.Part, o.Name)
	if o.GuestOf != "" {
		name += ", in the existing cluster " + o.GuestOf
	}
	if o.Status == driver.StatusLost {
		name += " (this backend has no state for it, so only --recover deletes it)"
	}
	writeField(line, "Stack", name)
	writeField(line, "Account", o.Account+", "+o.Region)
	if o.GuestOf == "" {
		writeField(line, "Cluster", describeExistingCluster(o))
	}
	var groups []string
	for _, g := range o.NodeGroups {
		groups = append(groups, describeExistingGroup(g, o.Unknown))
	}
	if groups == nil && o.Unknown.Nodes != "" {
		groups = []string{"unknown: " + o.Unknown.Nodes}
	} else if groups == nil {
		groups = []string{"none"}
	}
	writeField(line, "Groups", groups...)
	costs := []string{pricing.Hourly(o.Cost)}
	if o.CostUntilExpiry != nil {
		costs = append(costs, pricing.UntilExpiry(o.Cost, time.Until(o.Expires)))
	}
	writeField(line, "Cost", costs...)
	writeField(line, "", wrapped(pricing.Notes(o.Cost))...)
	for _, other := range o.Others {
		line("")
		writeExisting(line, other)
	}
}

func describeExistingCluster(o driver.Overview) string {
	text := "none"
	switch {
	case o.Unknown.Cluster != "":
		text = "unknown: " + o.Unknown.Cluster
	case o.Cluster != nil:
		text = o.Cluster.Name + ", " + strings.ToLower(o.Cluster.Status)
	}
	switch {
	case o.NATGateways == nil || *o.NATGateways == 0:
		return text
	case *o.NATGateways == 1:
		return text + "; 1 NAT gateway"
	}
	return fmt.Sprintf("%s; %d NAT gateways", text, *o.NATGateways)
}

func describeExistingGroup(g driver.GroupStatus, unknown driver.Unknown) string {
	count := "?"
	if g.Nodes != nil {
		count = fmt.Sprint(g.Running())
	}
	if g.Size != nil && g.Size.Desired > g.Running() {
		count += fmt.Sprintf(" of %d", g.Size.Desired) // The rest will start, and bill, with no further up.
	}
	facts := []string{count + " × " + cmp.Or(strings.Join(g.InstanceTypes, " or "), "nodes")}
	if len(g.Zones) > 0 {
		facts = append(facts, strings.Join(g.Zones, " "))
	}
	capacity := pricing.Label(g.Capacity)
	if g.Capacity == pricing.Held && unknown.Reservations == "" {
		capacity = "none held"
	}
	for _, r := range g.Reservations {
		if r.Capacity == pricing.Held && r.Total != nil {
			capacity = fmt.Sprintf("%d held", *r.Total)
		}
	}
	return g.Name + ": " + strings.Join(append(facts, capacity), ", ")
}
