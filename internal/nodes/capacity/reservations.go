package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// Reservation is a Capacity Reservation or a Capacity Block.
type Reservation struct {
	ID   string
	Zone Zone
	// Free is how many more instances it has room for.
	Free int
	// Block says that it is a Capacity Block.
	Block bool
	// End is zero if the reservation never expires.
	End time.Time

	instanceType      string
	state             types.CapacityReservationState
	total             int
	interruptible     bool
	start             time.Time
	placementGroupARN arn.ARN
	// fitsNodes says that it is for Linux on shared hardware, which is what a node group launches.
	fitsNodes bool
	// holdOf is the stack whose hold it is, if any.
	holdOf string
}

// holdOf returns the name of the stack that made a reservation for capacityReservation: hold.
func holdOf(r types.CapacityReservation) string {
	tags := map[string]string{}
	for _, tag := range r.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	if !tagkey.MarksHold(tags[tagkey.Hold], aws.ToString(r.CapacityReservationId)) {
		return ""
	}
	return tags[spec.TagStack]
}

func newReservation(r types.CapacityReservation) Reservation {
	group, _ := arn.Parse(aws.ToString(r.PlacementGroupArn)) // no ARN gives no name
	return Reservation{
		ID:    aws.ToString(r.CapacityReservationId),
		Zone:  Zone{ID: aws.ToString(r.AvailabilityZoneId), Name: aws.ToString(r.AvailabilityZone)},
		Free:  awsapi.Int(r.AvailableInstanceCount),
		Block: r.ReservationType == types.CapacityReservationTypeCapacityBlock,
		End:   aws.ToTime(r.EndDate),

		instanceType:      aws.ToString(r.InstanceType),
		state:             r.State,
		total:             awsapi.Int(r.TotalInstanceCount),
		interruptible:     aws.ToBool(r.Interruptible),
		start:             aws.ToTime(r.StartDate),
		placementGroupARN: group,
		holdOf:            holdOf(r),
		fitsNodes: r.InstancePlatform == types.CapacityReservationInstancePlatformLinuxUnix &&
			r.Tenancy != types.CapacityReservationTenancyDedicated,
	}
}

// placementGroup is the name of the group that it was made in, if any.
func (r Reservation) placementGroup() string {
	return strings.TrimPrefix(r.placementGroupARN.Resource, "placement-group/")
}

// Reclaimed returns when EC2 starts to terminate a Capacity Block's instances.
func (r Reservation) Reclaimed() time.Time {
	if strings.HasPrefix(r.instanceType, "p6e-") { // UltraServers
		return r.End.Add(-time.Hour)
	}
	return r.End.Add(-30 * time.Minute)
}

// Reservations returns the one with the given ID, if it exists, or for "auto"
// every one of the type.
func (c *Client) Reservations(ctx context.Context, id, instanceType string) ([]Reservation, error) {
	in := &ec2.DescribeCapacityReservationsInput{CapacityReservationIds: []string{id}}
	if id == spec.AutoReservation {
		in = &ec2.DescribeCapacityReservationsInput{Filters: []types.Filter{awsapi.Filter("instance-type", instanceType)}}
	}
	pages := ec2.NewDescribeCapacityReservationsPaginator(c.ec2, in)
	found, err := awsapi.All(ctx, pages, func(page *ec2.DescribeCapacityReservationsOutput) (rs []Reservation) {
		for _, r := range page.CapacityReservations {
			rs = append(rs, newReservation(r))
		}
		return rs
	})
	if err != nil && !awsapi.HasCode(err, "InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed") {
		return nil, fmt.Errorf("describing capacity reservations: %w", err)
	}
	// The one that lasts longest comes first, so that auto does not settle on one about to end.
	slices.SortFunc(found, func(a, b Reservation) int {
		never := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
		return cmp.Or(cmp.Or(b.End, never).Compare(cmp.Or(a.End, never)), strings.Compare(a.ID, b.ID))
	})
	return found, nil
}

// Refusal is why a reservation cannot serve a request.
type Refusal struct {
	Why, Fix string
	// Full says that the config is right and the reservation merely lacks room.
	Full bool
}

