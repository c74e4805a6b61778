package usage

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

func assertAmount(t *testing.T, want float64, got *float64, why ...any) {
	t.Helper()
	if assert.NotNil(t, got, why...) {
		assert.InDelta(t, want, *got, 1e-4, why...)
	}
}

func TestTheCostIsOfWhatRunsAndReadingItWritesNothing(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		assertAmount(t, 0, a.cost().Hourly)
		a.addClusterAndNAT()
		a.addGroup("gpu", 3)
		before := len(a.Calls())
		assertAmount(t, 3*(nodePrice+volumePrice)+clusterPrice+natPrice, a.cost().Hourly)
		assert.False(t, slices.ContainsFunc(a.Calls()[before:], func(c sandbox.Call) bool { return c.Write }))

		a.resize("gpu", 0, 1, 4)
		g := a.read().Groups[0]
		assert.Equal(t, &Size{Desired: 1, Max: 4}, g.Size)
		assert.Len(t, g.Nodes, 3, "those that are shutting down are shown")
		assert.Equal(t, 1, g.Running())
		assertAmount(t, nodePrice+volumePrice+clusterPrice+natPrice, a.cost().Hourly, "but are not billed")
		assertAmount(t, 4*(nodePrice+volumePrice)+clusterPrice+natPrice, a.cost().MaxHourly)

		a.stack.ExistingCluster, a.stack.ExistingVPC = spec.ClusterName("dev"), true
		assert.NotNil(t, a.read().Cluster)
		assert.False(t, slices.ContainsFunc(a.cost().Items, func(l pricing.Line) bool { return l.Kind == pricing.ControlPlane }), "a guest's is its host's")
	})
}

func TestAnotherStackOfTheSameNameIsNotCounted(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		a.addClusterAndNAT()
		a.addGroup("gpu", 1)
		a.hold("gpu", 4, ownID)
		a.stack.ID = "earlier"
		u := a.read()
		assert.Nil(t, u.Cluster)
		assert.Empty(t, u.Groups)
		assertAmount(t, 0, a.cost().Hourly)
	})
}

func TestWhatHasNoIDIsKnownByItsVPC(t *testing.T) {
	named, node := map[string]string{spec.TagStack: "dev"}, map[string]string{spec.TagStack: "dev", spec.TagGeneration: "1"}
	old, upgraded := cleanup.Stack{Name: "dev", Untagged: true, VPC: "vpc-1"}, cleanup.Stack{Name: "dev", ID: "ours", VPC: "vpc-1"}
	assert.True(t, owns(old, named, "vpc-1"))
	assert.False(t, owns(old, named, "vpc-2"))
	assert.True(t, owns(upgraded, node, "vpc-1"), "a node from before the stack had its ID")
	assert.False(t, owns(upgraded, named, "vpc-1"))
	assert.False(t, owns(upgraded, map[string]string{spec.TagStack: "dev", spec.TagID: "ours"}, "vpc-2"), "copied tags")
}

func TestAHoldBillsAtItsSizeAndAUsersReservationOnlyForItsNodes(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		hold := a.hold("held", 4, ownID)
		a.hold("copy", 9, func(string) string { return hold })
		assertAmount(t, 4*nodePrice, a.cost().Hourly, "before any node")
		a.addGroup("held", 3, into(hold))
		a.addGroup("reserved", 1, into(a.reserve(sandbox.Reservation{Count: 8})))

		groups := a.read().Groups
		require.Len(t, groups, 2)
		for i, want := range []Reservation{{Capacity: pricing.Held, Used: new(3), Total: new(4)}, {Capacity: pricing.Reserved, Used: new(1), Total: new(8)}} {
			require.Len(t, groups[i].Reservations, 1)
			got := groups[i].Reservations[0]
			assert.Equal(t, want, Reservation{Capacity: got.Capacity, Used: got.Used, Total: got.Total})
			assert.Equal(t, want.Capacity, groups[i].Capacity)
		}
		assertAmount(t, 5*nodePrice+4*volumePrice, a.cost().Hourly)

		require.NoError(t, a.EndReservation(hold))
		assertAmount(t, 4*(nodePrice+volumePrice), a.cost().Hourly, "nodes outlive their hold")
	})
}

