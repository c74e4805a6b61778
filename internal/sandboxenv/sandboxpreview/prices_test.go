package sandboxpreview

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/spec"
)

func TestOnlyAPriceThatTheSandboxIsSureOfRefuses(t *testing.T) {
	preview := func(bought pricing.Capacity, hourly *float64, unknown string) (driver.Plan, []string) {
		line := pricing.Line{Item: pricing.Item{Kind: pricing.Nodes, Count: 1, Capacity: bought}, Hourly: hourly, MaxHourly: hourly, Unknown: unknown}
		plan := driver.Plan{
			Cost: pricing.Sum("USD", []pricing.Line{line}), Findings: []driver.Finding{{Problem: spec.Problem{Key: "maxHourlyCost"}, Blocks: true}},
		}
		var f fakes
		f.ownPrices(&plan)
		return plan, f.caveats
	}
	plan, caveats := preview(pricing.OnDemand, new(55.04), "")
	assert.Len(t, plan.Findings, 1)
	assert.Empty(t, caveats)

	plan, caveats = preview(pricing.Reserved, new(55.04), "")
	assert.Empty(t, plan.Findings)
	assert.Equal(t, []string{"maxHourlyCost: not checked, as a reservation may be a Capacity Block, which does not count"}, caveats)

	plan, caveats = preview(pricing.OnDemand, nil, "AWS lists no price")
	assert.Empty(t, plan.Findings)
	assert.Len(t, caveats, 1)
	assert.Equal(t, []string{"The cost is unknown: " + noPrice + "."}, pricing.Notes(plan.Cost))
}
