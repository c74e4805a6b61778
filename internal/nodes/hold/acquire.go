package hold

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// RefusedError says that a hold could not be had, and that all which was made on the way has been undone.
type RefusedError struct{ Cause error }

func (e *RefusedError) Error() string { return e.Cause.Error() }
func (e *RefusedError) Unwrap() error { return e.Cause }

// errFailed is a reservation that EC2 took, and then could not fill.
var errFailed = errors.New("the reservation failed")

func lacksCapacity(err error) bool {
	return errors.Is(err, errFailed) || awsapi.HasCode(err, "InsufficientInstanceCapacity", "InsufficientCapacity")
}

func overQuota(err error) bool {
	return awsapi.HasCode(err, "InstanceLimitExceeded", "VcpuLimitExceeded", "ReservationCapacityExceeded")
}

// answered reports whether EC2 has refused a call, which then made nothing.
func answered(err error) bool {
	status := awsapi.Status(err)
	return lacksCapacity(err) || status >= 400 && status < 500
}

// capacityIsFinal keeps the SDK from retrying a lack of capacity, which EC2 answers with status 500.
type capacityIsFinal struct{ aws.RetryerV2 }

func (r capacityIsFinal) IsErrorRetryable(err error) bool {
	return !lacksCapacity(err) && r.RetryerV2.IsErrorRetryable(err)
}

func withoutCapacityRetries(o *ec2.Options) {
	// The wrapper adds no code. It only makes any retryer a RetryerV2.
	if retryer, ok := retry.AddWithErrorCodes(o.Retryer).(aws.RetryerV2); ok {
		o.Retryer = capacityIsFinal{retryer}
	}
}

// acquisition is one call of Acquire.
type acquisition struct {
	*Client
	req    Request
	listed []Reservation
	// undo has a step for each change so far, oldest first.
	undo []func(context.Context) error
}

// Acquire gives every group its hold, or none: if one cannot be had, it undoes its changes and returns a
// [*RefusedError], around a [*capacity.NoCapacityError] if that is why. Only then does it cancel and shrink what is no
// longer needed. before and previous are the stack's last request and its result, if any.
func (c *Client) Acquire(ctx context.Context, req, before Request, previous Result) (Result, error) {
	listed, err := c.List(ctx, previous.IDs()...)
	if err != nil {
		return nil, err
	}
	a := &acquisition{Client: c, req: req}
	for _, r := range listed {
		if r, err = c.settle(ctx, r); err != nil {
			return nil, err
		}
		if !r.ended() {
			a.listed = append(a.listed, r)
		}
	}
	held := req.Plan(previous, a.listed)
	for _, group := range slices.Sorted(maps.Keys(req.Groups)) {
		if h, planned := held[group]; planned {
			err = a.grow(ctx, group, h)
		} else {
			held[group], err = a.reserve(ctx, group, previous[group])
		}
		if err != nil {
			return nil, a.abandon(ctx, err)
		}
	}
	return held, a.tidy(ctx, held, before)
}

// abandon goes on after Ctrl-C, since what it leaves would bill.
func (a *acquisition) abandon(ctx context.Context, cause error) error {
	if err := a.undoFrom(context.WithoutCancel(ctx), 0); err != nil {
		// The cause loses its type: "no capacity" would tell a caller that nothing is left.
		return fmt.Errorf("%s\nA part of a hold is left, and may bill until the stack is destroyed: %w", cause.Error(), err)
	}
	return &RefusedError{cause}
}

// undoFrom takes back all but the first n changes. The steps that fail stay, for another try.
func (a *acquisition) undoFrom(ctx context.Context, n int) (err error) {
	steps := slices.Clone(a.undo[n:])
	a.undo = a.undo[:n]
	for _, step := range slices.Backward(steps) {
		if failed := step(ctx); failed != nil {
			a.undo, err = slices.Insert(a.undo, n, step), errors.Join(err, failed)
		}
	}
	return err
}

func (a *acquisition) find(id string) (Reservation, bool) {
	i := slices.IndexFunc(a.listed, func(r Reservation) bool { return r.ID == id })
	if i < 0 {
		return Reservation{}, false
	}
	return a.listed[i], true
}

func (a *acquisition) noCapacity(group, reason string) error {
	return &capacity.NoCapacityError{NodeGroup: group, InstanceType: a.req.Groups[group].InstanceType, Reason: reason}
}

func (a *acquisition) explain(group string, err error) error {
	if want := a.req.Groups[group]; overQuota(err) {
		return fmt.Errorf("node group %s: %w", group, spec.Problems{{
			Key: "count", Value: fmt.Sprint(want.Count),
			Message: "is over the account's On-Demand quota for " + want.InstanceType + ", which unused reservations count against too",
			Fix:     "lower it, free some, or ask Service Quotas for more vCPUs",
		}})
	}
	return fmt.Errorf("hold capacity for node group %s: %w", group, err)
}

