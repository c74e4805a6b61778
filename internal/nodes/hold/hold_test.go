package hold_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/internal/fleet/fleettest"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/capacity/capacitytest"
	"github.com/efastack/efastack/internal/nodes/hold"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

const ttl = 3 * time.Hour

var (
	owner = hold.Owner{Stack: "dev", StackID: "first"}
	zones = []capacity.Zone{{ID: "usw2-az1", Name: "one"}, {ID: "usw2-az2", Name: "two"}}
)

// account remembers a stack's last request and result, as its state would.
type account struct {
	*capacitytest.Account
	t      *testing.T
	client *hold.Client
	req    hold.Request
	held   hold.Result
}

func inAccount(t *testing.T, opts sandbox.Options, test func(*testing.T, *account)) {
	synctest.Test(t, func(t *testing.T) {
		a := &account{Account: capacitytest.New(t, opts), t: t}
		a.client = hold.New(a.AWSConfig(), owner, func(string) {})
		test(t, a)
	})
}

// request has a group for each count, named g0, g1 and so on.
func request(o hold.Owner, counts ...int) hold.Request {
	req := hold.Request{Groups: map[string]hold.Want{}, TTL: spec.Duration(ttl), Tags: map[string]string{
		spec.TagStack: o.Stack, spec.TagID: o.StackID, tagkey.TTL: spec.Duration(ttl).String(), tagkey.HasHolds: "true",
	}}
	for i, count := range counts {
		req.Groups[fmt.Sprint("g", i)] = hold.Want{InstanceType: "c5n.9xlarge", Count: count, Zones: zones, PlacementGroup: true}
	}
	return req
}

func (a *account) acquire(req hold.Request) error {
	held, err := a.client.Acquire(a.t.Context(), req, a.req, a.held)
	if err == nil {
		a.req, a.held = req, held
	}
	return err
}

func (a *account) up(counts ...int) {
	a.t.Helper()
	require.NoError(a.t, a.acquire(request(owner, counts...)))
}

func (a *account) active() []types.CapacityReservation {
	a.t.Helper()
	out, err := a.EC2.DescribeCapacityReservations(a.t.Context(), &ec2.DescribeCapacityReservationsInput{
		Filters: []types.Filter{{Name: new("state"), Values: []string{"active", "pending"}}},
	})
	require.NoError(a.t, err)
	return out.CapacityReservations
}

func (a *account) totals() (counts []int) {
	for _, r := range a.active() {
		counts = append(counts, int(*r.TotalInstanceCount))
	}
	return counts
}

func (a *account) settled() bool {
	listed, err := a.client.List(a.t.Context())
	require.NoError(a.t, err)
	return a.req.Settled(a.held, listed)
}

// failAt answers the nth call of an action from now on with err, after serving it if served is set.
func (a *account) failAt(action string, n int, served bool, err *sandbox.Error) {
	a.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
		if call.Action != action {
			return serve()
		}
		if n--; n != 0 {
			return serve()
		}
		if served {
			_ = serve()
		}
		return err
	})
}

func (a *account) count(action string) int {
	return len(slices.DeleteFunc(a.Calls(), func(call sandbox.Call) bool { return call.Action != action }))
}

// reap does with the account what a reap does, with no state to go by. It returns how many stacks it destroyed.
func (a *account) reap() (destroyed int) {
	a.t.Helper()
	cleaner := cleanup.New(a.AWSConfig(), cleanup.Options{})
	stacks, err := cleaner.FindStacks(a.t.Context(), "")
	require.NoError(a.t, err)
	for _, found := range stacks {
		if (fleet.Policy{}).Evaluate(a.t.Context(), &fleet.Stack{Status: fleet.Lost, Found: found}, time.Now()).Outcome != fleet.WouldDestroy {
			continue
		}
		require.NoError(a.t, cleaner.Remove(a.t.Context(), found.Stack))
		_, err := cleaner.Verify(a.t.Context(), found.Stack)
		require.NoError(a.t, err)
		destroyed++
	}
	return destroyed
}

var noCapacity = &sandbox.Error{Status: 500, Code: "InsufficientInstanceCapacity", Message: "Insufficient capacity."}

func requireNoCapacity(t *testing.T, err error) {
	t.Helper()
	require.ErrorAs(t, err, new(*capacity.NoCapacityError))
	require.ErrorAs(t, err, new(*hold.RefusedError))
}

