package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
)

var (
	cluster = Resource{Type: clusterType, Name: "cluster", Component: "cluster"}
	vpc     = Resource{Type: vpcType, Name: "vpc", Component: "vpc"}
	subnet  = Resource{Type: "aws:ec2/subnet:Subnet", Name: "vpc-a", Component: "vpc"}
)

func ofGroup(kind, group string) Resource { return Resource{Type: kind, Name: group, Component: group} }

func fabric(group string) Step { return ofGroup(fabricType, group).Step(Create) }

func drawn(b *Board) string {
	return "\n" + strings.Join(view{width: 80, height: 24}.draw(b.lines(working)), "\n")
}

func run(b *Board, s Step, takes time.Duration) {
	b.Begin(s)
	time.Sleep(takes)
	b.End(s, true)
}

func TestAnUpsLinesCountOnlyTheTimeOfTheirOwnSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard("Up")
		run(b, Resource{Type: "efastack:index:Home", Name: "home"}.Step(Create), 0)
		run(b, ofGroup("efastack:index:Placement", "gpu").Step(Create), time.Second)
		b.Begin(subnet.Step(Create))
		run(b, vpc.Step(Create), 3*time.Second)
		b.End(subnet.Step(Create), true)
		b.Begin(cluster.Step(Create))
		time.Sleep(130 * time.Second)
		assert.Contains(t, drawn(b), "· network", "nodes have no way out yet")
		run(b, Resource{Type: routeType, Name: "vpc-private", Component: "vpc"}.Step(Create), 0)
		time.Sleep(settleTime)
		assert.Equal(t, `
⠋ Up  2m15s
  ✓ network            3s  3 created
  ⠋ control plane   2m11s  creating the EKS cluster
  · group gpu          1s  1 created so far`, drawn(b))

		b.End(cluster.Step(Create), true)
		b.Begin(fabric("gpu"))
		time.Sleep(30 * time.Second)
		assert.False(t, b.Say(fabric("gpu"), "of 2 nodes, 2 are in service, 2 have joined, 1 are Ready and 0 offer their devices"))
		assert.Contains(t, drawn(b), "⠋ group gpu         31s  2 of 2 joined, 1 Ready, 0 with their devices")
		assert.True(t, b.Say(fabric("gpu"), "this is slow: of 2 nodes\n  i-1 has not joined"))

		b.End(fabric("gpu"), false)
		assert.Contains(t, drawn(b), "✗ group gpu")
		run(b, fabric("gpu"), time.Hour)
		time.Sleep(settleTime)
		assert.Contains(t, drawn(b), "✓ group gpu       1h00m", "the next zone had capacity")
	})
}

func TestADestroyHasALineForTheDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard("Destroy")
		nodes, leaks := ofGroup(scalingGroupType, "vpc").Step(Delete), ofGroup(drainType, "vpc").Step(Delete)
		run(b, nodes, 5*time.Minute)
		b.Begin(leaks)
		time.Sleep(2 * time.Second)
		assert.True(t, b.Say(leaks, "deleted eni-1 (the VPC CNI, its node has terminated)"))
		assert.True(t, b.Say(leaks, "cannot remove eni-2: it is attached"))
		assert.False(t, b.Say(leaks, "waiting for 3 ENIs: detaching"))
		assert.True(t, b.Say(FinalCheck, "waiting for what no line shows"))
		assert.Equal(t, `
⠋ Destroy  5m02s
  ✓ group vpc   5m00s  1 deleted
  ⠋ drain          2s  waiting for 3 ENIs: detaching`, drawn(b))
		b.End(leaks, true)
		time.Sleep(settleTime)
		assert.Contains(t, drawn(b), "· drain          2s  1 removed so far", "the cluster's drain is to come")
	})
}

func TestTheNetworkDrainEndsTheClustersDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leaks := Resource{Type: drainType, Name: "cluster-network", Component: "cluster"}.Step(Delete)
		told, untold, guest := newBoard("Destroy"), newBoard("Destroy"), newBoard("Destroy")
		told.Begin(DeleteCluster)
		untold.Begin(DeleteCluster)
		for _, b := range []*Board{told, untold, guest} {
			b.Begin(leaks)
		}
		time.Sleep(time.Minute)
		assert.False(t, told.Say(leaks, "cluster efastack-dev has gone"))
		untold.End(leaks, true)
		guest.End(leaks, true)
		time.Sleep(5 * time.Second)
		assert.Contains(t, drawn(told), "✓ control plane   1m00s  1 deleted\n  ⠋ drain           1m05s  looking for")
		assert.Contains(t, drawn(untold), "✓ control plane   1m00s  1 deleted")
		assert.NotContains(t, drawn(guest), "control plane")
	})
}

func TestLinesFitEveryWindow(t *testing.T) {
	b := newBoard("Bringing up stack " + strings.Repeat("x", 100))
	for _, group := range []string{"a", "b", "広い名前", strings.Repeat("long", 20)} {
		b.Begin(fabric(group))
		b.Say(fabric(group), strings.Repeat("語", 50)+"\nmore")
	}
	for width := 1; width < 100; width++ {
		for height := 1; height < 8; height++ {
			lines := view{width: width, height: height, color: true}.draw(b.lines(working))
			assert.LessOrEqual(t, len(lines), height)
			for _, line := range lines {
				assert.Less(t, ansi.StringWidth(line), width)
				assert.NotContains(t, line, "\n")
			}
		}
	}
}