func TestSpotAndCapacityBlockNodesAreLabelled(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		end := time.Now().Add(24 * time.Hour)
		a.addGroup("block", 2, into(a.reserve(sandbox.Reservation{Count: 2, CapacityBlock: true, End: end})), market(ec2types.MarketTypeCapacityBlock))
		a.addGroup("spot", 1, market(ec2types.MarketTypeSpot))
		groups, cost := a.read().Groups, a.cost()
		assert.Equal(t, []pricing.Capacity{pricing.CapacityBlock, pricing.Spot}, []pricing.Capacity{groups[0].Capacity, groups[1].Capacity})
		assert.WithinDuration(t, end.Add(-30*time.Minute), groups[0].Reservations[0].Reclaimed, 0)
		assertAmount(t, 2*volumePrice, pricing.OfGroup(cost, "block").Hourly)
		assert.Less(t, *pricing.OfGroup(cost, "spot").Hourly, nodePrice)

		time.Sleep(time.Hour)
		spent, _ := a.spent()
		assert.Equal(t, []float64{3, 2}, []float64{spent.NodeHours, spent.PrepaidNodeHours})
		assert.Less(t, *spent.Total, nodePrice)
	})
}

func TestAGroupThatOnlyTheStateHasIsShownWithItsReservation(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		later := a.reserve(sandbox.Reservation{Count: 2, CapacityBlock: true, Start: time.Now().Add(time.Hour), End: time.Now().Add(25 * time.Hour)})
		plans := []Plan{
			{Stack: "dev", Name: "a", InstanceTypes: []string{nodeType}, Paused: true, Capacity: pricing.CapacityBlock, Reservation: later},
			{Stack: "dev", Name: "b", InstanceTypes: []string{nodeType}, Capacity: pricing.Reserved, Reservation: "cr-0123456789abcdef0"},
			{Stack: "other-dev", Name: "c"},
		}
		groups := a.read(plans...).Groups
		require.Len(t, groups, 2)
		assert.Equal(t, []string{"scheduled", NotFound}, []string{groups[0].Reservations[0].State, groups[1].Reservations[0].State})
		assert.Nil(t, groups[0].Reservations[0].Total, "EC2 says 0 until it starts")
		assert.Equal(t, []Node{}, groups[0].Nodes)
		assertAmount(t, 0, a.cost(plans...).Hourly)
	})
}

func TestWhatCannotBeReadIsUnknownAndNeverZero(t *testing.T) {
	for _, action := range []string{"DescribeInstances", "DescribeNatGateways", "DescribeCapacityReservations", "DescribeCluster", "GetProducts"} {
		inAccount(t, func(t *testing.T, a *account) {
			a.addClusterAndNAT()
			a.addGroup("gpu", 1)
			a.stack.Holds = true
			a.deny(action)
			assert.Nil(t, a.cost().Hourly, action)
			assert.Contains(t, a.cost().Unknown, action)
			assert.Equal(t, action == "DescribeInstances", a.read().Groups[0].Nodes == nil, action)
			spent, ran := a.spent()
			assert.True(t, ran)
			assert.Nil(t, spent.Total, action)
			assert.Contains(t, spent.Unknown, action)
		})
	}
	inAccount(t, func(t *testing.T, a *account) {
		a.addGroup("gpu", 1)
		a.deny("DescribeAutoScalingGroups")
		a.deny("DescribeCapacityReservations") // A stack with no holds pays for none.
		assertAmount(t, nodePrice+volumePrice, a.cost().Hourly)
		assert.Nil(t, a.cost().MaxHourly)
		must(a.ec2.DeleteLaunchTemplate(a.ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: new("oursgpu")}))
		assert.Nil(t, a.cost().Hourly)
		assert.Contains(t, a.cost().Unknown, "launch template of group gpu")
	})
}