// grow raises a hold to the group's count, if it is below.
func (a *acquisition) grow(ctx context.Context, group string, held capacity.Held) error {
	want := a.req.Groups[group]
	r, ok := a.find(held.ReservationID)
	if !ok || r.Total >= want.Count {
		return nil
	}
	err := a.resize(context.WithoutCancel(ctx), r.ID, want.Count)
	if err == nil || !answered(err) {
		a.undo = append(a.undo, func(ctx context.Context) error { return a.unlessEnded(ctx, r.ID, a.resize(ctx, r.ID, r.Total)) })
	}
	if lacksCapacity(err) {
		return a.noCapacity(group, fmt.Sprintf("its hold in %s cannot grow from %d to %d. Its nodes are as they were: try again later, or set another zone",
			held.ZoneName, r.Total, want.Count))
	}
	if err == nil {
		_, err = a.await(ctx, r, propagation, func(r Reservation) bool { return r.Total >= want.Count })
	}
	if err != nil {
		return a.explain(group, err)
	}
	a.say("hold %s now has %d %s for node group %s, and bills for them all", r.ID, want.Count, want.InstanceType, group)
	return nil
}

func (c *Client) resize(ctx context.Context, id string, count int) error {
	in := &ec2.ModifyCapacityReservationInput{CapacityReservationId: &id, InstanceCount: new(int32(count))}
	if _, err := c.ec2.ModifyCapacityReservation(ctx, in, withoutCapacityRetries); err != nil {
		return fmt.Errorf("resize hold %s to %d: %w", id, count, err)
	}
	return nil
}

// reserve tries the zones one by one, since to ask two at once could bill for both.
func (a *acquisition) reserve(ctx context.Context, group string, previous capacity.Held) (capacity.Held, error) {
	want := a.req.Groups[group]
	var (
		full        []string
		unsupported error
	)
	for _, zone := range want.zonesFrom(previous) {
		a.say("trying %s for %d %s", zone, want.Count, want.InstanceType)
		before := len(a.undo)
		r, err := a.reserveIn(ctx, group, zone)
		switch {
		case err == nil:
			until := "until the stack is destroyed"
			if !r.end.IsZero() {
				until = "until the stack is destroyed or expires (for now, it ends at " + capacity.FormatTime(r.end) + ")"
			}
			a.say("held %d %s in %s for node group %s: %s bills from now, used or not, %s", want.Count, want.InstanceType, zone, group, r.ID, until)
			return want.heldIn(r), nil
		case lacksCapacity(err):
			full = append(full, zone.String())
		case awsapi.HasCode(err, "Unsupported"):
			unsupported = err
		default:
			return capacity.Held{}, a.explain(group, err)
		}
		if err := a.undoFrom(ctx, before); err != nil {
			return capacity.Held{}, err
		}
	}
	switch {
	case len(full) > 0:
		return capacity.Held{}, a.noCapacity(group, fmt.Sprintf("EC2 cannot reserve %d in %s. This up has made nothing: "+
			"try again later, lower count, or see whether `efastack check` finds a Capacity Block", want.Count, strings.Join(full, ", ")))
	case unsupported != nil:
		return capacity.Held{}, a.explain(group, unsupported)
	}
	return capacity.Held{}, a.noCapacity(group, "no zone is left to try")
}

func (a *acquisition) reserveIn(ctx context.Context, group string, zone capacity.Zone) (r Reservation, err error) {
	if err := ctx.Err(); err != nil {
		return r, err
	}
	want := a.req.Groups[group]
	in := &ec2.CreateCapacityReservationInput{
		ClientToken:  new(rand.Text()), // A retry then makes no second one.
		InstanceType: &want.InstanceType, InstanceCount: new(int32(want.Count)), AvailabilityZoneId: &zone.ID,
		InstancePlatform: types.CapacityReservationInstancePlatformLinuxUnix, InstanceMatchCriteria: types.InstanceMatchCriteriaTargeted,
		TagSpecifications: a.firstTags(types.ResourceTypeCapacityReservation, group, tagkey.NewHold),
	}
	in.EndDateType, in.EndDate = endDate(DuringUp(a.req.TTL.Std()))
	// A create is never cut short: only its answer says what there is to undo.
	creating := context.WithoutCancel(ctx)
	if want.PlacementGroup {
		if in.PlacementGroupArn, err = a.makePlacementGroup(creating, group, zone); err != nil {
			return r, err
		}
	}
	err = awsapi.AfterCreate(creating, propagation, noPlacementGroup, func() error {
		out, err := a.ec2.CreateCapacityReservation(creating, in, withoutCapacityRetries)
		if err == nil {
			r = newReservation(awsapi.OrZero(out.CapacityReservation))
		}
		return err
	})
	if err != nil {
		if !answered(err) {
			a.undo = append(a.undo, a.cancelUnanswered)
		}
		return r, err
	}
	a.undo = append(a.undo, func(ctx context.Context) error { return a.cancel(ctx, r) })
	if r, err = a.settle(ctx, r); err != nil {
		return r, err
	}
	if r.ended() {
		return r, errFailed
	}
	r.zoneID = zone.ID
	return r, awsapi.AfterCreate(ctx, propagation, noReservation, func() error { return a.tag(ctx, r.ID, map[string]string{tagkey.Hold: r.ID}) })
}