// refuse returns why r cannot serve req, or nil. ours counts this stack's
// instances in r. They count as room, since they will be kept or freed.
func (r Reservation) refuse(req Request, ours int, now time.Time) *Refusal {
	const another = "use another reservation"
	zone, usable := FindZone(req.Zones, cmp.Or(r.Zone.ID, r.Zone.Name))
	switch {
	case r.holdOf != "":
		return &Refusal{Why: "is a hold of stack " + r.holdOf + ", which will resize and cancel it", Fix: "use hold, or another reservation"}
	case r.instanceType != req.InstanceType:
		return &Refusal{Why: "is for " + r.instanceType + ", not " + req.InstanceType, Fix: "change instanceType, or " + another}
	case !r.fitsNodes:
		return &Refusal{Why: "is not for Linux/UNIX with default tenancy", Fix: another}
	case r.interruptible:
		return &Refusal{Why: "is interruptible, which node groups cannot launch into", Fix: another}
	case !usable:
		return &Refusal{Why: "is in " + r.Zone.String() + ", where this cluster has no subnet", Fix: another + ", or add a subnet there"}
	case req.Zone != "" && req.Zone != zone.ID:
		return &Refusal{
			Why: "is in " + zone.String() + ", not in the group's zone " + req.Zone, Fix: "remove zone: a reservation brings its own",
		}
	case req.paused():
		return nil // nothing is launched, so neither time nor room matters
	case r.state == types.CapacityReservationStateScheduled || now.Before(r.start):
		return &Refusal{
			Why: fmt.Sprintf("starts at %s, in %s", FormatTime(r.start), RoundMinutes(r.start.Sub(now))),
			Fix: "run again then, or set paused: true until then",
		}
	case !r.End.IsZero() && !now.Before(r.End):
		return &Refusal{Why: "ended at " + FormatTime(r.End), Fix: another}
	case r.state != types.CapacityReservationStateActive:
		return &Refusal{Why: "is " + string(r.state) + ", not active", Fix: another}
	case r.Block && !now.Before(r.Reclaimed()):
		return &Refusal{
			Why: fmt.Sprintf("ends at %s, in %s, and EC2 terminates its instances from %s",
				FormatTime(r.End), RoundMinutes(r.End.Sub(now)), FormatTime(r.Reclaimed())),
			Fix: "extend it, or " + another,
		}
	case r.Free+ours < req.Count:
		return &Refusal{
			Why: fmt.Sprintf("has room for %d of the %d nodes (it holds %d in all)", max(r.Free+ours, 0), req.Count, r.total),
			Fix: "lower count, or " + another, Full: true,
		}
	}
	return nil
}

// FormatTime writes a time as the messages about reservations do.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// RoundMinutes rounds a duration to minutes, for use in a message.
func RoundMinutes(d time.Duration) spec.Duration { return spec.Duration(d.Round(time.Minute)) }

// Choose returns the first candidate that can serve req. ours counts this
// stack's instances by reservation.
func (c *Client) Choose(req Request, candidates []Reservation, ours map[string]int) (Reservation, *Refusal) {
	if req.Idle && req.Count == 0 { // One with room is better, though none is needed yet.
		one := req
		one.Count = 1
		if r, refused := c.Choose(one, candidates, ours); refused == nil {
			return r, nil
		}
	}
	var reasons []string
	for _, r := range candidates {
		over := r.state == types.CapacityReservationStateExpired || r.state == types.CapacityReservationStateCancelled
		if over && req.Reservation == spec.AutoReservation {
			continue
		}
		refused := r.refuse(req, ours[r.ID], time.Now())
		if refused == nil || req.Reservation != spec.AutoReservation {
			return r, refused
		}
		reasons = append(reasons, r.ID+" "+refused.Why)
	}
	if req.Reservation != spec.AutoReservation {
		return Reservation{}, &Refusal{
			Why: "is not a reservation that this account can use in " + c.region, Fix: "check the ID, the region and the account",
		}
	}
	why := fmt.Sprintf("finds no active reservation with room for %d %s in %s", max(req.Count, 1), req.InstanceType, c.region)
	if len(reasons) > 0 {
		why += " (" + strings.Join(reasons, "; ") + ")"
	}
	return Reservation{}, &Refusal{Why: why, Fix: "reserve some, or remove the key to launch on demand", Full: true}
}