func TestAHoldIsTargetedAndInThePlacementGroupOfTheFirstZoneWithRoom(t *testing.T) {
	inAccount(t, sandbox.Options{NoCapacity: []string{"usw2-az1"}}, func(t *testing.T, a *account) {
		a.up(2)

		require.Len(t, a.Remaining(), 2, "the first zone's placement group has gone")
		r, held := a.active()[0], a.held["g0"]
		assert.Equal(t, capacity.Held{ZoneID: "usw2-az2", ZoneName: "two", ReservationID: *r.CapacityReservationId, PlacementGroup: held.PlacementGroup}, held)
		assert.Contains(t, *r.PlacementGroupArn, "/"+held.PlacementGroup)
		assert.Equal(t, types.InstanceMatchCriteriaTargeted, r.InstanceMatchCriteria)
		assert.WithinDuration(t, time.Now().Add(ttl+time.Hour), *r.EndDate, time.Second)
		assert.True(t, a.settled())
	})
}

func TestNoCapacityIsKnownAtOnceAndLeavesNothing(t *testing.T) {
	inAccount(t, sandbox.Options{NoCapacity: []string{"usw2-az1", "usw2-az2"}}, func(t *testing.T, a *account) {
		began := time.Now()
		requireNoCapacity(t, a.acquire(request(owner, 2)))
		assert.Zero(t, time.Since(began), "nothing was retried")
		assert.Equal(t, len(zones), a.count("CreateCapacityReservation"))
		assert.Empty(t, a.Remaining())
	})
}

func TestAReservationThatIsPendingAndThenFailsIsNoCapacity(t *testing.T) {
	inAccount(t, sandbox.Options{NoCapacity: []string{"usw2-az1", "usw2-az2"}, Propagation: 5 * time.Second}, func(t *testing.T, a *account) {
		a.PendReservations(20 * time.Second)
		requireNoCapacity(t, a.acquire(request(owner, 2)))
		assert.Empty(t, a.Remaining())

		a.Configure(func(o *sandbox.Options) { o.NoCapacity = o.NoCapacity[:1] })
		a.up(2)
		assert.Equal(t, []int{2}, a.totals())
	})
}

func TestOneGroupWithoutCapacityUndoesTheOthersChanges(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(1)
		before := a.Remaining()
		a.failAt("CreateCapacityReservation", 2, false, noCapacity)
		req := request(owner, 3, 1, 1)
		req.Groups["g2"] = hold.Want{InstanceType: "c5n.9xlarge", Count: 1, Zones: zones[:1]}

		requireNoCapacity(t, a.acquire(req))

		assert.ElementsMatch(t, before, a.Remaining())
		assert.Equal(t, []int{1}, a.totals())
	})
}

func TestAQuotaIsNotALackOfCapacity(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.failAt("CreateCapacityReservation", 1, false, &sandbox.Error{Code: "InstanceLimitExceeded"})
		err := a.acquire(request(owner, 2))
		assert.Equal(t, []string{"count"}, capacitytest.KeysOf(t, err))
		assert.NotErrorAs(t, err, new(*capacity.NoCapacityError))
		assert.Equal(t, 1, a.count("CreateCapacityReservation"), "no other zone would help")
		assert.Empty(t, a.Remaining())
	})
}

func TestALostAnswerMakesNoSecondReservation(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.failAt("CreatePlacementGroup", 1, true, &sandbox.Error{Status: 503, Code: "Unavailable"})
		a.failAt("CreateCapacityReservation", 1, true, &sandbox.Error{Status: 503, Code: "Unavailable"})
		a.up(2)
		assert.Equal(t, []int{2}, a.totals())
	})
}

func TestACreateThatIsNeverAnsweredIsUndoneOnceItIsListed(t *testing.T) {
	inAccount(t, sandbox.Options{SlowListings: 30 * time.Second}, func(t *testing.T, a *account) {
		a.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
			if err := serve(); call.Action != "CreateCapacityReservation" {
				return err
			}
			return errors.New("lost")
		})
		require.ErrorAs(t, a.acquire(request(owner, 2)), new(*hold.RefusedError))
		assert.Empty(t, a.Remaining())
	})
}

