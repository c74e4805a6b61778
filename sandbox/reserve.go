package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// The calls that make, change and cancel an On-Demand Capacity Reservation.

func init() {
	handle(ec2Service, createCapacityReservation, `AvailabilityZone AvailabilityZoneId EndDate EndDateType InstanceCount
		InstanceMatchCriteria InstancePlatform InstanceType PlacementGroupArn TagSpecifications`)
	handle(ec2Service, modifyCapacityReservation, "CapacityReservationId EndDate EndDateType InstanceCount")
	handle(ec2Service, cancelCapacityReservation, "CapacityReservationId")
}

const maxReserved = 1000

// PendReservations keeps each reservation that is created from now on pending for d. In a zone with no capacity it
// then fails, where the call itself would have.
func (s *Sandbox) PendReservations(d time.Duration) {
	defer s.world.enter()()
	s.home().reservationsPend = d
}

func (r *region) lacksCapacity(z zone) bool {
	return slices.Contains(r.opts.NoCapacity, z.name) || slices.Contains(r.opts.NoCapacity, z.id)
}

func errCannotReserve() error {
	return failWith(http.StatusInternalServerError, "InsufficientInstanceCapacity", "Insufficient capacity.")
}

func (c *request) checkReservedCount(count int32) error {
	if count < 1 || count > maxReserved {
		return c.invalid("%d is an invalid value for InstanceCount. InstanceCount must be between 1 and %d.", count, maxReserved)
	}
	return nil
}

func (c *request) checkEndDate(kind ec2types.EndDateType, end *time.Time) error {
	if (kind == ec2types.EndDateTypeLimited) != (end != nil) {
		return fail("InvalidParameterCombination", "An EndDate must be given if, and only if, the EndDateType is limited.")
	}
	if end != nil && !end.After(c.now) {
		return c.invalid("The EndDate must be in the future.")
	}
	return nil
}

func (res *reservation) endAt(r *region, end time.Time) {
	if res.spec.End = end; end.IsZero() {
		return
	}
	r.after(end.Sub(r.now), func() {
		if res.spec.End.Equal(end) {
			res.finish(r)
		}
	})
}

// placementGroupToReserveIn finds a cluster placement group that has nothing in another zone.
func (c *request) placementGroupToReserveIn(arn string, t *instanceType, z zone) (*placementGroup, error) {
	g, ok := placementGroups.first(c.region, func(g *placementGroup) bool { return *c.placementGroupView(g).GroupArn == arn })
	if !ok || c.tooNew(g) {
		return nil, placementGroups.errNotFound(arn)
	}
	if g.strategy != ec2types.PlacementStrategyCluster || !t.ClusterPlacement {
		return nil, fail("InvalidParameterCombination", "A reservation needs a cluster placement group, and a type that supports one.")
	}
	_, hasInstance := instances.first(c.region, func(i *instance) bool { return i.blocks(g.id) && i.subnet.zone != z })
	_, hasReservation := reservations.first(c.region, func(res *reservation) bool { return res.blocks(g.id) && res.zone != z })
	if hasInstance || hasReservation {
		return nil, c.invalid("The placement group '%s' is in another Availability Zone.", g.name)
	}
	return g, nil
}

func createCapacityReservation(c *request, in *ec2.CreateCapacityReservationInput) (*ec2.CreateCapacityReservationOutput, error) {
	t, err := c.instanceTypeNamed(ec2types.InstanceType(val(in.InstanceType)))
	if err != nil {
		return nil, err
	}
	z, err := c.zone(cmp.Or(val(in.AvailabilityZoneId), val(in.AvailabilityZone)))
	if err := cmp.Or(err, c.checkReservedCount(val(in.InstanceCount)), c.checkEndDate(in.EndDateType, in.EndDate)); err != nil {
		return nil, err
	}
	if in.InstancePlatform != ec2types.CapacityReservationInstancePlatformLinuxUnix {
		return nil, c.invalid("The sandbox models no platform but Linux/UNIX.")
	}
	if !t.offeredIn(z) || !slices.Contains(t.Usage, ec2types.UsageClassTypeOnDemand) {
		return nil, fail("Unsupported", "The instance type %s is not sold on demand in %s.", t.Type, z.name)
	}
	res := &reservation{zone: z, spec: Reservation{
		InstanceType: t.Type, Count: int(*in.InstanceCount), Start: c.now, Open: in.InstanceMatchCriteria != ec2types.InstanceMatchCriteriaTargeted,
	}}
	if in.PlacementGroupArn != nil {
		if res.placementGroup, err = c.placementGroupToReserveIn(*in.PlacementGroupArn, t, z); err != nil {
			return nil, err
		}
	}
	if res.meta, err = c.newMeta(reservations.kind); err != nil {
		return nil, err
	}
	r := c.region
	if r.reservationsPend > 0 {
		res.override = ec2types.CapacityReservationStatePending
		r.after(r.reservationsPend, func() {
			if res.override = ""; r.lacksCapacity(z) {
				res.override = ec2types.CapacityReservationStateFailed
				res.finish(r)
			}
		})
	} else if r.lacksCapacity(z) {
		return nil, errCannotReserve()
	}
	reservations.add(r, res).endAt(r, val(in.EndDate))
	return &ec2.CreateCapacityReservationOutput{CapacityReservation: new(c.reservationView(res))}, nil
}

// activeReservation finds one that can be changed or cancelled.
func (c *request) activeReservation(id *string) (*reservation, error) {
	res, err := reservations.get(c.region, val(id))
	switch {
	case err != nil:
		return nil, err
	case res.spec.CapacityBlock:
		return nil, fail("UnsupportedOperation", "A Capacity Block cannot be modified or cancelled.")
	case res.state(c.now) != ec2types.CapacityReservationStateActive:
		return nil, c.invalid("Capacity Reservation %s is %s.", res.id, res.state(c.now)) // AWS documents no code for this.
	}
	return res, nil
}

func modifyCapacityReservation(c *request, in *ec2.ModifyCapacityReservationInput) (*ec2.ModifyCapacityReservationOutput, error) {
	res, err := c.activeReservation(in.CapacityReservationId)
	if err != nil {
		return nil, err
	}
	count := *cmp.Or(in.InstanceCount, new(int32(res.spec.Count)))
	if err := cmp.Or(c.checkReservedCount(count), c.checkEndDate(in.EndDateType, in.EndDate)); err != nil {
		return nil, err
	}
	// AWS does not say what a count below the instances in use does. A refusal is the worse case.
	if used := len(res.users(c.region)); int(count) < used {
		return nil, c.invalid("Capacity Reservation %s has %d instances.", res.id, used)
	}
	if int(count) > res.spec.Count && c.lacksCapacity(res.zone) {
		return nil, errCannotReserve()
	}
	if res.spec.Count = int(count); in.EndDateType != "" {
		res.endAt(c.region, val(in.EndDate))
	}
	return &ec2.ModifyCapacityReservationOutput{Return: new(true)}, nil
}

func cancelCapacityReservation(c *request, in *ec2.CancelCapacityReservationInput) (*ec2.CancelCapacityReservationOutput, error) {
	res, err := c.activeReservation(in.CapacityReservationId)
	if err != nil {
		return nil, err
	}
	res.override = ec2types.CapacityReservationStateCancelled
	res.finish(c.region)
	return &ec2.CancelCapacityReservationOutput{Return: new(true)}, nil
}