// silence is a Kubernetes API that drops packets.
type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestDevicesAreUnknownIfKubernetesDoesNotAnswer(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		a.addGroup("gpu", 1)
		u, asked := a.read(), time.Now()
		u.AddDevices(a.ctx, a.cfg, func(context.Context) (*rest.Config, error) {
			return &rest.Config{Host: "127.0.0.1", Transport: silence{}}, nil
		})
		assert.Equal(t, kubernetesTimeout, time.Since(asked))
		assert.Contains(t, u.Unknown.Kubernetes, "the Kubernetes API did not answer")
		node := u.Groups[0].Nodes[0]
		assert.Nil(t, node.Ready)
		assert.Equal(t, []Devices{{Expected: new(8)}, {Expected: new(0)}, {Expected: new(1)}}, []Devices{node.GPUs, node.NeuronDevices, node.EFAs})
	})
}

func TestTheTotalCountsNodesThatEC2HasForgotten(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		_, ran := a.spent()
		assert.False(t, ran)

		born := time.Now()
		a.addClusterAndNAT()
		a.addGroup("gpu", 4)
		time.Sleep(2 * time.Hour)
		a.resize("gpu", 2, 2, 2)
		time.Sleep(3 * time.Hour)
		a.resize("gpu", 1, 1, 1)
		time.Sleep(30 * time.Minute)
		require.Len(t, a.read().Groups[0].terminated, 1, "the first two are no longer listed")

		spent, _ := a.spent()
		const hours = 2*2 + 5 + 5.5
		assert.InDelta(t, hours, spent.NodeHours, 1e-6)
		assertAmount(t, hours*nodePrice+6.5*(clusterPrice+natPrice), spent.Total)
		assert.WithinDuration(t, born, spent.Since, 0)
		assert.Empty(t, spent.NoHistory)

		a.deny("DescribeScalingActivities")
		spent, _ = a.spent()
		assert.Contains(t, spent.NoHistory, "DescribeScalingActivities")
		assert.NotNil(t, spent.Total)
	})
}

func TestTheTotalCountsAHoldFromBeforeItsNodes(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		hold := a.hold("gpu", 3, ownID)
		time.Sleep(15 * time.Minute)
		spent, _ := a.spent()
		assertAmount(t, 3*0.25*nodePrice, spent.Total, "an up that got no further")

		a.addGroup("gpu", 2, into(hold))
		time.Sleep(45 * time.Minute)
		spent, _ = a.spent()
		assertAmount(t, 3*nodePrice, spent.Total)
		assert.Equal(t, []float64{1.5, 1.5}, []float64{spent.NodeHours, spent.UnusedHoldHours})
	})
}

func TestAHoldThatExpiredUnusedMakesTheTotalUnknown(t *testing.T) {
	inAccount(t, func(t *testing.T, a *account) {
		hold := a.hold("gpu", 2, ownID)
		time.Sleep(30 * time.Minute)
		a.addGroup("gpu", 2, into(hold))
		time.Sleep(30 * time.Minute)
		require.NoError(t, a.EndReservation(hold))
		spent, _ := a.spent()
		assertAmount(t, 2*nodePrice, spent.Total, "its nodes show its size")

		unused := a.hold("other", 64, ownID)
		time.Sleep(3 * time.Hour)
		require.NoError(t, a.EndReservation(unused))
		spent, _ = a.spent()
		assert.Nil(t, spent.Total)
		assert.Contains(t, spent.Unknown, unused)
	})
}

func TestANodeStopsAtTheTimeThatEC2Gives(t *testing.T) {
	node := newNode(ec2types.Instance{
		State: &ec2types.InstanceState{Name: ec2types.InstanceStateNameTerminated}, StateTransitionReason: new("User initiated (2026-03-01 09:30:00 GMT)"),
	}, nil)
	assert.Equal(t, time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC), node.stopped)
}
