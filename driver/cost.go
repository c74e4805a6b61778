package driver

import (
	"cmp"
	"context"
	"slices"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/internal/usage"
	"github.com/efastack/efastack/spec"
)

// Cost is what a stack costs at AWS's list prices. Hourly is the sum of its Items, in its Currency. MaxHourly is the most
// that the same config can cost. An amount that cannot be had is nil, never 0, and Unknown then says why.
type Cost = pricing.Cost

// Reprice returns a plan that was made elsewhere, such as in the sandbox, with the prices of this stack's account and
// region. The plan leads from a stack that was built from base, or from none if base is nil, to wanted.
func (s *Stack) Reprice(ctx context.Context, plan Plan, base *spec.Spec, wanted spec.Spec) Plan {
	run, failed := s.prepare(ctx, wanted)
	costOf := func(config spec.Spec) *Cost {
		if failed != nil {
			return pricing.Unpriced(plan.Region, awsconfig.Explain(failed))
		}
		survey, err := capacity.New(run.cfg).Survey(ctx, config)
		if err != nil {
			return pricing.Unpriced(run.cfg.Region, awsconfig.Explain(err))
		}
		return preflight.Cost(ctx, run.cfg, s.Name(), config, survey)
	}
	old := func() *Cost { return nil }
	if base != nil {
		old = start(func() *Cost { return costOf(*base) })
	}
	cost := costOf(wanted)
	if run != nil {
		plan.Region = run.cfg.Region
	}
	plan.NodeGroups = slices.Clone(plan.NodeGroups)
	plan.setCosts(old(), cost)
	return plan
}

// start runs work in the background. The result waits for it.
func start[T any](work func() T) func() T {
	wait := awsapi.Once(work)
	go wait()
	return wait
}

// setCosts also sets what follows from them. The plan must have its node groups and its TTL.
func (p *Plan) setCosts(old, cost *Cost) {
	p.OldCost, p.Cost, p.CostUntilExpiry = old, cost, nil
	if p.TTL > 0 {
		p.CostUntilExpiry = pricing.Over(cost.Hourly, p.TTL.Std())
	}
	for i, g := range p.NodeGroups {
		for _, line := range cost.Items {
			if line.Kind == pricing.Nodes && line.NodeGroup == g.Name {
				p.NodeGroups[i].Capacity = string(line.Capacity)
			}
		}
	}
}

// setOldGroups sets each group's OldCount from the OldCost, and lists the groups that the plan removes.
func (p *Plan) setOldGroups(stored []usage.Plan) {
	for _, old := range stored {
		var count *int
		for _, line := range awsapi.OrZero(p.OldCost).Items {
			if line.Kind == pricing.Nodes && line.NodeGroup == old.Name {
				count = new(awsapi.OrZero(count) + line.Count)
			}
		}
		if i := slices.IndexFunc(p.NodeGroups, func(g PlannedGroup) bool { return g.Name == old.Name }); i >= 0 {
			p.NodeGroups[i].OldCount = count
			continue
		}
		p.RemovedGroups = append(p.RemovedGroups, PlannedGroup{
			Name: old.Name, InstanceTypes: old.InstanceTypes, OldCount: count, Capacity: string(cmp.Or(old.Capacity, pricing.OnDemand)),
		})
	}
}
