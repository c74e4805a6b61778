package usage

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// tagLaunchTemplate is on an instance, and has the ID of its template.
const tagLaunchTemplate = "aws:ec2launchtemplate:id"

const terminated = string(ec2types.InstanceStateNameTerminated)

// owns reports whether a resource counts as the stack's. vpc is empty for one that is in none. This decides only what
// is shown; what may be deleted is for package cleanup to say.
func owns(s cleanup.Stack, tags map[string]string, vpc string) bool {
	if tags[spec.TagStack] != s.Name || !inVPC(s, vpc) {
		return false
	}
	if id := tags[spec.TagID]; id != "" {
		return id == s.ID
	}
	// What was created before the stack had an ID is known by its VPC.
	return vpc != "" && vpc == s.VPC && (s.Untagged || tags[spec.TagGeneration] != "")
}

func inVPC(s cleanup.Stack, vpc string) bool { return vpc == "" || s.VPC == "" || vpc == s.VPC }

func tagsOf(list []ec2types.Tag) map[string]string {
	tags := map[string]string{}
	for _, tag := range list {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

// groups are a stack's node groups by name.
type groups map[string]*Group

func (gs groups) named(name string) *Group {
	if gs[name] == nil {
		gs[name] = &Group{Name: name, InstanceTypes: []string{}, Zones: []string{}, Reservations: []Reservation{}, Nodes: []Node{}}
	}
	return gs[name]
}

// Of picks out one stack's usage, which lacks its cluster. plans may include those of other stacks.
func (l *Listing) Of(s cleanup.Stack, plans []Plan) Usage {
	u := Usage{Groups: []Group{}, Unknown: l.unknown, holds: map[string][]Reservation{}}
	u.region, u.guest, u.makesHolds = l.region, s.ExistingCluster != "", s.Holds
	for _, nat := range l.natGateways {
		bills := nat.State == ec2types.NatGatewayStatePending || nat.State == ec2types.NatGatewayStateAvailable
		if bills && owns(s, tagsOf(nat.Tags), aws.ToString(nat.VpcId)) {
			u.NATGateways = append(u.NATGateways, aws.ToTime(nat.CreateTime))
		}
	}
	if s.ExistingVPC {
		u.Unknown.NATGateways = "" // It cannot have one.
	}
	found := groups{}
	holds := l.addHolds(&u, found, s)
	for _, plan := range plans {
		if plan.Stack == s.Name {
			l.addPlan(found.named(plan.Name), plan)
		}
	}
	l.addInstances(found, s, holds)
	l.addSizes(found, s)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		u.Groups = append(u.Groups, l.finish(found[name]))
	}
	return u
}

// addHolds returns the IDs of the stack's holds, including those that have ended.
func (l *Listing) addHolds(u *Usage, found groups, s cleanup.Stack) (holds []string) {
	for _, r := range l.reservations {
		tags, id := tagsOf(r.Tags), aws.ToString(r.CapacityReservationId)
		if !owns(s, tags, "") || !tagkey.MarksHold(tags[tagkey.Hold], id) {
			continue
		}
		holds = append(holds, id)
		hold, group := newReservation(r, pricing.Held), tags[spec.TagNodeGroup]
		if hold.isActiveHold() || r.State == ec2types.CapacityReservationStateExpired {
			u.holds[group] = append(u.holds[group], hold)
		}
		if hold.isActiveHold() {
			g := found.named(group)
			g.Reservations = append(g.Reservations, hold)
		}
	}
	return holds
}

func (l *Listing) addPlan(g *Group, plan Plan) {
	g.InstanceTypes, g.Zones = including(g.InstanceTypes, plan.InstanceTypes...), including(g.Zones, plan.Zones...)
	g.Capacity, g.Paused, g.scalingGroups = plan.Capacity, plan.Paused, including(nil, plan.AutoScalingGroup)
	l.addReservation(g, plan.Reservation, plan.Capacity)
}

func (l *Listing) addReservation(g *Group, id string, bought pricing.Capacity) {
	if id == "" || slices.ContainsFunc(g.Reservations, func(r Reservation) bool { return r.ID == id }) {
		return
	}
	r := Reservation{ID: id, Capacity: bought, State: NotFound}
	if i := slices.IndexFunc(l.reservations, func(r ec2types.CapacityReservation) bool { return aws.ToString(r.CapacityReservationId) == id }); i >= 0 {
		r = newReservation(l.reservations[i], bought)
	} else if l.unknown.Reservations != "" {
		r.State = StateUnknown
	}
	g.Reservations = append(g.Reservations, r)
}

func newReservation(r ec2types.CapacityReservation, bought pricing.Capacity) Reservation {
	found := Reservation{
		ID: aws.ToString(r.CapacityReservationId), Capacity: bought, State: string(r.State), InstanceType: aws.ToString(r.InstanceType),
		Zone: aws.ToString(r.AvailabilityZone), Start: aws.ToTime(cmp.Or(r.StartDate, r.CreateDate)), End: aws.ToTime(r.EndDate),
	}
	if r.State == ec2types.CapacityReservationStateActive || r.State == ec2types.CapacityReservationStatePending {
		total := awsapi.Int(r.TotalInstanceCount)
		found.Used, found.Total = new(total-awsapi.Int(r.AvailableInstanceCount)), &total
	}
	if r.ReservationType == ec2types.CapacityReservationTypeCapacityBlock {
		if found.Capacity = pricing.CapacityBlock; r.EndDate != nil {
			found.Reclaimed = capacity.Reclaimed(r)
		}
	}
	return found
}

func (l *Listing) addInstances(found groups, s cleanup.Stack, holds []string) {
	for _, i := range l.instances {
		tags := tagsOf(i.Tags)
		name := tags[spec.TagNodeGroup]
		if name == "" || !owns(s, tags, aws.ToString(i.VpcId)) {
			continue
		}
		node := newNode(i, holds)
		g := found.named(name)
		g.scalingGroups = including(g.scalingGroups, tags[tagkey.AutoScalingGroup])
		if node.State == terminated {
			g.terminated = append(g.terminated, node)
			continue
		}
		node.volumes, node.hasVolumes = l.volumes[tags[tagLaunchTemplate]]
		g.Nodes = append(g.Nodes, node)
		l.addReservation(g, node.reservation, node.capacity)
	}
}

// transitionTime finds the time in a reason such as "User initiated (2026-03-01 09:30:00 GMT)".
var transitionTime = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)

