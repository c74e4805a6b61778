package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/driver"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/usage"
)

func nodesLine(group string, count int, capacity pricing.Capacity, hourly float64) pricing.Line {
	item := pricing.Item{Kind: pricing.Nodes, NodeGroup: group, Count: count, Capacity: capacity, InstanceTypes: []string{"p5.48xlarge"}}
	return pricing.Line{Item: item, Hourly: &hourly, MaxHourly: &hourly}
}

func costOfLines(lines ...pricing.Line) *driver.Cost { return pricing.Sum("USD", lines) }

func statusText(t *testing.T, o driver.Overview, now time.Time) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, writeStatus(&out, o, now))
	return out.String()
}

func TestStatusShowsGroupsReservationsDevicesAndOutputs(t *testing.T) {
	now, p5 := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC), []string{"p5.48xlarge"}
	of := func(offered, expected int) usage.Devices {
		return usage.Devices{Offered: &offered, Expected: &expected}
	}
	assert.Equal(t, `Stack    dev, 40m old
Account  111122223333
Region   us-west-2
Cluster  efastack-dev, ACTIVE, Kubernetes 1.36
Expires  in 2h0m (2026-03-01 11:00 UTC)
Cost     $110 an hour, $220 until it expires

Node group gpu: 2 of 2 p5.48xlarge in us-west-2a, autoscaled from 1 to 2, reserved, $110 an hour
  Reservation cr-1: active, 2 of 8 used, no end date
  INSTANCE  STATE    NODE        READY  GPUS  EFAS
  i-1       running  ip-10-0     yes    7/8   32/32
  i-2       pending  not joined  no     0/8   0/32

Node group later: 0 p5.48xlarge, paused, Capacity Block, $0 an hour
  Capacity Block cr-2: scheduled, starts in 1h0m (2026-03-01 10:00 UTC), ends in 1d1h (2026-03-02 10:00 UTC)
  EC2 starts to terminate its instances in 1d0h (2026-03-02 09:30 UTC)

Group gpu is reserved: its reservation bills at the On-Demand price, with or without nodes.

Outputs
  kubeconfig               (2 lines; see --json)
  nodeGroups.gpu.efaCount  32
  title                    "\x1b[2Ja\tb"
`, statusText(t, driver.Overview{
		Name: "dev", Status: driver.StatusLive, Account: "111122223333", Region: "us-west-2",
		Created: now.Add(-40 * time.Minute), Expires: now.Add(2 * time.Hour),
		Cluster: &driver.ClusterStatus{Name: "efastack-dev", Status: "ACTIVE", KubernetesVersion: "1.36"},
		Cost:    costOfLines(nodesLine("gpu", 2, pricing.Reserved, 110)), CostUntilExpiry: new(220.0),
		NodeGroups: []driver.GroupStatus{{
			Name: "gpu", InstanceTypes: p5, Zones: []string{"us-west-2a"}, Capacity: pricing.Reserved, Size: &usage.Size{Desired: 2, Min: 1, Max: 2},
			Reservations: []driver.ReservationStatus{{ID: "cr-1", Capacity: pricing.Reserved, State: "active", Used: new(2), Total: new(8)}},
			Nodes: []driver.NodeStatus{
				{InstanceID: "i-1", State: "running", Name: "ip-10-0", Ready: new(true), GPUs: of(7, 8), NeuronDevices: of(0, 0), EFAs: of(32, 32)},
				{InstanceID: "i-2", State: "pending", Ready: new(false), GPUs: of(0, 8), NeuronDevices: of(0, 0), EFAs: of(0, 32)},
			},
		}, {
			Name: "later", InstanceTypes: p5, Capacity: pricing.CapacityBlock, Paused: true, Nodes: []driver.NodeStatus{},
			Reservations: []driver.ReservationStatus{{
				ID: "cr-2", Capacity: pricing.CapacityBlock, State: "scheduled",
				Start: now.Add(time.Hour), End: now.Add(25 * time.Hour), Reclaimed: now.Add(24*time.Hour + 30*time.Minute),
			}},
		}},
		Outputs: map[string]any{
			"kubeconfig": "a\nb\n", "nodeGroups": map[string]any{"gpu": map[string]any{"efaCount": 32.0}}, "title": "\x1b[2Ja\tb", "unset": "", "none": []any{},
		},
	}, now))
}

