package comment_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/pullrequest/comment"
	"github.com/efastack/efastack/spec"
)

func nodes(group string, count int, bought pricing.Capacity, hourly float64) pricing.Line {
	return pricing.Line{Item: pricing.Item{Kind: pricing.Nodes, NodeGroup: group, Count: count, Capacity: bought}, Hourly: &hourly, MaxHourly: &hourly}
}

// priced grows one group, adds one and removes one, and is over its limit.
func priced() comment.Review {
	return comment.Review{Stack: stack, Checked: true, Plan: driver.Plan{
		Changes: changes[5:], TTL: spec.Duration(3 * time.Hour),
		NodeGroups: []driver.PlannedGroup{
			{Name: "gpu", InstanceTypes: []string{"p5.48xlarge"}, OldCount: new(2), Count: 64, Capacity: "held", Zone: "us-west-2b", GPUs: 8, EFAs: 32},
			{Name: "cpu", InstanceTypes: []string{"m5.large"}, Count: 1, Capacity: "spot"},
		},
		RemovedGroups: []driver.PlannedGroup{{Name: "old", InstanceTypes: []string{"m5.large"}, OldCount: new(1), Capacity: "on-demand"}},
		OldCost:       pricing.Sum("USD", []pricing.Line{nodes("gpu", 2, pricing.Held, 110.08), nodes("old", 1, pricing.OnDemand, 0.096)}),
		Cost:          pricing.Sum("USD", []pricing.Line{nodes("gpu", 64, pricing.Held, 3522.56), nodes("cpu", 1, pricing.Spot, 0.04)}),
		Findings: []driver.Finding{{Blocks: true, Problem: spec.Problem{
			Key: "maxHourlyCost", Value: "200", Message: "is less than the $3,523 an hour that this config can cost",
		}}},
	}}
}

func TestTheSandboxsPricesAreSaidToBeItsOwn(t *testing.T) {
	r := priced()
	r.Sandbox = true
	assert.NotContains(t, r.Markdown(), "sandbox's prices", "they are from the account that was checked")
	r.Checked = false
	assert.Contains(t, r.Markdown(), "**Cost at the sandbox's prices, which may not be AWS's:** 3 → 65 nodes, $110 → $3,523 an hour")
}

func TestWhyAPriceIsUnknownIsOutsideText(t *testing.T) {
	r := priced()
	r.Cost = pricing.Unpriced("us-west-2", "no\n# @everyone arn:aws:iam::999988887777:role/r")
	text := r.Markdown()
	assert.Contains(t, text, "- `The cost is unknown: no # @everyone arn:aws:iam::[hidden]:role/r.`")
	assert.Contains(t, text, "| $110 → unknown (held) |")
	assert.NotContains(t, text, "$0 ")
}
