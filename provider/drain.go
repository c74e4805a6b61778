package provider

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/spec"
)

const drainType = "efastack:index:Drain"

// DrainArgs says what a Drain guards.
type DrainArgs struct {
	Account Account
	// Stack is the value of the stack's spec.TagStack.
	Stack string
	// StackID is that of its spec.TagID, if it has one.
	StackID string
	// Cluster is the cluster's name. It is plain text, since the network Drain precedes the cluster.
	Cluster string
	// Guest says that the cluster is not the stack's. The Drain then removes only what the stack's own nodes leaked,
	// and does not wait for the cluster to go.
	Guest   bool
	VPC     pulumi.StringInput
	Cleanup spec.Cleanup
	// ExistingRoles is as in [cleanup.Scope]. Only the network Drain reads it.
	ExistingRoles bool
}

// NetworkDrainArgs describes the Drain that runs between the cluster and its network.
type NetworkDrainArgs struct {
	DrainArgs
	// OwnVPC says that the stack made the VPC.
	OwnVPC bool
	// NodeRoles names the roles to remove from instance profiles that others created.
	NodeRoles []string
	// LogGroup names the log group that is deleted after the Drain, if there is one.
	LogGroup string
}

// NodeDrainArgs describes the Drain that runs after one node group's instances terminate.
type NodeDrainArgs struct {
	DrainArgs
	NodeGroup            string
	ClusterSecurityGroup pulumi.StringInput
	// Launch is whatever cannot change on a running node, under names that a preview can show.
	Launch pulumi.StringMap
}

// Drain is the pre-destroy hook: deleting it removes what leaked from the resources that depend on it. It evicts
// no pods.
type Drain struct {
	pulumi.Resource
	// Generation is a node Drain's digest of what it guards. Tag the nodes with it, and put it in the
	// name of their group: that makes the engine delete the group before it replaces the Drain.
	Generation pulumi.StringOutput
}

type drainInputs struct {
	Account              Account           `json:"account"`
	Stack                string            `json:"stack"`
	StackID              string            `json:"stackId,omitempty"`
	Cluster              string            `json:"cluster"`
	Guest                bool              `json:"guest,omitempty"`
	VPC                  string            `json:"vpcId"`
	OwnVPC               bool              `json:"ownVpc,omitempty"`
	NodeRoles            []string          `json:"nodeRoles,omitempty"`
	ExistingRoles        bool              `json:"existingRoles,omitempty"`
	LogGroup             string            `json:"logGroup,omitempty"`
	NodeGroup            string            `json:"nodeGroup,omitempty"`
	ClusterSecurityGroup string            `json:"clusterSecurityGroupId,omitempty"`
	Launch               map[string]string `json:"launch,omitempty"`
	Settings             drainSettings     `json:"cleanup"`
}

type drainSettings struct {
	TimeoutSeconds     float64 `json:"timeoutSeconds"`
	TerminateInstances bool    `json:"terminateInstances,omitempty"`
	DeleteVolumes      bool    `json:"deleteVolumes,omitempty"`
	DeleteSnapshots    bool    `json:"deleteSnapshots,omitempty"`
	Metrics            bool    `json:"metrics,omitempty"`
}

type drainResult struct {
	Generation string `json:"generation,omitempty"`
}

type drainState = framework.State[drainInputs, drainResult]

// NewNetworkDrain declares the network Drain. Make it depend on the subnets, gateway and roles, and
// make the cluster and every node group depend on it.
func NewNetworkDrain(ctx *pulumi.Context, name string, args NetworkDrainArgs, opts ...pulumi.ResourceOption) (*Drain, error) {
	in := args.inputs()
	in.OwnVPC, in.NodeRoles, in.ExistingRoles, in.LogGroup = args.OwnVPC, args.NodeRoles, args.ExistingRoles, args.LogGroup
	return newDrain(ctx, name, in, pulumi.Map{"vpcId": args.VPC}, opts)
}

// NewNodeDrain declares a node group's Drain. A change to its launch inputs or to the cluster's
// security group replaces it, deleting first, so that a reservation is free before new nodes ask.
func NewNodeDrain(ctx *pulumi.Context, name string, args NodeDrainArgs, opts ...pulumi.ResourceOption) (*Drain, error) {
	in := args.inputs()
	in.NodeGroup = args.NodeGroup
	return newDrain(ctx, name, in,
		pulumi.Map{"vpcId": args.VPC, "clusterSecurityGroupId": args.ClusterSecurityGroup, "launch": args.Launch},
		append(opts, pulumi.DeleteBeforeReplace(true)))
}

func (a DrainArgs) inputs() drainInputs {
	timeout := cmp.Or(a.Cleanup.Timeout, spec.Spec{}.WithDefaults().Cleanup.Timeout)
	return drainInputs{Account: a.Account, Stack: a.Stack, StackID: a.StackID, Cluster: a.Cluster, Guest: a.Guest, Settings: drainSettings{
		TimeoutSeconds:     time.Duration(timeout).Seconds(),
		TerminateInstances: a.Cleanup.TerminateInstances,
		DeleteVolumes:      a.Cleanup.DeleteVolumes,
		DeleteSnapshots:    a.Cleanup.DeleteSnapshots,
		Metrics:            a.Cleanup.Metrics,
	}}
}