func TestWhatCannotBeUndoneIsNotReportedAsNoCapacity(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.Deny("CancelCapacityReservation")
		a.failAt("CreateCapacityReservation", 2, false, noCapacity)
		a.failAt("CreateCapacityReservation", 2, false, noCapacity)
		err := a.acquire(request(owner, 1, 1))
		require.ErrorContains(t, err, "may bill")
		assert.NotErrorAs(t, err, new(*capacity.NoCapacityError))
		assert.NotErrorAs(t, err, new(*hold.RefusedError))
	})
}

func TestCtrlCDuringACreateLeavesNothing(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		a.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
			if call.Action == "CreateCapacityReservation" {
				stop()
			}
			return serve()
		})
		_, err := a.client.Acquire(ctx, request(owner, 1, 1), hold.Request{}, nil)
		require.ErrorIs(t, err, context.Canceled)
		assert.Empty(t, a.Remaining())
	})
}

func TestAHoldFollowsCount(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(2)
		first := a.held["g0"]
		for _, count := range []int{5, 3} {
			a.up(count)
			assert.Equal(t, []int{count}, a.totals())
			assert.Equal(t, first, a.held["g0"])
		}

		a.Configure(func(o *sandbox.Options) { o.NoCapacity = []string{"usw2-az1"} })
		requireNoCapacity(t, a.acquire(request(owner, 4)))
		assert.Equal(t, []int{3}, a.totals(), "it does not move to grow")

		a.up(0)
		assert.Equal(t, capacity.Held{ZoneID: first.ZoneID, ZoneName: first.ZoneName}, a.held["g0"])
		assert.Empty(t, a.Remaining())
		assert.True(t, a.settled())

		a.up(1)
		assert.Equal(t, "usw2-az2", a.held["g0"].ZoneID)
		a.up()
		assert.Empty(t, a.Remaining())
	})
}

func TestAHoldShrinksOnlyOnceItsSurplusNodesHaveTerminated(t *testing.T) {
	inAccount(t, sandbox.Options{Delays: sandbox.Delays{Terminate: 5 * time.Minute}}, func(t *testing.T, a *account) {
		a.up(3)
		id := a.held["g0"].ReservationID
		// Launch refuses a hold by its ID, as any other stack's config would.
		_, err := a.EC2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{id}})
		require.NoError(t, err)
		a.Launch("dev", a.VPC("dev", "usw2-az1").Subnets[0], spec.NodeGroup{InstanceType: "c5n.9xlarge", Count: 3, CapacityReservation: id})

		a.up(1)
		assert.Equal(t, []int{3}, a.totals())
		assert.Equal(t, id, a.held["g0"].ReservationID, "the state knows a hold that has lost its tags")
		_, err = autoscaling.NewFromConfig(a.AWSConfig()).UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: new("group-1"), MinSize: new(int32(1)), MaxSize: new(int32(1)), DesiredCapacity: new(int32(1)),
		})
		require.NoError(t, err)
		require.NoError(t, a.client.Trim(t.Context(), id, 1))
		assert.Equal(t, []int{1}, a.totals())
		assert.True(t, a.settled())
	})
}

func TestANewTypeIsHeldBeforeTheOldOneIsLetGo(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(2)
		before, req := a.Remaining(), request(owner)
		req.Groups["g0"] = hold.Want{InstanceType: "c5n.18xlarge", Count: 2, Zones: zones, PlacementGroup: true}

		a.Configure(func(o *sandbox.Options) { o.NoCapacity = []string{"usw2-az1", "usw2-az2"} })
		requireNoCapacity(t, a.acquire(req))
		assert.ElementsMatch(t, before, a.Remaining())

		a.Configure(func(o *sandbox.Options) { o.NoCapacity = nil })
		require.NoError(t, a.acquire(req))
		require.Len(t, a.Remaining(), 2)
		assert.Equal(t, "c5n.18xlarge", *a.active()[0].InstanceType)
	})
}

func TestTheEndDateMovesAndAHoldThatHasEndedIsMadeAgain(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(2)
		first := a.held["g0"]
		endAfter := func(d time.Duration) {
			listed, err := a.client.List(t.Context())
			require.NoError(t, err)
			require.NoError(t, a.client.EndAfter(t.Context(), listed, d))
		}
		endAfter(0)
		time.Sleep(10 * ttl)
		endAfter(ttl)
		time.Sleep(ttl - time.Minute)
		require.True(t, a.settled())
		time.Sleep(time.Minute)
		require.False(t, a.settled())
		assert.Empty(t, a.req.Plan(a.held, nil), "a preview cannot know the new one")

		a.up(2)
		assert.NotEqual(t, first.ReservationID, a.held["g0"].ReservationID)
		assert.Equal(t, first.PlacementGroup, a.held["g0"].PlacementGroup)
		assert.True(t, a.settled())
	})
}

