// Package hold makes, resizes and cancels the On-Demand Capacity Reservations of capacityReservation: hold, with
// their placement groups. It finds them by their tags, so it can take over from a run that was killed.
package hold

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/poll"
	"github.com/efastack/efastack/spec"
)

const (
	// propagation is how long EC2 gets to show a change to every call.
	propagation = time.Minute
	// pendingTime is how long a reservation may be pending.
	pendingTime = 10 * time.Minute
	// upTime is added to the ttl while an up runs, since the ttl starts again at its end.
	upTime = time.Hour
	// soonestEnd keeps an end date in the future by EC2's clock too.
	soonestEnd = 5 * time.Minute

	noReservation    = "InvalidCapacityReservationId.NotFound"
	noPlacementGroup = "InvalidPlacementGroup.Unknown"
)

var pauses = poll.Pauses{First: 500 * time.Millisecond, Max: 5 * time.Second}

// Owner is one life of a stack.
type Owner struct {
	Stack   string `json:"stack"`
	StackID string `json:"stackId"`
}

// Client works on one stack's holds, and on no other reservation.
type Client struct {
	owner Owner
	ec2   *ec2.Client
	say   func(format string, args ...any)
}

// New returns a client. say shows the user a line.
func New(cfg aws.Config, owner Owner, say func(string)) *Client {
	return &Client{
		owner: owner, ec2: awsapi.Client(cfg, ec2.NewFromConfig),
		say: func(format string, args ...any) { say(fmt.Sprintf(format, args...)) },
	}
}

// Reservation is a hold as EC2 describes it.
type Reservation struct {
	ID    string `json:"id"`
	Total int    `json:"total"`
	// Keep says that a person has tagged it to be left alone.
	Keep bool `json:"keep,omitempty"`

	instanceType, zoneID, placementGroup string
	used                                 int
	state                                types.CapacityReservationState
	end                                  time.Time
	tags                                 map[string]string
}

func newReservation(r types.CapacityReservation) Reservation {
	_, group, _ := strings.Cut(aws.ToString(r.PlacementGroupArn), ":placement-group/")
	tags, total := fromEC2(r.Tags), awsapi.Int(r.TotalInstanceCount)
	_, keep := tags[spec.TagKeep]
	return Reservation{
		ID: aws.ToString(r.CapacityReservationId), Total: total, Keep: keep,
		instanceType: aws.ToString(r.InstanceType), zoneID: aws.ToString(r.AvailabilityZoneId), placementGroup: group,
		used: total - awsapi.Int(r.AvailableInstanceCount), state: r.State, end: aws.ToTime(r.EndDate), tags: tags,
	}
}

func (r Reservation) ended() bool { return awsapi.ReservationEnded(r.state) }

// owns reports whether the tags make the resource with this ID or name part of one of the owner's holds.
func (o Owner) owns(id string, tags map[string]string) bool {
	return o.StackID != "" && tags[spec.TagStack] == o.Stack && tags[spec.TagID] == o.StackID && tagkey.MarksHold(tags[tagkey.Hold], id)
}

// List returns the holds that have not ended. known are IDs from the stack's state. They count even if the listing
// lags, or someone has removed their tags.
func (c *Client) List(ctx context.Context, known ...string) ([]Reservation, error) {
	// EC2 documents no tag filter for this call.
	pages := ec2.NewDescribeCapacityReservationsPaginator(c.ec2, &ec2.DescribeCapacityReservationsInput{})
	found, err := awsapi.All(ctx, pages, func(page *ec2.DescribeCapacityReservationsOutput) (own []Reservation) {
		for _, listed := range page.CapacityReservations {
			if r := newReservation(listed); c.owner.owns(r.ID, r.tags) || slices.Contains(known, r.ID) {
				own = append(own, r)
			}
		}
		return own
	})
	if err != nil {
		return nil, fmt.Errorf("list the stack's holds: %w", err)
	}
	for _, id := range known {
		if id == "" || slices.ContainsFunc(found, func(r Reservation) bool { return r.ID == id }) {
			continue
		}
		if r, err := c.describe(ctx, id); err == nil {
			found = append(found, r)
		} else if !awsapi.HasCode(err, noReservation) {
			return nil, err
		}
	}
	slices.SortFunc(found, func(a, b Reservation) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(found, Reservation.ended), nil
}

func (c *Client) describe(ctx context.Context, id string) (Reservation, error) {
	out, err := c.ec2.DescribeCapacityReservations(ctx, &ec2.DescribeCapacityReservationsInput{CapacityReservationIds: []string{id}})
	if err != nil {
		return Reservation{}, fmt.Errorf("describe hold %s: %w", id, err)
	}
	if len(out.CapacityReservations) == 0 {
		return Reservation{}, fmt.Errorf("describe hold %s: EC2 lists nothing", id)
	}
	return newReservation(out.CapacityReservations[0]), nil
}

// await describes r again until it is as wanted, or has ended. With an error, it returns what it saw last.
func (c *Client) await(ctx context.Context, r Reservation, limit time.Duration, wanted func(Reservation) bool) (Reservation, error) {
	if wanted(r) {
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := poll.Until(ctx, pauses, func() (bool, error) {
		now, err := c.describe(ctx, r.ID)
		if awsapi.HasCode(err, noReservation) {
			return false, nil // It is too new.
		}
		if err == nil {
			r = now
		}
		return r.ended() || wanted(r), err
	})
	return r, err
}

// settle waits while r is pending, when EC2 takes no change to it.
func (c *Client) settle(ctx context.Context, r Reservation) (Reservation, error) {
	r, err := c.await(ctx, r, pendingTime, func(r Reservation) bool { return r.state != types.CapacityReservationStatePending })
	if err != nil {
		err = fmt.Errorf("hold %s is pending: %w", r.ID, err)
	}
	return r, err
}

// unlessEnded drops the error of a call on a reservation that has ended. EC2 documents no code for that.
func (c *Client) unlessEnded(ctx context.Context, id string, err error) error {
	if err == nil {
		return nil
	}
	if now, unknown := c.describe(ctx, id); unknown == nil && now.ended() {
		return nil
	}
	return err
}

func endDate(after time.Duration) (types.EndDateType, *time.Time) {
	if after == 0 {
		return types.EndDateTypeUnlimited, nil
	}
	return types.EndDateTypeLimited, new(time.Now().Add(max(after, soonestEnd)).Truncate(time.Second))
}

// DuringUp is how long a hold must last from the start of an up. Without a ttl it is 0, for no end.
func DuringUp(ttl time.Duration) time.Duration {
	if ttl == 0 {
		return 0
	}
	return ttl + upTime
}

// EndAfter makes the holds end that long from now, or never if it is 0.
func (c *Client) EndAfter(ctx context.Context, holds []Reservation, after time.Duration) error {
	for _, r := range holds {
		if r.state != types.CapacityReservationStateActive || after == 0 && r.end.IsZero() {
			continue
		}
		in := &ec2.ModifyCapacityReservationInput{CapacityReservationId: &r.ID}
		in.EndDateType, in.EndDate = endDate(after)
		_, err := c.ec2.ModifyCapacityReservation(ctx, in)
		if err := c.unlessEnded(ctx, r.ID, err); err != nil {
			return fmt.Errorf("move the end date of hold %s: %w", r.ID, err)
		}
	}
	return nil
}

func fromEC2(list []types.Tag) map[string]string {
	tags := map[string]string{}
	for _, tag := range list {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}