func TestStatusShowsWhatItCouldNotReadAsUnknown(t *testing.T) {
	text := statusText(t, driver.Overview{
		Name: "dev", Status: driver.StatusUnknown, Cost: pricing.Unpriced("us-west-2", "denied"),
		Unknown: driver.Unknown{Expiry: "no tags", Cluster: "denied", Kubernetes: "no answer"},
		NodeGroups: []driver.GroupStatus{
			{Name: "a", Nodes: []driver.NodeStatus{{InstanceID: "i-1", State: "running", EFAs: usage.Devices{Expected: new(4)}}}}, {Name: "b"},
		},
	}, time.Now())
	for _, pattern := range []string{
		`Cluster +unknown\nExpires +unknown\nCost +unknown\n`, `i-1 +running +\? +\? +\?/\? +\?/\? +\?/4\n`,
		`Node group b: \?, no Auto Scaling group, cost unknown\n`,
		`Could not read the expiry: no tags\.`, `Could not read what the nodes offer: no answer\.`, "No outputs",
	} {
		assert.Regexp(t, pattern, text)
	}
	assert.NotContains(t, text, "$")
}

func TestTheTotalOfAListNeverHidesAnUnknownCost(t *testing.T) {
	now := time.Now()
	expiring := driver.Summary{Cost: costOfLines(nodesLine("gpu", 2, pricing.OnDemand, 110)), Expires: now.Add(time.Hour), CostUntilExpiry: new(110.0)}
	forever, empty := driver.Summary{Cost: costOfLines(nodesLine("gpu", 1, pricing.OnDemand, 55))}, driver.Summary{Cost: costOfLines()}
	unknown := driver.Summary{Cost: pricing.Unpriced("us-west-2", "denied")}
	for want, stacks := range map[string][]driver.Summary{
		"Total: $220 an hour, and $220 until expiry.":                               {expiring, expiring, empty},
		"Total: $165 an hour, and $110 until expiry for those that have time left.": {expiring, forever},
		"Total: at least $110 an hour, and at least $110 until expiry.":             {expiring, unknown},
		"Total: unknown.":    {empty, unknown},
		"Total: $0 an hour.": {empty},
	} {
		assert.Equal(t, []string{want}, totalLines(stacks, now))
	}
}

func linesOf(write func(line func(string, ...any))) string {
	var out strings.Builder
	write(func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) })
	return out.String()
}

func TestTheTotalAfterADestroySaysThatItIsAnEstimateAndOfWhat(t *testing.T) {
	text := func(s *driver.Spending) string {
		return linesOf(func(line func(string, ...any)) { writeSpending(line, s) })
	}
	assert.Empty(t, text(nil))
	assert.Equal(t, "What it cost in all is unknown: denied.\n", text(&driver.Spending{Unknown: "denied"}))
	assert.Equal(t, `It cost an estimated $331 in 10h0m, at today's list prices (6.0 node-hours in the last 2h0m, 0.5 unused hours of a hold).
That counts nodes, holds, the control plane and NAT; not volumes, traffic, or groups replaced over an hour ago.
It leaves out 1.0 node-hours in a Capacity Block, which was paid up front.
It leaves out nodes that terminated more than an hour ago: denied.
`, text(&driver.Spending{
		Currency: "USD", Total: new(331.0), Since: time.Now().Add(-10 * time.Hour), NodesSince: time.Now().Add(-2 * time.Hour),
		NodeHours: 6, PrepaidNodeHours: 1, UnusedHoldHours: 0.5, NoHistory: "denied",
	}))
}

func TestReapShowsWhatADueStackRunsAndWhatADestroyedOneCost(t *testing.T) {
	due := driver.Summary{Name: "a", Account: "111122223333", Region: "us-west-2", Cost: costOfLines(nodesLine("gpu", 2, pricing.Held, 110))}
	assert.Equal(t, `would-destroy a: it expired
              account 111122223333, us-west-2: gpu 2 × p5.48xlarge (held), cost $110 an hour
destroyed     b: it expired
              it cost an estimated $331 in all, at today's list prices
`, linesOf(func(line func(string, ...any)) {
		writeReaped(line, []driver.Reaped{
			{Summary: due, Outcome: driver.WouldDestroy, Reason: "it expired"},
			{Summary: driver.Summary{Name: "b"}, Outcome: driver.Destroyed, Reason: "it expired", Spent: &driver.Spending{Currency: "USD", Total: new(331.0)}},
		})
	}))
}