func TestTagsFollowTheConfigAndAStackExpiresByItsRoleOnceItHasOne(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(1)
		req := request(owner, 1)
		delete(req.Tags, tagkey.TTL)
		req.Tags["team"] = "ml"
		require.NoError(t, a.acquire(req))
		assert.Contains(t, a.active()[0].Tags, types.Tag{Key: new("team"), Value: new("ml")})
		time.Sleep(ttl)
		assert.Zero(t, a.reap(), "it no longer has a ttl")

		fleettest.Role(t, a.Sandbox, owner.Stack, map[string]string{spec.TagID: owner.StackID, tagkey.TTL: "1h"})
		time.Sleep(ttl)
		assert.Equal(t, 1, a.reap())
		assert.Empty(t, a.Remaining())
	})
}

// lookalike reserves with tags that are not a hold's own.
func (a *account) lookalike(tags []types.Tag) string {
	out, err := a.EC2.CreateCapacityReservation(a.t.Context(), &ec2.CreateCapacityReservationInput{
		InstanceType: new("c5n.9xlarge"), InstanceCount: new(int32(9)), InstancePlatform: "Linux/UNIX", AvailabilityZoneId: new("usw2-az1"),
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeCapacityReservation, Tags: tags}},
	})
	require.NoError(a.t, err)
	return *out.CapacityReservation.CapacityReservationId
}

func TestNoOtherReservationIsCancelled(t *testing.T) {
	for name, remove := range map[string]func(*account) error{
		"by a destroy": func(a *account) error { return a.client.Remove(a.t.Context()) },
		"by an up":     func(a *account) error { return a.acquire(request(owner)) },
		"by a recovery": func(a *account) error {
			err := cleanup.New(a.AWSConfig(), cleanup.Options{}).Remove(a.t.Context(), cleanup.Stack{Name: owner.Stack, ID: owner.StackID})
			left, ok := errors.AsType[*cleanup.LeftoversError](err)
			require.True(a.t, ok, "got %v", err)
			assert.Len(a.t, left.Items, 2, "those with the stack's ID are named")
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
				a.up(1)
				own := a.active()[0].Tags
				a.lookalike(own)
				a.lookalike(slices.DeleteFunc(own, func(tag types.Tag) bool { return *tag.Key == tagkey.Hold }))
				a.Reserve(sandbox.Reservation{Count: 9})
				later := hold.Owner{Stack: owner.Stack, StackID: "later"}
				_, err := hold.New(a.AWSConfig(), later, func(string) {}).Acquire(t.Context(), request(later, 9), hold.Request{}, nil)
				require.NoError(t, err)

				require.NoError(t, remove(a))

				assert.Equal(t, []int{9, 9, 9, 9}, a.totals())
				assert.Equal(t, 1, a.count("DeletePlacementGroup"))
			})
		})
	}
}

func TestAKeptHoldStaysWithItsPlacementGroup(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(1, 2)
		_, err := a.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{
			Resources: []string{a.held["g0"].ReservationID}, Tags: []types.Tag{{Key: new(spec.TagKeep), Value: new("")}},
		})
		require.NoError(t, err)
		require.NoError(t, a.client.Remove(t.Context()))
		require.Error(t, cleanup.New(a.AWSConfig(), cleanup.Options{}).Remove(t.Context(), cleanup.Stack{Name: owner.Stack}))
		assert.Equal(t, []int{1}, a.totals())
		assert.Len(t, a.Remaining(), 2)
	})
}

func TestNeitherAutoNorAnIDTakesAHold(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.up(2)
		for _, reservation := range []string{spec.AutoReservation, a.held["g0"].ReservationID} {
			_, err := a.Client.Place(t.Context(), a.Request(spec.NodeGroup{InstanceType: "c5n.9xlarge", CapacityReservation: reservation}), nil)
			require.ErrorContains(t, err, "is a hold of stack dev")
		}
	})
}

