package driver

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/spec"
)

// Plan is what an Up would do.
type Plan struct {
	// Changes is empty if the stack is as its spec says.
	Changes []Change `json:"changes"`
	// New says that the stack has no resources yet.
	New bool `json:"new"`
	// NodeGroups are as they would be afterwards, in the spec's order.
	NodeGroups []PlannedGroup `json:"nodeGroups"`
	// Findings are the preflight's.
	Findings []Finding `json:"findings"`
	// Account and Region are where the stack is, or would be.
	Account string `json:"account"`
	Region  string `json:"region"`
	// GuestOf is the existing cluster of a stack that has only node groups.
	GuestOf string `json:"guestOf,omitzero"`
	// RemovedGroups are the node groups that the stack has and the spec has not. Their Count is 0.
	RemovedGroups []PlannedGroup `json:"removedGroups,omitzero"`
	// Cost is what the stack would cost afterwards. OldCost is what it costs now, and is nil for a new stack.
	Cost    *Cost `json:"cost"`
	OldCost *Cost `json:"oldCost,omitzero"`
	// TTL is how long after the Up the stack would expire, or 0 for never.
	TTL spec.Duration `json:"ttl,omitzero"`
	// CostUntilExpiry is the hourly cost times the TTL. It is nil if the cost is unknown, or the stack never expires.
	CostUntilExpiry *float64 `json:"costUntilExpiry"`
}

// PlannedGroup is a node group in a Plan.
type PlannedGroup struct {
	Name          string   `json:"name"`
	InstanceTypes []string `json:"instanceTypes"`
	Count         int      `json:"count"`
	// OldCount is how many nodes the group has now. It is nil for a group that the stack does not have yet, and if
	// its nodes could not be listed.
	OldCount *int `json:"oldCount,omitzero"`
	// Capacity is how its nodes are bought: on-demand, spot, reserved, held or capacity-block.
	Capacity string `json:"capacity"`
	// MinCount and MaxCount are set for a group whose size is an autoscaler's. Count is then only its first size.
	MinCount int `json:"minCount,omitempty"`
	MaxCount int `json:"maxCount,omitempty"`
	// Zone is the name of the zone that Up would try first. It is empty if that cannot be known yet.
	Zone string `json:"zone,omitempty"`
	// Zones is set for a group that spans zones. Zone is then the first.
	Zones []string `json:"zones,omitempty"`
	// GPUs, NeuronDevices and EFAs are each node's.
	GPUs          int `json:"gpus"`
	NeuronDevices int `json:"neuronDevices"`
	EFAs          int `json:"efas"`
}

// Change is one resource's part in a Plan.
type Change struct {
	// Op is create, update, replace or delete.
	Op string `json:"op"`
	// Type is the Pulumi type, such as aws:ec2/subnet:Subnet.
	Type string `json:"type"`
	Name string `json:"name"`
	// Component is the name of the component that it is part of: vpc, cluster or a node group's.
	Component string `json:"component,omitempty"`
	// Properties are the inputs that changed; for a replacement, those that force it.
	Properties []string `json:"properties,omitempty"`
}

// Label is the resource's short type and its name, such as "Subnet vpc-private-usw2-az1".
func (c Change) Label() string { return c.Type[strings.LastIndex(c.Type, ":")+1:] + " " + c.Name }

