package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/spec"
)

// written returns what write writes, after a line end.
func written(write func(line func(string, ...any))) string {
	var text strings.Builder
	write(func(format string, args ...any) { text.WriteString("\n" + fmt.Sprintf(format, args...)) })
	return text.String()
}

func nodesCosting(hourly float64, count int, instanceType string, capacity pricing.Capacity) *pricing.Cost {
	nodes := pricing.Item{Kind: pricing.Nodes, NodeGroup: "gpu", Count: count, InstanceTypes: []string{instanceType}, Capacity: capacity}
	return pricing.Sum("USD", []pricing.Line{{Item: nodes, Hourly: &hourly, MaxHourly: &hourly}})
}

func TestTheQuestionLeadsWithAccountGroupsAndCost(t *testing.T) {
	plan := driver.Plan{
		Account: "123456789012", Region: "us-west-2", TTL: spec.Duration(3 * time.Hour),
		NodeGroups: []driver.PlannedGroup{
			{Name: "gpu", InstanceTypes: []string{"p5.48xlarge"}, Count: 64, OldCount: new(2), Zone: "us-west-2a", Capacity: "held"},
			{Name: "cpu", InstanceTypes: []string{"m5.large", "m6i.large"}, Count: 1, MaxCount: 4,
				Zones: []string{"us-west-2a", "us-west-2b"}, Capacity: "spot"},
			{Name: "new", InstanceTypes: []string{"m5.large"}, Count: 1},
		},
		OldCost: nodesCosting(43.91, 2, "p4d.24xlarge", pricing.OnDemand), Cost: nodesCosting(3522.56, 64, "p5.48xlarge", pricing.Held),
	}
	assert.Equal(t, `
Stack    dev
Account  123456789012, us-west-2
Groups   gpu: 2 → 64 × p4d.24xlarge → p5.48xlarge, us-west-2a, On-Demand → held
         cpu: 0 to 4 × m5.large or m6i.large, autoscaled, us-west-2a us-west-2b, Spot
         new: 0 → 1 × m5.large, On-Demand
Cost     2 → 64 nodes, $43.91 → $3,523 an hour
         $10,568 until it expires in 3h
         Group gpu is held: it bills at the On-Demand price from the moment of
         the hold, before any node runs.`, written(func(line func(string, ...any)) { writeUpFacts(line, "dev", plan) }))

	plan.NodeGroups[0].OldCount = nil
	assert.Contains(t, describePlannedGroup(plan.NodeGroups[0], plan), "gpu: ? → 64", "its nodes could not be listed")

	plan = driver.Plan{New: true, GuestOf: "shared", Account: "123456789012", Region: "us-west-2", Cost: pricing.Unpriced("us-west-2", "denied")}
	text := written(func(line func(string, ...any)) { writeUpFacts(line, "dev", plan) })
	assert.Contains(t, text, "dev (new), in the existing cluster shared")
	assert.Contains(t, text, "The cost is unknown: denied.")
	assert.Contains(t, text, "it has no ttl")
	assert.NotContains(t, text, "$")
}

func TestTheFoldedChangesStillNameWhatTerminatesNodes(t *testing.T) {
	const drain, group = "efastack:index:Drain", "aws:autoscaling/group:Group"
	plan := driver.Plan{
		NodeGroups: []driver.PlannedGroup{
			{Name: "gpu", Count: 1, OldCount: new(2)}, {Name: "cpu", Count: 1, OldCount: new(3)}, {Name: "idle", OldCount: new(0)},
			{Name: "autoscaled", Count: 1, MaxCount: 8, OldCount: new(5)}, {Name: "rests", OldCount: new(2), Capacity: "held"},
		},
		RemovedGroups: []driver.PlannedGroup{{Name: "old", OldCount: new(4)}},
		Changes: []driver.Change{
			{Op: "replace", Type: drain, Name: "gpu", Component: "gpu", Properties: []string{"launch.imageId"}},
			{Op: "replace", Type: group, Name: "gpu", Component: "gpu", Properties: []string{"name"}},
			{Op: "update", Type: "efastack:index:Fabric", Name: "gpu", Component: "gpu"},
			{Op: "update", Type: group, Name: "cpu", Component: "cpu"},
			{Op: "replace", Type: group, Name: "idle", Component: "idle", Properties: []string{"name"}},
			{Op: "delete", Type: group, Name: "old", Component: "old"},
			{Op: "replace", Type: drain, Name: "rests", Component: "rests", Properties: []string{"launch.reservation"}},
			{Op: "replace", Type: "aws:eks/cluster:Cluster", Name: "cluster", Component: "cluster", Properties: []string{"roleArn"}},
			{Op: "create", Type: "aws:ec2/subnet:Subnet", Name: "vpc-a", Component: "vpc"},
			{Op: "create", Type: "aws:ec2/routeTableAssociation:RouteTableAssociation", Name: "vpc-a", Component: "vpc"},
		},
	}
	assert.Equal(t, `
Changes  network: 2 to create
         control plane: 1 to replace
         group cpu: 1 to update
         group gpu: 1 to update, 2 to replace
         group idle: 1 to replace
         group old: 1 to delete
         group rests: 1 to replace
Beware   Cluster cluster is replaced (roleArn)
         group cpu shrinks, which terminates 2 of its 3 nodes
         group gpu is replaced (launch.imageId), which terminates its nodes
         group idle is replaced (name)
         group old is deleted (it is not in the config), which terminates its nodes
         group rests is paused and gives up its hold, which terminates its nodes`, written(func(line func(string, ...any)) {
		writeChanges(line, plan.Changes)
		writeLosses(line, plan)
	}))
}

func TestARecoverysQuestionFoldsByKindAndNamesWhatIsBlocked(t *testing.T) {
	plan := driver.RecoveryPlan{Report: cleanup.Report{Items: []cleanup.Item{
		{ID: "subnet-1", Kind: cleanup.Subnet, Outcome: cleanup.WouldDelete},
		{ID: "subnet-2", Kind: cleanup.Subnet, Outcome: cleanup.WouldDelete},
		{ID: "nat-1", Kind: cleanup.NATGateway, Outcome: cleanup.WouldDelete},
		{ID: "vpc-1", Kind: cleanup.VPC, Outcome: cleanup.Blocked, Reason: "a database is in it"},
	}}}
	assert.Equal(t, `
Deletes  nat gateway (1), subnet (2)
Blocked  vpc vpc-1: a database is in it
Plan: 3 to delete, 1 blocked. --dry-run lists each, with the reason.`, written(func(line func(string, ...any)) { writeRecovery(line, plan) }))
}
