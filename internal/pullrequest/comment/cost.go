package comment

import (
	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
)

// CostTitle says whose prices the review has.
func (r Review) CostTitle() string {
	if r.Sandbox && !r.Checked {
		return "Cost at the sandbox's prices, which may not be AWS's"
	}
	return "Cost"
}

// CostSummary is the cost before and after, and until the stack expires. It has no outside text.
func (r Review) CostSummary() string {
	text := pricing.Change(r.OldCost, r.Cost)
	if r.TTL > 0 {
		return text + "; " + pricing.UntilExpiry(r.Cost, r.TTL.Std()) + "."
	}
	return text + ". It has no ttl, so it never expires."
}

func (p *page) writeCost() {
	if p.Cost == nil {
		return
	}
	p.line("\n**%s:** %s", p.CostTitle(), p.CostSummary())
	p.section("Notes on the cost:\n", p.bullets(pricing.Notes(p.Cost)))
}

// groupCost is a group's cell in the table, with how its nodes are bought unless that is On-Demand.
func (p *page) groupCost(g driver.PlannedGroup) string {
	var old *driver.Cost
	if g.OldCount != nil {
		old = pricing.OfGroup(p.OldCost, g.Name)
	}
	text := pricing.Amounts(old, pricing.OfGroup(p.Cost, g.Name))
	if bought := pricing.Capacity(g.Capacity); bought != "" && bought != pricing.OnDemand {
		text += " (" + pricing.Label(bought) + ")"
	}
	return text
}