// Preview returns what Up would do, and changes nothing. A stack that does not exist is previewed
// in a temporary backend, so that none is left behind. What the preflight finds is no error here.
// If the engine fails, the error comes with the plan's node groups and findings, which often say why.
func (s *Stack) Preview(ctx context.Context, wanted spec.Spec) (Plan, error) {
	run, err := s.prepare(ctx, wanted)
	if err != nil {
		return Plan{}, err
	}
	if !run.exists {
		backend, err := os.MkdirTemp(s.scratch, "backend")
		if err != nil {
			return Plan{}, err
		}
		if run.stack, err = s.create(ctx, "file://"+filepath.ToSlash(backend)); err != nil {
			return Plan{}, err
		}
	}
	if err := s.writeConfig(run.stack.Workspace().WorkDir(), run.stored, wanted, run.args.Identity); err != nil {
		return Plan{}, err
	}
	findings := start(func() []Finding {
		found, _ := s.check(ctx, run)
		return found
	})
	cost := start(func() *Cost { return preflight.Cost(ctx, run.cfg, s.Name(), wanted, run.args.Survey) })
	costNow := start(func() *Cost {
		if !run.hasRecord() {
			return nil
		}
		return run.costNow(ctx, run.cfg, pricing.New(run.cfg))
	})
	account := start(func() string {
		if run.hasRecord() {
			return run.record.Account.ID
		}
		caller, _ := awsconfig.Caller(ctx, run.cfg) // The program asks too, and reports any failure.
		return caller.AccountID
	})
	j, err := s.operate(run.stack, run.program, func(stream chan<- events.EngineEvent) error {
		_, err := run.stack.Preview(ctx, optpreview.EventStreams(stream), optpreview.Parallel(parallel))
		return err
	})
	plan := Plan{
		New: len(run.deployment.Resources) == 0, NodeGroups: []PlannedGroup{}, Findings: findings(),
		Account: account(), Region: run.cfg.Region, GuestOf: wanted.WithDefaults().Cluster.Name, TTL: run.args.Spec.TTL,
	}
	if err == nil {
		plan.Changes = append([]Change{}, j.changes...)
	}
	for _, g := range wanted.WithDefaults().NodeGroups {
		plan.NodeGroups = append(plan.NodeGroups, plannedGroup(g, run.args.Survey.Groups[g.Name], j.zones[g.Name]))
	}
	old := costNow()
	if old != nil && err == nil && len(plan.Changes) == 0 {
		old = cost() // The two are worked out differently, and a difference would read as a change.
	}
	plan.setCosts(old, cost())
	plan.setOldGroups(run.plans())
	return plan, err
}

func plannedGroup(g spec.NodeGroup, facts capacity.Group, zoneIDs []string) PlannedGroup {
	group := PlannedGroup{
		Name: g.Name, InstanceTypes: g.Types(), Count: g.Count,
		GPUs: facts.GPUs, NeuronDevices: facts.NeuronDevices, EFAs: facts.Layout.EFAs(),
	}
	if !g.Paused {
		group.MinCount, group.MaxCount = g.MinCount, g.MaxCount
	}
	for _, id := range zoneIDs {
		zone, _ := capacity.FindZone(facts.Zones, id)
		group.Zone = cmp.Or(group.Zone, zone.Name)
		if len(g.Zones) > 0 {
			group.Zones = append(group.Zones, zone.Name)
		}
	}
	return group
}

// noteCause fills in the properties of a replacement that a dependency forced. The engine names them only in the
// later create-replacement step.
func noteCause(changes []Change, step apitype.StepEventMetadata) {
	if step.Op != apitype.OpCreateReplacement {
		return
	}
	for i, c := range changes {
		if c.Op == string(apitype.OpReplace) && c.Type == step.Type && c.Name == resource.URN(step.URN).Name() && c.Properties == nil {
			changes[i].Properties = slices.Sorted(slices.Values(step.Keys))
		}
	}
}

func changeOf(step apitype.StepEventMetadata) (Change, bool) {
	if !isReal(step) || !slices.Contains([]apitype.OpType{apitype.OpCreate, apitype.OpUpdate, apitype.OpReplace, apitype.OpDelete}, step.Op) {
		return Change{}, false
	}
	change := Change{Op: string(step.Op), Type: step.Type, Name: resource.URN(step.URN).Name()}
	state := step.New
	if state == nil {
		state = step.Old
	}
	if parent := resource.URN(state.Parent); parent != "" && parent.Type() != stackType {
		change.Component = parent.Name()
	}
	for path, diff := range step.DetailedDiff {
		forces := diff.Kind == apitype.DiffAddReplace || diff.Kind == apitype.DiffUpdateReplace || diff.Kind == apitype.DiffDeleteReplace
		if forces || step.Op == apitype.OpUpdate {
			change.Properties = append(change.Properties, path)
		}
	}
	if change.Properties == nil && step.Op == apitype.OpReplace {
		change.Properties = step.Keys
	}
	if change.Properties == nil && step.Op == apitype.OpUpdate {
		change.Properties = step.Diffs
	}
	slices.Sort(change.Properties)
	return change, true
}
