package usage

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/pricing"
)

// firstWave is how close together nodes launch that count as a group's first.
const firstWave = 5 * time.Minute

// Spending is an estimate of what a stack has cost in all, at today's list prices. It counts nodes, holds, the control
// plane and NAT gateways. It lacks volumes, traffic, and groups replaced or removed over an hour ago.
type Spending struct {
	Currency string `json:"currency"`
	// Total is nil if a price or a listing that it needs could not be had, and Unknown then says why.
	Total   *float64 `json:"total"`
	Unknown string   `json:"unknown,omitzero"`
	// Since is when the first of what is counted began, and NodesSince when the first node did.
	Since      time.Time `json:"since,omitzero"`
	NodesSince time.Time `json:"nodesSince,omitzero"`
	// NodeHours includes PrepaidNodeHours, which were in a Capacity Block and add nothing to Total.
	NodeHours        float64 `json:"nodeHours"`
	PrepaidNodeHours float64 `json:"prepaidNodeHours,omitzero"`
	// UnusedHoldHours are the hours for which a hold had room for one more node.
	UnusedHoldHours float64 `json:"unusedHoldHours,omitzero"`
	// NoHistory says why the nodes that terminated more than an hour ago are not counted. It is empty if they are.
	NoHistory string `json:"noHistory,omitzero"`
}

// History is what a stack has run, with its prices.
type History struct {
	currency           string
	runs               []run
	unknown, noHistory string
}

// run is a time for which an item was billed.
type run struct {
	pricing.Line
	// to is zero if it still was.
	from, to time.Time
	// unused marks the empty part of a hold.
	unused bool
}

// History adds what Auto Scaling remembers of earlier nodes, and prices it all. It must be read before the groups are deleted.
func (u Usage) History(ctx context.Context, cfg aws.Config, prices *pricing.Client) History {
	if why := u.unlisted(); why != "" {
		return History{currency: pricing.Unpriced(u.region, why).Currency, unknown: why}
	}
	api := awsapi.Client(cfg, autoscaling.NewFromConfig)
	lives, errs := make([]map[string]life, len(u.Groups)), make([]error, len(u.Groups))
	var asked sync.WaitGroup
	for i, g := range u.Groups {
		asked.Go(func() { lives[i], errs[i] = readLives(ctx, api, g.scalingGroups) })
	}
	asked.Wait()

	h := History{noHistory: Why(cmp.Or(errs...))}
	nodes := map[string][]run{}
	for i, g := range u.Groups {
		nodes[g.Name] = g.nodeRuns(lives[i])
		h.runs = append(h.runs, nodes[g.Name]...)
	}
	for _, group := range slices.Sorted(maps.Keys(u.holds)) {
		for _, hold := range u.holds[group] {
			h.addHold(hold, nodes[group])
		}
	}
	if u.ownsCluster() {
		h.runs = append(h.runs, run{Line: pricing.Line{Item: u.Cluster.item()}, from: u.Cluster.Created})
	}
	for _, created := range u.NATGateways {
		h.runs = append(h.runs, run{Line: pricing.Line{Item: pricing.Item{Kind: pricing.NATGateway, Count: 1}}, from: created})
	}
	items := make([]pricing.Item, len(h.runs))
	for i, r := range h.runs {
		items[i] = r.Item
	}
	priced := prices.Price(ctx, items...)
	for i, line := range priced.Items {
		h.runs[i].Line = line
	}
	h.currency = priced.Currency
	return h
}

// life is when Auto Scaling launched an instance, and when it began to terminate it.
type life struct{ from, to time.Time }

// readLives returns the instances of the last six weeks, by ID. EC2 itself forgets one an hour after it has terminated.
func readLives(ctx context.Context, api *autoscaling.Client, scalingGroups []string) (map[string]life, error) {
	lives := map[string]life{}
	for _, name := range scalingGroups {
		pages := autoscaling.NewDescribeScalingActivitiesPaginator(api, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &name})
		err := awsapi.Each(ctx, pages, func(page *autoscaling.DescribeScalingActivitiesOutput) {
			for _, activity := range page.Activities {
				noteActivity(lives, activity)
			}
		})
		// The code is for a group that is gone.
		if err != nil && !awsapi.HasCode(err, "ValidationError") {
			return lives, err
		}
	}
	return lives, nil
}

