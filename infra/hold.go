package infra

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/hold"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

func (s *Site) holdClient() *hold.Client {
	return hold.New(s.cfg, hold.Owner{Stack: s.Stack, StackID: s.home.StackID}, func(string) {})
}

// hold returns once every group with capacityReservation: hold has its capacity. A stack that has had holds goes on
// declaring them, so that the up which removes the last one cancels it before new nodes ask for its room.
func (s *Site) hold(ctx *pulumi.Context) error {
	if !s.home.HasHolds {
		return nil
	}
	listed, err := s.holdClient().List(ctx.Context())
	if err == nil && !ctx.DryRun() {
		// Like the stack's expiry, the end date moves at every up, and so is no resource's input.
		err = s.holdClient().EndAfter(ctx.Context(), listed, hold.DuringUp(s.Spec.TTL.Std()))
	}
	if err != nil {
		return err
	}
	req := hold.Request{Groups: map[string]hold.Want{}, TTL: s.Spec.TTL}
	for _, group := range s.Spec.NodeGroups {
		if group.CapacityReservation == spec.HoldReservation {
			req.Groups[group.Name] = s.want(group)
		}
	}
	args := provider.HoldsArgs{Request: req, Tags: s.anchorTags(spec.ClusterName(s.Stack)), Listed: listed}
	s.holds, err = s.home.NewHolds(ctx, s.prefix+"capacity.hold", args, s.options...)
	return err
}

func (s *Site) want(group spec.NodeGroup) hold.Want {
	facts, request := s.survey.Groups[group.Name], s.request(group)
	return hold.Want{
		InstanceType: request.InstanceType, Count: request.Count, Tags: group.Tags,
		Zones:          slices.DeleteFunc(slices.Clone(request.Zones), func(z capacity.Zone) bool { return !request.Allows(z.ID) }),
		PlacementGroup: group.PlacementGroup.Enabled() && facts.Layout.EFAs() > 0 && facts.ClusterPlacement,
	}
}

func (s *Site) request(group spec.NodeGroup) capacity.Request {
	request := capacity.NewRequest(s.Spec, group, s.survey)
	request.AvoidZones = s.avoidZones[group.Name]
	return request
}

// releaseHoldsBeside is for an up that ends before it has nodes. Its destroy then cancels the holds beside the cluster's
// deletion, which also depends on the network Drain, and not after it.
func (c *Cluster) releaseHoldsBeside(ctx *pulumi.Context, drain *provider.Drain) error {
	if c.Site.holds == nil {
		return nil
	}
	return c.Site.holds.NewRelease(ctx, c.name, pulumi.Parent(c), pulumi.DependsOn([]pulumi.Resource{drain.Resource}))
}

// endHoldsWithStack gives the holds the expiry that the stack has from the end of this up.
func (s *Site) endHoldsWithStack(ctx *pulumi.Context) error {
	if s.holds == nil {
		return nil
	}
	listed, err := s.holdClient().List(ctx.Context(), s.holds.IDs()...)
	if err != nil {
		return err
	}
	return s.holdClient().EndAfter(ctx.Context(), listed, s.Spec.TTL.Std())
}
