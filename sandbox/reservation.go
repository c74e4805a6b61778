package sandbox

import (
	"cmp"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func init() {
	handle(ec2Service, describeCapacityReservations, "CapacityReservationIds"+listParams)
}

// blockWindDown is how long before the end of a Capacity Block EC2 starts to terminate its instances.
const blockWindDown = 30 * time.Minute

// Reservation describes an On-Demand Capacity Reservation or a Capacity Block.
type Reservation struct {
	InstanceType string
	// Zone is a zone's name or ID.
	Zone  string
	Count int
	// CapacityBlock makes it a Capacity Block.
	CapacityBlock bool
	// Interruptible is capacity that its owner lends, and may take back.
	Interruptible bool
	// Open lets matching instances use it without naming it.
	Open bool
	// PlacementGroup names the cluster placement group that it is in. The group is made if need be.
	PlacementGroup string
	// PlacementGroupOwner is the account that shares that group with this one. Empty means that it is this account's.
	PlacementGroupOwner string
	// Start is now if zero. End is never if zero.
	Start, End time.Time
}

type reservation struct {
	meta
	spec           Reservation
	zone           zone
	placementGroup *placementGroup
	// override is the state of one that is pending, has failed or was cancelled. Any other follows from its dates.
	override ec2types.CapacityReservationState
	// over says that it has expired, has failed or was cancelled.
	over bool
}

var reservations = newFamily[*reservation](kind{
	name: "capacity-reservation", prefix: "cr", notFound: "InvalidCapacityReservationId.NotFound",
})

// AddReservation gives the account reserved capacity and returns its ID. [Sandbox.Remaining] does not list it.
func (s *Sandbox) AddReservation(spec Reservation) (string, error) {
	defer s.world.enter()()
	r := s.home()
	if _, err := r.instanceTypeNamed(ec2types.InstanceType(spec.InstanceType)); err != nil {
		return "", err
	}
	z, err := r.zone(spec.Zone)
	if err != nil {
		return "", err
	}
	spec.Start = cmp.Or(spec.Start, r.now)
	res := reservations.add(r, &reservation{meta: meta{unlisted: true}, spec: spec, zone: z})
	if name := spec.PlacementGroup; name != "" {
		res.placementGroup = r.reservedPlacementGroup(name, spec.PlacementGroupOwner)
	}
	if spec.CapacityBlock && !spec.End.IsZero() {
		r.after(spec.End.Sub(r.now)-blockWindDown, func() {
			for _, i := range res.users(r) {
				r.terminate(i)
			}
		})
	}
	return res.id, nil
}

// EndReservation makes a reservation expire now. A Capacity Block's instances are terminated.
func (s *Sandbox) EndReservation(id string) error {
	defer s.world.enter()()
	r := s.home()
	res, err := reservations.get(r, id)
	if err != nil {
		return err
	}
	res.spec.End = r.now
	res.finish(r)
	if res.spec.CapacityBlock {
		for _, i := range res.users(r) {
			r.finishTermination(i)
		}
	}
	return nil
}

func (res *reservation) blocks(id string) bool {
	return res.placementGroup != nil && res.placementGroup.id == id && !res.over
}

// finish frees the placement group. The instances of an On-Demand reservation run on, outside it.
func (res *reservation) finish(r *region) {
	res.over, res.unlisted = true, true
	if res.spec.CapacityBlock {
		return
	}
	for _, i := range res.users(r) {
		i.reserved = nil
	}
}

func (res *reservation) open() bool { return res.spec.Open && !res.spec.CapacityBlock }

func (res *reservation) users(r *region) []*instance {
	return instances.where(r, func(i *instance) bool { return i.reserved == res && !i.terminated() })
}

func (res *reservation) state(now time.Time) ec2types.CapacityReservationState {
	switch {
	case res.override != "":
		return res.override
	case now.Before(res.spec.Start):
		return ec2types.CapacityReservationStateScheduled
	case !res.spec.End.IsZero() && !now.Before(res.spec.End):
		return ec2types.CapacityReservationStateExpired
	default:
		return ec2types.CapacityReservationStateActive
	}
}

// fits is an error unless the launch has the attributes of the reservation.
func (res *reservation) fits(p *launchPlan) error {
	var market ec2types.MarketType
	if res.spec.CapacityBlock {
		market = ec2types.MarketTypeCapacityBlock
	} else if res.spec.Interruptible {
		market = "interruptible-capacity-reservation"
	}
	var differs string
	switch {
	case p.market != market:
		differs = "market type"
	case p.instanceType.Type != res.spec.InstanceType:
		differs = "instance type"
	case p.subnet.zone != res.zone:
		differs = "Availability Zone"
	case p.placementGroup != nil && p.placementGroup != res.placementGroup:
		differs = "placement group"
	default:
		return nil
	}
	return fail("InvalidParameterCombination", "The %s does not match that of Capacity Reservation %s.", differs, res.id)
}

func (res *reservation) room(r *region) error {
	moment := r.now
	if res.spec.CapacityBlock && res.state(moment) == ec2types.CapacityReservationStateActive {
		moment = moment.Add(blockWindDown)
	}
	if res.state(moment) != ec2types.CapacityReservationStateActive {
		return fail("InvalidParameterValue", "Capacity Reservation %s is not active.", res.id)
	}
	if len(res.users(r)) >= res.spec.Count {
		return fail("ReservationCapacityExceeded", "The requested reservation does not have sufficient compatible and available capacity for this request.")
	}
	return nil
}

func (r *region) reservationView(res *reservation) ec2types.CapacityReservation {
	v := ec2types.CapacityReservation{
		CapacityReservationId: &res.id, CapacityReservationArn: new(r.arn("ec2", "capacity-reservation/"+res.id)), OwnerId: &r.account,
		InstanceType: &res.spec.InstanceType, AvailabilityZone: &res.zone.name, AvailabilityZoneId: &res.zone.id,
		InstancePlatform: "Linux/UNIX", Tenancy: "default", InstanceMatchCriteria: "targeted", ReservationType: "default",
		State: res.state(r.now), CreateDate: &res.created, StartDate: &res.spec.Start, EndDateType: "unlimited", Tags: res.tags.ec2(),
		TotalInstanceCount: new(int32(0)), AvailableInstanceCount: new(int32(0)), Interruptible: &res.spec.Interruptible,
	}
	if v.State == ec2types.CapacityReservationStateActive {
		*v.TotalInstanceCount, *v.AvailableInstanceCount = int32(res.spec.Count), int32(res.spec.Count-len(res.users(r)))
	}
	if res.open() {
		v.InstanceMatchCriteria = "open"
	}
	if res.spec.CapacityBlock {
		v.ReservationType = ec2types.CapacityReservationTypeCapacityBlock
	}
	if !res.spec.End.IsZero() {
		v.EndDate, v.EndDateType = &res.spec.End, "limited"
	}
	if res.placementGroup != nil {
		v.PlacementGroupArn = r.placementGroupView(res.placementGroup).GroupArn
	}
	return v
}

func describeCapacityReservations(c *request, in *ec2.DescribeCapacityReservationsInput) (*ec2.DescribeCapacityReservationsOutput, error) {
	page, next, err := describe(c, reservations, in.CapacityReservationIds, filters[*reservation]{
		"instance-type":     func(res *reservation) []string { return is(res.spec.InstanceType) },
		"availability-zone": func(res *reservation) []string { return is(res.zone.name) },
		"state":             func(res *reservation) []string { return is(res.state(c.now)) },
		"owner-id":          func(*reservation) []string { return is(c.account) },
	}, c.reservationView)
	return &ec2.DescribeCapacityReservationsOutput{CapacityReservations: page, NextToken: next}, err
}
