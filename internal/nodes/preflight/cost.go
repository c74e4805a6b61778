package preflight

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// limitTimeout is how long maxHourlyCost waits for prices. It is longer than other checks', since it then refuses the up.
const limitTimeout = 20 * time.Second

// Cost returns what the named stack would cost after an up of s, which has passed the survey.
func Cost(ctx context.Context, cfg aws.Config, stack string, s spec.Spec, survey *capacity.Survey) *pricing.Cost {
	lookups, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return newPreflight(lookups, cfg, stack, s.WithDefaults(), survey).cost(ctx, lookups, pricing.New(cfg))
}

// CheckCost applies maxHourlyCost to the most that s allows. Without that key it makes no call.
func CheckCost(ctx context.Context, cfg aws.Config, stack string, s spec.Spec, survey *capacity.Survey) Findings {
	if !(s.MaxHourlyCost > 0) || survey == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limitTimeout)
	defer cancel()
	p, prices := newPreflight(ctx, cfg, stack, s.WithDefaults(), survey), pricing.New(cfg)
	prices.Timeout = limitTimeout
	blame := func(severity Severity, message, fix string) Finding {
		return finding(severity, "maxHourlyCost", strconv.FormatFloat(s.MaxHourlyCost, 'f', -1, 64), message, fix)
	}

	var found Findings
	switch cost := p.cost(ctx, ctx, prices); {
	case cost.MaxHourly == nil:
		unpriced := cost.Items[slices.IndexFunc(cost.Items, func(l pricing.Line) bool { return l.MaxHourly == nil && !l.Prepaid })]
		found = Findings{blame(Error, "cannot be checked, since a price is unknown: "+unpriced.Unknown, "to go ahead without a limit, remove it")}
	case *cost.MaxHourly <= s.MaxHourlyCost:
	case p.lowersCost(ctx, prices, cost):
		found = Findings{blame(Warning, "is still less than the "+pricing.Most(cost, s.MaxHourlyCost), "this up is allowed, since it lowers the cost")}
	default:
		found = Findings{blame(Error, "is less than the "+pricing.Most(cost, s.MaxHourlyCost), "ask for fewer or cheaper nodes, or raise it")}
	}
	if s.Cluster.AutoMode {
		found = append(found, blame(Warning, "does not count the nodes that Auto Mode launches", "set limits on their NodePools"))
	}
	return found
}

// cost prices what the stack would have. lookups bounds the calls that say what that is.
func (p *preflight) cost(ctx, lookups context.Context, prices *pricing.Client) *pricing.Cost {
	var items []pricing.Item
	unknown := map[int]string{}
	for _, g := range p.groups {
		nodes, err := p.nodesAfterUp(lookups, g)
		if err != nil {
			unknown[len(items)] = fmt.Sprintf("what group %s would run could not be read: %s", g.Name, awsconfig.Explain(err))
		}
		items = append(items, nodes, pricing.Item{
			Kind: pricing.Volumes, NodeGroup: g.Name, Count: nodes.Count, MaxCount: nodes.MaxCount,
			VolumeSize: g.VolumeSize, VolumeIOPS: g.VolumeIOPS, VolumeThroughput: g.VolumeThroughput,
		})
	}
	if !p.isGuest() {
		items = append(items, pricing.Item{
			Kind: pricing.ControlPlane, Count: 1, KubernetesVersion: p.spec.KubernetesVersion, AutoMode: p.spec.Cluster.AutoMode,
		})
	}
	if !p.isGuest() && p.spec.VPC.ID == "" {
		items = append(items, pricing.Item{Kind: pricing.NATGateway, Count: 1})
	}
	cost := prices.Price(ctx, items...)
	for i, why := range unknown {
		cost.Items[i] = pricing.Line{Item: items[i], Unknown: why}
	}
	return pricing.Sum(cost.Currency, cost.Items)
}

// nodesAfterUp asks AWS only for what the config leaves open: an autoscaler's size, the zones of Spot nodes, and the
// kind of a reservation.
func (p *preflight) nodesAfterUp(ctx context.Context, g plannedGroup) (pricing.Item, error) {
	item := pricing.Item{
		Kind: pricing.Nodes, NodeGroup: g.Name, Count: g.Count, MaxCount: g.largest(), InstanceTypes: g.Types(), Capacity: pricing.OnDemand,
	}
	var running []types.Instance
	var err error
	if g.largest() > 0 || (g.Spot && !g.Paused) {
		running, err = p.running(g)
		item.Count = g.size(len(running))
	}
	switch {
	case g.Spot:
		item.Capacity, item.Zones = pricing.Spot, spotZones(g, running)
	case g.CapacityReservation == spec.HoldReservation:
		item.Capacity = pricing.Held
	case g.CapacityReservation != "":
		item.Capacity = pricing.Reserved
		if err == nil && !g.Paused {
			var block bool
			if block, err = p.inCapacityBlock(ctx, g); block {
				item.Capacity = pricing.CapacityBlock
			}
		}
	}
	return item, err
}

// spotZones are the names of the zones that a group's nodes may be in. A group in one zone stays where it runs.
func spotZones(g plannedGroup, running []types.Instance) (names []string) {
	for _, z := range g.candidateZones() {
		if len(g.Zones) == 0 && len(running) > 0 && zoneOf(running[0]) == z.Name {
			return []string{z.Name}
		}
		names = append(names, z.Name)
	}
	return names
}

func (p *preflight) inCapacityBlock(ctx context.Context, g plannedGroup) (bool, error) {
	if r, booked := p.bookings().byGroup[g.Name]; booked {
		return r.Block, nil
	}
	// One that cannot be used yet is still what the config asks for.
	found, err := p.capacity.Reservations(ctx, g.CapacityReservation, g.request.InstanceType)
	return len(found) > 0 && !slices.ContainsFunc(found, func(r capacity.Reservation) bool { return !r.Block }), err
}

// lowersCost reports whether the nodes would cost less after the up than those that run now, both at most and today.
// Without this exception, a stack that is far over its limit could shrink only in one step.
func (p *preflight) lowersCost(ctx context.Context, prices *pricing.Client, cost *pricing.Cost) bool {
	var running []pricing.Item
	for _, node := range p.instances().all { // If they cannot be listed there are none, and the limit holds.
		if !p.ours(node.Tags) || tagValue(node.Tags, spec.TagNodeGroup) == "" {
			continue
		}
		item := pricing.Item{Kind: pricing.Nodes, Count: 1, InstanceTypes: []string{string(node.InstanceType)}}
		switch node.InstanceLifecycle {
		case types.InstanceLifecycleTypeSpot:
			item.Capacity, item.Zones = pricing.Spot, []string{zoneOf(node)}
		case types.InstanceLifecycleTypeCapacityBlock:
			item.Capacity = pricing.CapacityBlock
		}
		running = append(running, item)
	}
	before := prices.Price(ctx, running...)
	after := pricing.Sum(cost.Currency, slices.DeleteFunc(slices.Clone(cost.Items), func(l pricing.Line) bool { return l.Kind != pricing.Nodes }))
	less := func(a, b *float64) bool { return a != nil && b != nil && *a < *b }
	return less(after.MaxHourly, before.MaxHourly) && less(after.Hourly, before.Hourly)
}

func zoneOf(node types.Instance) string {
	return aws.ToString(awsapi.OrZero(node.Placement).AvailabilityZone)
}