// noteActivity reads a description, since an activity has no field for its instance.
func noteActivity(lives map[string]life, activity astypes.Activity) {
	what, rest, _ := strings.Cut(aws.ToString(activity.Description), ": i-")
	id, _, _ := strings.Cut(rest, " ")
	id = "i-" + strings.TrimSuffix(id, ".")
	l := lives[id]
	switch {
	case rest == "", activity.StatusCode == astypes.ScalingActivityStatusCodeFailed, activity.StatusCode == astypes.ScalingActivityStatusCodeCancelled:
		return
	case what == "Launching a new EC2 instance":
		l.from = aws.ToTime(activity.StartTime)
	case what == "Terminating EC2 instance":
		l.to = aws.ToTime(activity.StartTime)
	}
	lives[id] = l
}

func (g Group) nodeRuns(lives map[string]life) (runs []run) {
	add := func(item pricing.Item, from, to time.Time) {
		item.Count = 1
		runs = append(runs, run{Line: pricing.Line{Item: item}, from: from, to: to})
	}
	forgotten := maps.Clone(lives)
	for _, n := range slices.Concat(g.Nodes, g.terminated) {
		delete(forgotten, n.InstanceID)
		var to time.Time
		if !n.billed() {
			to = cmp.Or(n.stopped, lives[n.InstanceID].to)
		}
		add(g.item(n.capacity, []string{n.InstanceType}, n.Zone), n.Launched, to)
	}
	for _, id := range slices.Sorted(maps.Keys(forgotten)) {
		if l := forgotten[id]; !l.from.IsZero() && !l.to.IsZero() {
			add(g.item(g.Capacity, g.InstanceTypes, g.Zones...), l.from, l.to)
		}
	}
	return runs
}

// addHold adds the times for which a hold had no node in it. EC2 does not say what size a hold had before, so this counts
// only the wait for the first nodes, and the room that it has had since the last node left. nodes are its group's.
func (h *History) addHold(r Reservation, nodes []run) {
	add := func(count int, from, to time.Time) {
		item := pricing.Item{Kind: pricing.Nodes, Count: count, InstanceTypes: []string{r.InstanceType}, Capacity: pricing.Held}
		if count > 0 {
			h.runs = append(h.runs, run{Line: pricing.Line{Item: item}, from: from, to: to, unused: true})
		}
	}
	expired := !r.isActiveHold()
	inHold := slices.DeleteFunc(slices.Clone(nodes), func(n run) bool { return n.from.Before(r.Start) || expired && n.from.After(r.End) })
	slices.SortFunc(inHold, func(a, b run) int { return a.from.Compare(b.from) })
	lastLeft := r.Start
	for _, n := range inHold {
		if n.from.Sub(inHold[0].from) < firstWave {
			add(1, r.Start, n.from)
		}
		if n.to.After(lastLeft) {
			lastLeft = n.to
		}
	}
	switch {
	case !expired:
		add(*r.Total-*r.Used, lastLeft, time.Time{})
	case len(inHold) == 0:
		h.unknown = "the hold " + r.ID + " was billed until it expired, and had no nodes to show its size"
	}
}

// Total adds up the histories of stacks whose destroy began and ended at these times. Nodes cease to be billed as soon as
// they start to shut down; the rest is billed until it is gone. It reports false if nothing at all had run.
func Total(histories []History, began, ended time.Time) (s Spending, ran bool) {
	total := 0.0
	earliest := func(known, other time.Time) time.Time {
		return slices.MinFunc([]time.Time{cmp.Or(known, other), other}, time.Time.Compare)
	}
	for _, h := range histories {
		s.Currency, s.Unknown, s.NoHistory = h.currency, cmp.Or(s.Unknown, h.unknown), cmp.Or(s.NoHistory, h.noHistory)
		for _, r := range h.runs {
			end := ended
			if r.Kind == pricing.Nodes {
				end = began
			}
			lasted := max(cmp.Or(r.to, end).Sub(r.from), 0)
			ran, s.Since = true, earliest(s.Since, r.from)
			switch hours := lasted.Hours() * float64(r.Count); {
			case r.unused:
				s.UnusedHoldHours += hours
			case r.Kind == pricing.Nodes:
				s.NodeHours, s.NodesSince = s.NodeHours+hours, earliest(s.NodesSince, r.from)
				if r.Prepaid {
					s.PrepaidNodeHours += hours
				}
			}
			if amount := pricing.Over(r.Hourly, lasted); amount != nil {
				total += *amount
			} else if !r.Prepaid {
				s.Unknown = cmp.Or(s.Unknown, r.Unknown)
			}
		}
	}
	if s.Unknown == "" {
		s.Total = new(math.Round(total*1e6) / 1e6)
	}
	return s, ran || s.Unknown != ""
}
