package tests

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/internal/aws/iampolicy"
	"github.com/efastack/efastack/sandbox"
)

var everyZone = []string{"usw2-az1", "usw2-az2", "usw2-az3", "usw2-az4"}

func heldYAML(ttl string, count int) string {
	return cheapYAML + fmt.Sprintf("ttl: %s\nnodeGroups: [{name: efa, instanceType: c5n.9xlarge, count: %d, capacityReservation: hold}]\n", ttl, count)
}

func activeReservations(t *testing.T, c *efatest.Cluster) []ec2types.CapacityReservation {
	t.Helper()
	in := &ec2.DescribeCapacityReservationsInput{Filters: []ec2types.Filter{filter("state", "active")}}
	return ok(ec2.NewFromConfig(c.AWS).DescribeCapacityReservations(t.Context(), in)).CapacityReservations
}

func TestAHoldComesFirstFollowsCountAndGoesFirst(t *testing.T) {
	c := staged(t, sandbox.Options{NoCapacity: everyZone[:1]})
	sh := shellOf(t, c)
	sh.write(t, "efastack.yaml", heldYAML("3h", 2))
	deploy := decode[iampolicy.Document](t, sh.must(t, "efastack", "iam-policy", "deploy", "-f", "efastack.yaml").stdout)
	first := func(action string) int {
		return slices.IndexFunc(writes(c), func(call sandbox.Call) bool { return call.Action == action && call.Code == "" })
	}
	requireHeld := func(count int, ttl time.Duration) {
		t.Helper()
		held := activeReservations(t, c)
		require.Len(t, held, 1)
		assert.EqualValues(t, count, *held[0].TotalInstanceCount)
		assert.WithinDuration(t, time.Now().Add(ttl), *held[0].EndDate, 10*time.Minute)
		require.Len(t, nodes(t, c, "efa"), count)
		for _, node := range nodes(t, c, "efa") {
			assert.Equal(t, held[0].CapacityReservationId, node.CapacityReservationId)
			assert.Equal(t, filepath.Base(*held[0].PlacementGroupArn), *node.Placement.GroupName)
		}
	}

	under(t, c, deploy, func() {
		assert.Regexp(t, `held 2 c5n.9xlarge in \S+ \(usw2-az2\) .* bills from now`, sh.must(t, "efastack", "up", "--yes", "--stack", c.Stack).stderr)
		requireHeld(2, 3*time.Hour)
		assert.Less(t, first("CreateCapacityReservation"), min(first("CreateVpc"), first("CreateRole")))
		assert.Empty(t, decode[driver.Plan](t, sh.must(t, "efastack", "preview", "--json", "--stack", c.Stack).stdout).Changes)

		sh.write(t, "efastack.yaml", heldYAML("6h", 1))
		sh.must(t, "efastack", "up", "--yes", "--stack", c.Stack)
		requireHeld(1, 6*time.Hour)
		assert.Empty(t, served(c, "DeleteAutoScalingGroup"))

		projectOf(t, c).must(t, "pulumi", "destroy", "--yes", "--skip-preview")
	})

	assert.Len(t, served(c, "CreateCapacityReservation"), 1)
	require.Len(t, served(c, "CancelCapacityReservation"), 1)
	assert.Less(t, first("CancelCapacityReservation"), first("DeleteAutoScalingGroup"))
	assert.Empty(t, c.Sandbox.Remaining())
}

func TestAHoldThatIsRefusedOrKilledLeavesNothing(t *testing.T) {
	c := staged(t, sandbox.Options{NoCapacity: everyZone})
	sh := shellOf(t, c)
	sh.write(t, "efastack.yaml", heldYAML("1ms", 2))

	assert.Contains(t, sh.exits(t, 4, "efastack", "up", "--yes").stderr, "EC2 cannot reserve 2 in")
	assert.Empty(t, c.Sandbox.Remaining())
	assert.Empty(t, listed(t, sh), "the backend has no stack either")

	c.Sandbox.Configure(func(o *sandbox.Options) { o.NoCapacity = nil })
	reached, release := holdAt(t, c, "CreateCapacityReservation")
	j, wait := startUntil(t, sh, reached, "efastack", "up", "--yes")
	killTree(t, j)
	wait()
	release()
	require.Len(t, activeReservations(t, c), 1)

	assert.Equal(t, map[string]driver.Outcome{"dev": driver.Destroyed}, outcomes(t, sh.must(t, "efastack", "reap", "--yes", "--json")))
	assert.Empty(t, c.Sandbox.Remaining())
}