func newNode(i ec2types.Instance, holds []string) Node {
	n := Node{
		InstanceID: aws.ToString(i.InstanceId), InstanceType: string(i.InstanceType), Zone: aws.ToString(awsapi.OrZero(i.Placement).AvailabilityZone),
		State: string(awsapi.OrZero(i.State).Name), Launched: aws.ToTime(i.LaunchTime),
		capacity: pricing.OnDemand, reservation: aws.ToString(i.CapacityReservationId),
	}
	switch {
	case i.InstanceLifecycle == ec2types.InstanceLifecycleTypeSpot:
		n.capacity = pricing.Spot
	case i.InstanceLifecycle == ec2types.InstanceLifecycleTypeCapacityBlock:
		n.capacity = pricing.CapacityBlock
	case slices.Contains(holds, n.reservation):
		n.capacity = pricing.Held
	case n.reservation != "":
		n.capacity = pricing.Reserved
	}
	if !n.billed() {
		n.stopped, _ = time.Parse(time.DateTime, transitionTime.FindString(aws.ToString(i.StateTransitionReason)))
	}
	// An instance that is shutting down loses its ENIs.
	if len(i.NetworkInterfaces) > 0 {
		n.EFAs.Expected = new(0)
	}
	for _, eni := range i.NetworkInterfaces {
		if strings.HasPrefix(aws.ToString(eni.InterfaceType), "efa") {
			*n.EFAs.Expected++
		}
	}
	return n
}

func (l *Listing) addSizes(found groups, s cleanup.Stack) {
	for _, scaling := range l.scalingGroups {
		name, tags := aws.ToString(scaling.AutoScalingGroupName), scalingTags(scaling)
		if group := tags[spec.TagNodeGroup]; group != "" && owns(s, tags, "") {
			g := found.named(group)
			g.scalingGroups = including(g.scalingGroups, name)
		}
		for _, g := range found {
			// A status means that it is being deleted.
			if slices.Contains(g.scalingGroups, name) && (g.Size == nil || scaling.Status == nil) {
				g.Size = &Size{Desired: awsapi.Int(scaling.DesiredCapacity), Min: awsapi.Int(scaling.MinSize), Max: awsapi.Int(scaling.MaxSize)}
			}
		}
	}
}

func scalingTags(g astypes.AutoScalingGroup) map[string]string {
	tags := map[string]string{}
	for _, tag := range g.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

// finish fills in from the group's nodes and reservations what its plan does not say.
func (l *Listing) finish(g *Group) Group {
	slices.SortFunc(g.Nodes, func(a, b Node) int {
		return cmp.Or(a.Launched.Compare(b.Launched), cmp.Compare(a.InstanceID, b.InstanceID))
	})
	for _, r := range g.Reservations {
		g.InstanceTypes, g.Zones = including(g.InstanceTypes, r.InstanceType), including(g.Zones, r.Zone)
		if r.Capacity == pricing.Held || g.Capacity == "" {
			g.Capacity = r.Capacity
		}
	}
	for _, n := range slices.Concat(g.Nodes, g.terminated) {
		if n.State == terminated && len(g.InstanceTypes) > 0 {
			break // It may be from before the group's type changed.
		}
		g.InstanceTypes, g.Zones, g.Capacity = including(g.InstanceTypes, n.InstanceType), including(g.Zones, n.Zone), cmp.Or(g.Capacity, n.capacity)
	}
	if l.unknown.Nodes != "" {
		g.Nodes = nil
	}
	return *g
}

// including appends the values that are neither empty nor in the list already.
func including(list []string, values ...string) []string {
	for _, value := range values {
		if value != "" && !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}
