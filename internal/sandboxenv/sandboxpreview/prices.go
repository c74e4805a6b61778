package sandboxpreview

import (
	"slices"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
)

const noPrice = "the sandbox has only On-Demand prices, of common types, in us-east-1 and us-west-2"

// ownPrices keeps a gap in the sandbox's prices from reading as AWS's answer, or as a refusal that the real up would make.
func (f *fakes) ownPrices(plan *driver.Plan) {
	for _, cost := range []*driver.Cost{plan.OldCost, plan.Cost} {
		if cost == nil || cost.Unknown == "" {
			continue
		}
		cost.Unknown = noPrice
		for i, line := range cost.Items {
			if line.Unknown != "" {
				cost.Items[i].Unknown = noPrice
			}
		}
	}
	var why string
	switch {
	case plan.Cost == nil:
		return
	case plan.Cost.MaxHourly == nil:
		why = noPrice
	case slices.ContainsFunc(plan.Cost.Items, func(l pricing.Line) bool { return l.Capacity == pricing.Reserved && l.Count+l.MaxCount > 0 }):
		why = "a reservation may be a Capacity Block, which does not count"
	default:
		return
	}
	plan.Findings = slices.DeleteFunc(plan.Findings, func(found driver.Finding) bool {
		refusal := found.Key == "maxHourlyCost" && found.Blocks
		if refusal {
			f.note("maxHourlyCost: not checked, as %s", why)
		}
		return refusal
	})
}