func newDrain(ctx *pulumi.Context, name string, in drainInputs, late pulumi.Map, opts []pulumi.ResourceOption) (*Drain, error) {
	r, err := framework.Register(ctx, drainType, name, in, late, opts)
	if err != nil {
		return nil, err
	}
	return &Drain{Resource: r, Generation: framework.Pick(r, func(d drainResult) string { return d.Generation }).(pulumi.StringOutput)}, nil
}

var drainKind = framework.Kind[drainInputs, drainResult]{
	Replaces: []string{"vpcId", "cluster", "nodeGroup", "clusterSecurityGroupId", "launch"},
	ReadOnly: true,
	Apply: func(ctx context.Context, c framework.Call, old *drainState, in drainInputs) (drainResult, error) {
		if err := in.check(ctx, c); err != nil {
			return drainResult{}, err
		}
		if old != nil {
			return old.Result, nil
		}
		if in.NodeGroup == "" {
			return drainResult{}, nil
		}
		parts := []any{in.VPC, in.Cluster, in.NodeGroup, in.ClusterSecurityGroup, in.Launch}
		if in.Guest {
			// A stale state deletes groups by name. For any other stack, its cluster's security group keeps two lives apart.
			parts = append(parts, in.StackID)
		}
		guarded, err := json.Marshal(parts)
		return drainResult{Generation: fmt.Sprintf("%.5x", sha256.Sum256(guarded))}, err
	},
	Refresh: func(ctx context.Context, c framework.Call, old drainState) (drainResult, error) {
		return old.Result, old.Inputs.refuseStale(ctx, c)
	},
	Remove: drain,
}

// ofStack is false for a Drain that a user's program has put on a cluster of its own.
func (in drainInputs) ofStack() bool {
	return in.Stack != "" && (in.Guest || in.Cluster == spec.ClusterName(in.Stack))
}

// refuseStale covers what the guard cannot: a state from before the guard existed, two stacks that both have no ID,
// and what a later stack of the name has left behind. A Drain is deleted before each resource that it checks.
func (in drainInputs) refuseStale(ctx context.Context, c framework.Call) error {
	// An up has already passed the guard.
	if c.Updating || !in.ofStack() {
		return nil
	}
	s := cleanup.Stack{Name: in.Stack, ID: in.StackID, Untagged: true, VPC: in.VPC, ClusterGroup: in.ClusterSecurityGroup}
	// An instance profile has its role's name.
	return refuseStale(ctx, c, in.Account, s, append([]string{in.LogGroup, in.Launch["placementGroup"]}, in.NodeRoles...)...)
}

func drain(ctx context.Context, c framework.Call, old drainState) (err error) {
	if old.Inputs, err = old.Inputs.withAccount(ctx, c); err != nil {
		return err
	}
	if err := old.Inputs.refuseStale(ctx, c); err != nil {
		return err
	}
	cfg, err := old.Inputs.Account.connect(ctx, c)
	if err != nil {
		return err
	}
	scope, settings := old.Inputs.scope(), old.Inputs.Settings
	scope.Generation, scope.AwaitClusterGone = old.Result.Generation, old.Inputs.NodeGroup == "" && !scope.Guest
	if scope.AwaitClusterGone && old.Inputs.ofStack() {
		awaitClusterDeletion(ctx, cfg, scope.Cluster, c.Say)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(settings.TimeoutSeconds*float64(time.Second)))
	defer cancel()
	cleaner := cleanup.New(cfg, cleanup.Options{Progress: c.Say, Metrics: settings.Metrics})
	if deletesData := scope.DeleteVolumes || scope.DeleteSnapshots; deletesData && scope.AwaitClusterGone && old.Inputs.ofStack() {
		// A stack's roles, or its anchor, outlive this Drain. If nothing of it is left, data under its cluster's name may be a later stack's.
		found, err := cleaner.Identify(ctx, cleanup.Stack{Name: scope.Stack, ID: scope.StackID, Untagged: scope.StackID == ""})
		if err != nil {
			return err
		}
		if !found.Exists {
			scope.DeleteVolumes, scope.DeleteSnapshots = false, false
		}
	}
	_, err = cleaner.Drain(ctx, scope)
	return err
}

func (in drainInputs) scope() cleanup.Scope {
	return cleanup.Scope{
		VPC: in.VPC, Cluster: in.Cluster, Stack: in.Stack, StackID: in.StackID, Guest: in.Guest, OwnVPC: in.OwnVPC, NodeRoles: in.NodeRoles,
		ExistingRoles:      in.ExistingRoles,
		TerminateInstances: in.Settings.TerminateInstances, DeleteVolumes: in.Settings.DeleteVolumes, DeleteSnapshots: in.Settings.DeleteSnapshots,
	}
}
