package cleanup

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/tagkey"
)

// reservation is a Capacity Reservation that has not ended. A stack's own is a hold.
const reservation Kind = "capacity-reservation"

type capacityReservation struct {
	resource
	placementGroupARN string
	pending           bool
}

func reservationRow() *kindRow {
	return &kindRow{
		// It goes with the nodes, since it bills in full once they have gone.
		kind: reservation, place: inRegion, stage: stageNodes, inGuest: true, arn: "ec2:capacity-reservation/.*",
		listTagged: (*Cleaner).listReservations,
		decideTagged: func(e *stackEvaluation, r listed) decision {
			switch {
			case !r.base().isOfHold():
				return reportOnly(r.base()) // a user's program created it, or the tags are a copy
			case r.(*capacityReservation).pending:
				return decision{act: wait, reason: "EC2 cannot cancel it while it is pending"}
			}
			return e.removal()
		},
		remove:  (*Cleaner).cancelReservation,
		actions: actions{listTagged: []string{"ec2:DescribeCapacityReservations"}, removeTagged: []string{"ec2:CancelCapacityReservation"}},
		fix:     command("ec2 cancel-capacity-reservation --capacity-reservation-id %s"),
	}
}

// cancelReservation looks again if EC2 refuses, since no error code is documented for one that has just ended.
func (c *Cleaner) cancelReservation(ctx context.Context, r *resource) error {
	err := done(c.ec2.CancelCapacityReservation(ctx, &ec2.CancelCapacityReservationInput{CapacityReservationId: &r.id}))
	if classify(err) != refused {
		return err
	}
	out, unknown := c.ec2.DescribeCapacityReservations(ctx, &ec2.DescribeCapacityReservationsInput{CapacityReservationIds: []string{r.id}})
	if unknown == nil && len(out.CapacityReservations) == 1 && awsapi.ReservationEnded(out.CapacityReservations[0].State) {
		return &reclassified{err, notFound}
	}
	return err
}

// listReservations reads them all, since EC2 documents no tag filter for this call. For a stack without holds a denied
// listing counts as empty, so that a policy without the action does not make it indestructible.
func (c *Cleaner) listReservations(ctx context.Context, sel selector) (collection, error) {
	pages := ec2.NewDescribeCapacityReservationsPaginator(c.ec2, &ec2.DescribeCapacityReservationsInput{})
	found, err := collect(ctx, pages, func(page *ec2.DescribeCapacityReservationsOutput, add func(*capacityReservation)) {
		for _, listed := range page.CapacityReservations {
			r := markedResource(reservation, listed.CapacityReservationId, listed.Tags)
			if r.created = aws.ToTime(listed.CreateDate); sel.matches(r) && !awsapi.ReservationEnded(listed.State) {
				add(&capacityReservation{*r, aws.ToString(listed.PlacementGroupArn), listed.State == ec2types.CapacityReservationStatePending})
			}
		}
	})
	if classify(err) == denied && !sel.holds {
		err = nil
	}
	return list[*capacityReservation](found), err
}

// markedResource is for the kinds that a hold is made of. They are made before anything else, and so may be all
// that there is to find their stack by.
func markedResource(kind Kind, id *string, tagList []ec2types.Tag) *resource {
	r, t := ec2Resource(kind, id, nil, tagList), ec2Tags(tagList)
	if tagkey.MarksHold(t[tagkey.Hold], r.id) && r.stackID != "" {
		r.anchor = &anchorDetails{tags: t}
	}
	return r
}

// isOfHold reports whether this is a hold's reservation or placement group.
func (r *resource) isOfHold() bool {
	return r.anchor != nil && (r.kind == reservation || r.kind == PlacementGroup)
}

// reservationsIn returns the listed reservations that keep a placement group from being deleted.
func (e *stackEvaluation) reservationsIn(placementGroup string) (found []*resource) {
	for _, r := range of[*capacityReservation](e.tagged, reservation) {
		if strings.HasSuffix(r.placementGroupARN, ":placement-group/"+placementGroup) {
			found = append(found, &r.resource)
		}
	}
	return found
}