// cancelUnanswered looks for the reservation of a create whose answer was lost, for as long as listings may lag.
func (a *acquisition) cancelUnanswered(ctx context.Context) error {
	for deadline := time.Now().Add(propagation); ; time.Sleep(pauses.Max) {
		listed, err := a.List(ctx)
		if err != nil {
			return err
		}
		for _, r := range listed {
			if _, older := a.find(r.ID); !older && r.tags[tagkey.Hold] == tagkey.NewHold {
				return a.cancel(ctx, r)
			}
		}
		if time.Now().After(deadline) {
			return nil
		}
	}
}

// makePlacementGroup returns the ARN of the group's placement group in a zone, which it cannot leave. The stack's ID is
// in the name, so one that exists is this stack's.
func (a *acquisition) makePlacementGroup(ctx context.Context, group string, zone capacity.Zone) (*string, error) {
	version := strings.Join([]string{spec.HoldReservation, a.owner.StackID, a.req.Groups[group].InstanceType, zone.ID}, "/")
	name := spec.GroupResourceName(spec.ClusterName(a.owner.Stack), group, version)
	out, err := a.ec2.CreatePlacementGroup(ctx, &ec2.CreatePlacementGroupInput{
		GroupName: &name, Strategy: types.PlacementStrategyCluster, TagSpecifications: a.firstTags(types.ResourceTypePlacementGroup, group, name),
	})
	exists := awsapi.HasCode(err, "InvalidPlacementGroup.Duplicate")
	if err == nil || exists || !answered(err) {
		a.undo = append(a.undo, func(ctx context.Context) error {
			if exists { // The group's nodes may be in it.
				return ignoreInUse(a.deletePlacementGroup(ctx, name))
			}
			return a.awaitPlacementGroupDeleted(ctx, name, err == nil)
		})
	}
	if err == nil {
		return awsapi.OrZero(out.PlacementGroup).GroupArn, nil
	}
	if !exists {
		return nil, err
	}
	var found *ec2.DescribePlacementGroupsOutput
	unlisted := awsapi.AfterCreate(ctx, propagation, noPlacementGroup, func() (err error) {
		found, err = a.ec2.DescribePlacementGroups(ctx, &ec2.DescribePlacementGroupsInput{GroupNames: []string{name}})
		return err
	})
	if unlisted != nil || len(found.PlacementGroups) == 0 {
		return nil, errors.Join(err, unlisted)
	}
	return found.PlacementGroups[0].GroupArn, nil
}

// tidy follows once every hold is had. Nodes in a hold that it cancels run on until they are replaced.
func (a *acquisition) tidy(ctx context.Context, held Result, before Request) error {
	for _, r := range unused(held, a.listed) {
		if err := a.cancel(ctx, r); err != nil {
			return err
		}
	}
	for group, h := range held {
		r, older := a.find(h.ReservationID)
		if !older {
			continue
		}
		// Trim does the rest, once the surplus nodes have gone.
		if count := max(a.req.Groups[group].Count, r.used); count < r.Total {
			if err := a.resize(ctx, r.ID, count); err != nil {
				return err
			}
		}
		if err := a.retag(ctx, r.ID, r.tags, before.tags(group, r.ID), a.req.tags(group, r.ID)); err != nil {
			return err
		}
	}
	return a.tidyPlacementGroups(ctx, held, before)
}

func (a *acquisition) tidyPlacementGroups(ctx context.Context, held Result, before Request) error {
	groups, err := a.placementGroups(ctx)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if group := g.tags[spec.TagNodeGroup]; held[group].PlacementGroup == g.name {
			err = a.retag(ctx, g.id, g.tags, before.tags(group, g.name), a.req.tags(group, g.name))
		} else if !g.keep {
			// One that still has nodes costs nothing, and goes at a later change or with the stack.
			err = ignoreInUse(a.deletePlacementGroup(ctx, g.name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
