package hold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/poll"
	"github.com/efastack/efastack/spec"
)

const (
	// terminationTime is how long surplus nodes get to leave a hold. A GPU instance can take half an hour.
	terminationTime = 45 * time.Minute

	placementGroupInUse = "InvalidPlacementGroup.InUse"
)

// Trim shrinks a hold to count, once its surplus nodes have terminated. Before that, EC2 would choose which nodes
// leave it, and those need not be the ones that Auto Scaling terminates.
func (c *Client) Trim(ctx context.Context, id string, count int) error {
	var r Reservation
	err := awsapi.AfterCreate(ctx, propagation, noReservation, func() (err error) {
		r, err = c.describe(ctx, id)
		return err
	})
	if err != nil || r.ended() || r.Total <= count {
		return err
	}
	c.say("waiting for the surplus nodes to leave hold %s", id)
	if r, err = c.await(ctx, r, terminationTime, func(r Reservation) bool { return r.used <= count }); err != nil {
		return fmt.Errorf("hold %s still bills for %d instances, since %d are in it; run up again once only %d are: %w", id, r.Total, r.used, count, err)
	}
	if err := c.unlessEnded(ctx, id, c.resize(ctx, id, count)); err != nil {
		return err
	}
	c.say("hold %s now bills for %d %s", id, count, r.instanceType)
	return nil
}

// Release cancels a node group's holds, or with no name, all of the stack's. known is as in [Client.List]. The nodes
// run on. A hold with the keep tag stays.
func (c *Client) Release(ctx context.Context, group string, known ...string) error {
	listed, err := c.List(ctx, known...)
	for _, r := range listed {
		switch {
		case group != "" && r.tags[spec.TagNodeGroup] != group && !slices.Contains(known, r.ID):
		case r.Keep:
			c.say("hold %s is tagged %s, and goes on billing", r.ID, spec.TagKeep)
		default:
			err = errors.Join(err, c.cancel(ctx, r))
		}
	}
	return err
}

func (c *Client) cancel(ctx context.Context, r Reservation) error {
	r, err := c.settle(ctx, r)
	if err != nil || r.ended() {
		return err
	}
	err = awsapi.AfterCreate(ctx, propagation, noReservation, func() error {
		_, err := c.ec2.CancelCapacityReservation(ctx, &ec2.CancelCapacityReservationInput{CapacityReservationId: &r.ID})
		return err
	})
	if err := c.unlessEnded(ctx, r.ID, err); err != nil {
		return fmt.Errorf("cancel hold %s: %w", r.ID, err)
	}
	c.say("cancelled hold %s", r.ID)
	return nil
}

// Remove is Release for the whole stack, and then deletes the placement groups. Call it once the nodes have terminated.
func (c *Client) Remove(ctx context.Context) error {
	if err := c.Release(ctx, ""); err != nil {
		return err
	}
	groups, err := c.placementGroups(ctx)
	if err != nil || len(groups) == 0 {
		return err
	}
	listed, err := c.List(ctx)
	for _, g := range groups {
		if !g.keep && !slices.ContainsFunc(listed, func(r Reservation) bool { return r.Keep && r.placementGroup == g.name }) {
			err = errors.Join(err, c.awaitPlacementGroupDeleted(ctx, g.name, false))
		}
	}
	return err
}

type placementGroup struct {
	id, name string
	keep     bool
	tags     map[string]string
}

func (c *Client) placementGroups(ctx context.Context) (own []placementGroup, err error) {
	in := &ec2.DescribePlacementGroupsInput{Filters: []types.Filter{awsapi.Filter("tag:"+spec.TagID, c.owner.StackID)}}
	out, err := c.ec2.DescribePlacementGroups(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("list the placement groups of the stack's holds: %w", err)
	}
	for _, listed := range out.PlacementGroups {
		g := placementGroup{id: aws.ToString(listed.GroupId), name: aws.ToString(listed.GroupName), tags: fromEC2(listed.Tags)}
		if _, g.keep = g.tags[spec.TagKeep]; c.owner.owns(g.name, g.tags) && listed.State != types.PlacementGroupStateDeleted {
			own = append(own, g)
		}
	}
	return own, nil
}

func (c *Client) deletePlacementGroup(ctx context.Context, name string) error {
	if _, err := c.ec2.DeletePlacementGroup(ctx, &ec2.DeletePlacementGroupInput{GroupName: &name}); err != nil {
		return fmt.Errorf("delete placement group %s: %w", name, err)
	}
	return nil
}

// ignoreInUse drops the error of a placement group that cannot be deleted yet, or has been already.
func ignoreInUse(err error) error {
	if awsapi.HasCode(err, placementGroupInUse, noPlacementGroup) {
		return nil
	}
	return err
}

// awaitPlacementGroupDeleted tries while EC2 has yet to see that the group is empty or, if it is new, that it exists.
func (c *Client) awaitPlacementGroupDeleted(ctx context.Context, name string, isNew bool) error {
	deadline := time.Now().Add(propagation)
	return poll.Until(ctx, pauses, func() (bool, error) {
		switch err, late := c.deletePlacementGroup(ctx, name), time.Now().After(deadline); {
		case awsapi.HasCode(err, noPlacementGroup):
			return !isNew || late, nil
		case awsapi.HasCode(err, placementGroupInUse) && !late:
			return false, nil
		default:
			return true, err
		}
	})
}