func TestADeniedListingFailsTheFinalCheckOnlyOfAStackWithHolds(t *testing.T) {
	inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
		a.Deny("DescribeCapacityReservations")
		cleaner, stack := cleanup.New(a.AWSConfig(), cleanup.Options{}), cleanup.Stack{Name: owner.Stack, ID: owner.StackID}
		_, err := cleaner.Verify(t.Context(), stack)
		require.NoError(t, err)

		// Its state says that it has holds, or else its tags do.
		_, err = cleaner.Verify(t.Context(), cleanup.Stack{Name: owner.Stack, ID: owner.StackID, Holds: true})
		require.ErrorContains(t, err, "ec2:DescribeCapacityReservations is denied")
		fleettest.Role(t, a.Sandbox, owner.Stack, map[string]string{spec.TagID: owner.StackID, tagkey.HasHolds: "true"})
		require.ErrorContains(t, cleaner.Remove(t.Context(), stack), "ec2:DescribeCapacityReservations is denied")
	})
}

// killed is the HTTP client of a process that is killed at one call. From then on nothing reaches AWS.
type killed struct {
	aws.HTTPClient
	// at counts down to that call, and served says whether it takes effect.
	at     int
	served bool
}

func (k *killed) Do(r *http.Request) (*http.Response, error) {
	if k.at--; k.at > 0 {
		return k.HTTPClient.Do(r)
	}
	if k.at == 0 && k.served {
		if answer, err := k.HTTPClient.Do(r); err == nil {
			_ = answer.Body.Close()
		}
	}
	return nil, errors.New("killed")
}

// live makes each kind of call: two groups past a full zone, a renewal, a growth, a shrinking, and a destroy.
func live(ctx context.Context, client *hold.Client) error {
	// Without a ttl of its own, a reservation would outlast the wait for the reap, and only that can remove it.
	first, second := request(owner, 2, 2), request(owner, 3, 1)
	first.TTL, second.TTL = 0, 0
	held, err := client.Acquire(ctx, first, hold.Request{}, nil)
	if err != nil {
		return err
	}
	listed, err := client.List(ctx)
	if err == nil {
		err = client.EndAfter(ctx, listed, 100*ttl)
	}
	if err == nil {
		held, err = client.Acquire(ctx, second, first, held)
	}
	if err == nil {
		err = client.Release(ctx, "g0", held["g0"].ReservationID)
	}
	if err == nil {
		err = client.Remove(ctx)
	}
	return err
}

func TestAKillAtEachCallThenReapLeavesNothing(t *testing.T) {
	killedAt := map[string]bool{}
	for _, pending := range []time.Duration{0, time.Second} {
		for at, finished := 1, false; !finished; at++ {
			for _, served := range []bool{false, true} {
				inAccount(t, sandbox.Options{NoCapacity: []string{"usw2-az1"}}, func(t *testing.T, a *account) {
					a.PendReservations(pending)
					cfg := a.AWSConfig()
					cfg.HTTPClient, cfg.RetryMaxAttempts = &killed{cfg.HTTPClient, at, served}, 1
					finished = live(t.Context(), hold.New(cfg, owner, func(string) {})) == nil
					if calls := a.Calls(); served && !finished {
						killedAt[calls[len(calls)-1].Action] = true
					}

					require.Zero(t, a.reap(), "it has not expired")
					time.Sleep(ttl)
					a.reap()
					require.Empty(t, a.Remaining(), "killed at call %d, served: %t", at, served)
				})
			}
		}
	}
	for _, action := range []string{
		"CreatePlacementGroup", "CreateCapacityReservation", "CreateTags", "ModifyCapacityReservation", "CancelCapacityReservation", "DeletePlacementGroup",
	} {
		assert.True(t, killedAt[action], action)
	}
}

func TestAnUpAfterAKillTakesOverTheHold(t *testing.T) {
	for at := 1; at <= 5; at++ {
		inAccount(t, sandbox.Options{}, func(t *testing.T, a *account) {
			cfg := a.AWSConfig()
			cfg.HTTPClient, cfg.RetryMaxAttempts = &killed{cfg.HTTPClient, at, true}, 1
			_, err := hold.New(cfg, owner, func(string) {}).Acquire(t.Context(), request(owner, 2), hold.Request{}, nil)
			require.Error(t, err)

			a.up(2)

			assert.Equal(t, 1, a.count("CreateCapacityReservation"))
			assert.Len(t, a.Remaining(), 2)
			assert.Contains(t, a.active()[0].Tags, types.Tag{Key: new(tagkey.Hold), Value: new(a.held["g0"].ReservationID)})
		})
	}
}
