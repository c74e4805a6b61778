// Package nodegroups is the Pulumi component for one group of nodes: its
// placement, launch template, Auto Scaling or managed group, the wait for its
// devices, and the Drain that cleans up after its instances.
package nodegroups

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/ec2"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/infra"
	"github.com/efastack/efastack/internal/nodes/userdata"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// Args says where a node group belongs.
type Args struct {
	// Cluster is the cluster to join. The group's settings are in its site's spec.
	Cluster *infra.Cluster
	Inputs
}

// Inputs add what the program itself creates to a group's settings.
type Inputs struct {
	// SecurityGroupIDs are for every network interface, besides the cluster's group and the spec's.
	SecurityGroupIDs pulumi.StringArrayInput
	// PolicyARNs are attached to the group's role, besides the spec's. New waits until they exist.
	PolicyARNs pulumi.StringArrayInput
}

// NodeGroup is a set of identical nodes. With EFA, they are in one zone.
type NodeGroup struct {
	pulumi.ResourceState
	// Zone is the zone's name in this account, and ZoneID its ID. Of several zones, it is the first by ID.
	Zone, ZoneID pulumi.StringOutput
	// AutoScalingGroup is the name of the group that holds the instances. EKS makes a managed group's.
	AutoScalingGroup pulumi.StringOutput
	// RoleARN is the nodes' role, and SubnetID their subnet in Zone.
	RoleARN, SubnetID pulumi.StringOutput
	// Zones are the names of all of the group's zones, and SubnetIDs its subnet in each.
	Zones, SubnetIDs pulumi.StringArrayOutput
	// EFAs, GPUs and NeuronDevices are the numbers on each node. GPUs counts NVIDIA's.
	EFAs, GPUs, NeuronDevices int
	// Ready is what a workload should depend on: it exists once every node is Ready with its devices.
	Ready pulumi.Resource
}

// builder holds what the parts of one group share.
type builder struct {
	ctx     *pulumi.Context
	parent  pulumi.ResourceOption
	cluster *infra.Cluster
	site    *infra.Site
	group   spec.NodeGroup
	setup   infra.NodeGroupSetup

	// securityGroups are those besides the cluster's.
	securityGroups    pulumi.StringArrayOutput
	hasSecurityGroups bool
	placement         *provider.Placement
	subnets           pulumi.StringArrayOutput
	size              infra.Size
	placementGroup    pulumi.StringOutput // empty for none
	boot              boot
	drain             *provider.Drain
}

// New declares the node group that has the given name in the spec.
func New(ctx *pulumi.Context, name string, args Args, opts ...pulumi.ResourceOption) (*NodeGroup, error) {
	if args.Cluster == nil {
		return nil, errors.New("nodegroups.Args needs a Cluster")
	}
	setup, err := args.Cluster.NodeGroupSetup(name)
	if err != nil {
		return nil, err
	}
	site := args.Cluster.Site
	g := &NodeGroup{EFAs: setup.Layout.EFAs(), GPUs: setup.GPUs, NeuronDevices: setup.NeuronDevices}
	if err := ctx.RegisterComponentResource("efastack:nodegroups:NodeGroup", setup.Name, g, slices.Concat(setup.Options, opts)...); err != nil {
		return nil, err
	}
	if args.PolicyARNs != nil {
		attached, err := args.Cluster.AttachPolicies(ctx, setup, args.PolicyARNs)
		if err != nil {
			return nil, err
		}
		setup.DependsOn = slices.Concat(setup.DependsOn, attached)
	}
	b := &builder{
		ctx: ctx, parent: pulumi.Parent(g), cluster: args.Cluster, site: site, setup: setup,
		group: userdata.OfStack(setup.Spec, site.Spec.Cluster, site.Stack), securityGroups: joined(setup.Spec.SecurityGroups, args.SecurityGroupIDs),
		hasSecurityGroups: len(setup.Spec.SecurityGroups) > 0 || args.SecurityGroupIDs != nil,
	}
	if g.AutoScalingGroup, err = b.build(); err != nil {
		return nil, fmt.Errorf("node group %s: %w", name, err)
	}
	g.Zone, g.ZoneID, g.RoleARN, g.SubnetID = b.placement.ZoneName, b.placement.ZoneID, setup.RoleARN, b.subnets.Index(pulumi.Int(0))
	g.Zones, g.SubnetIDs = b.placement.ZoneNames, b.subnets
	if b.held() {
		if err := setup.Placement.Holds.NewGroupRelease(ctx, setup.Name, name, b.size.Desired, g.AutoScalingGroup, b.parent); err != nil {
			return nil, err
		}
	}
	maxCount := 0
	if b.autoscaled() {
		maxCount = b.size.Max
	}
	g.Ready, err = provider.NewFabric(ctx, setup.Name, provider.FabricArgs{
		Account: site.Account, ClusterName: args.Cluster.Name, Options: site.Spec.Fabric,
		NodeGroup: name, Count: b.size.Min, MaxCount: maxCount, EFAs: g.EFAs, AutoScalingGroup: g.AutoScalingGroup,
		ZoneID: commaSeparated(b.placement.ZoneIDs), Spread: len(b.group.Zones) > 0,
		Guest: setup.Drain.Guest, Stack: setup.Drain.Stack, StackID: setup.Drain.StackID,
	}, b.parent)
	if err != nil {
		return nil, err
	}
	args.Cluster.FinishAfter(g.Ready)
	return g, ctx.RegisterResourceOutputs(g, pulumi.Map{"zone": g.Zone, "efaCount": pulumi.Int(g.EFAs), "autoScalingGroup": g.AutoScalingGroup})
}

// joined returns the spec's IDs, then those of the input that it lacks.
func joined(plain []string, input pulumi.StringArrayInput) pulumi.StringArrayOutput {
	if input == nil {
		input = pulumi.StringArray{}
	}
	return input.ToStringArrayOutput().ApplyT(func(more []string) []string {
		all := slices.Clone(plain)
		for _, id := range more {
			if !slices.Contains(all, id) {
				all = append(all, id)
			}
		}
		return all
	}).(pulumi.StringArrayOutput)
}

func commaSeparated(list pulumi.StringArrayOutput) pulumi.StringOutput {
	return list.ApplyT(func(items []string) string { return strings.Join(items, ", ") }).(pulumi.StringOutput)
}

// build declares the group's parts and returns its Auto Scaling group's name.
func (b *builder) build() (name pulumi.StringOutput, err error) {
	if b.size, err = b.cluster.Size(b.ctx, b.setup); err != nil {
		return name, err
	}
	if err := b.place(); err != nil {
		return name, err
	}
	if b.boot, err = b.newBoot(); err != nil {
		return name, err
	}
	b.drain, err = provider.NewNodeDrain(b.ctx, b.setup.Name, provider.NodeDrainArgs{
		DrainArgs: b.setup.Drain, NodeGroup: b.group.Name,
		ClusterSecurityGroup: b.cluster.SecurityGroupID, Launch: b.launchInputs(),
	}, b.parent, pulumi.DependsOn(b.setup.DependsOn))
	if err != nil {
		return name, err
	}
	template, err := b.newLaunchTemplate()
	if err != nil {
		return name, err
	}
	version := pulumi.Sprintf("%d", template.LatestVersion)
	if b.group.CapacityReservation != "" && !b.held() { // A hold's placement group is never another account's.
		if version, err = b.placement.TemplateVersion(b.ctx, b.setup.Name, template.ID().ToStringOutput(), version, b.parent); err != nil {
			return name, err
		}
	}
	opts := []pulumi.ResourceOption{
		b.parent,
		pulumi.DependsOn(append([]pulumi.Resource{b.drain.Resource}, b.setup.DependsOn...)),
		// Old and new nodes cannot share a reservation, nor their groups a name.
		pulumi.DeleteBeforeReplace(true),
		// A GPU instance can take half an hour to terminate.
		pulumi.Timeouts(&pulumi.CustomTimeouts{Delete: "90m"}),
	}
	if b.group.Managed {
		return b.newManagedGroup(template, version, opts)
	}
	return b.newAutoScalingGroup(template, version, opts)
}

func (b *builder) held() bool { return b.group.CapacityReservation == spec.HoldReservation }

// place declares the Placement and, if the group needs its own, a placement group.
func (b *builder) place() (err error) {
	b.placement, err = provider.NewPlacement(b.ctx, b.setup.Name, b.setup.Placement, b.parent)
	if err != nil {
		return err
	}
	b.subnets = b.setup.Subnets(b.placement.ZoneIDs)

	// A reservation's placement group is fixed at its creation. Instances in any other placement group would not
	// use the reservation.
	b.placementGroup = b.placement.PlacementGroup
	if b.group.CapacityReservation != "" || !b.group.PlacementGroup.Enabled() || b.setup.Layout.EFAs() == 0 || !b.setup.ClusterPlacement {
		return nil
	}
	// It is named for the zone, which it cannot leave. It outlives the Drain, since
	// EC2 deletes none while an instance in it is still shutting down.
	own, err := ec2.NewPlacementGroup(b.ctx, b.setup.Name, &ec2.PlacementGroupArgs{
		Name: b.name(b.placement.ZoneID), Strategy: pulumi.String("cluster"), Tags: b.tags(),
	}, b.parent)
	if err != nil {
		return err
	}
	b.placementGroup = own.Name
	return nil
}

// name returns an AWS name that changes with version. It is made from the stack's, since stacks can share a cluster.
func (b *builder) name(version pulumi.StringOutput) pulumi.StringOutput {
	return version.ApplyT(func(version string) string {
		return spec.GroupResourceName(spec.ClusterName(b.site.Stack), b.group.Name, version)
	}).(pulumi.StringOutput)
}

func (b *builder) tags() pulumi.StringMap {
	tags := b.site.Tags(spec.ClusterName(b.site.Stack) + "-" + b.group.Name)
	maps.Copy(tags, pulumi.ToStringMap(b.group.Tags))
	tags[spec.TagNodeGroup] = pulumi.String(b.group.Name)
	return tags
}

// generationTags are the tags by which the Drain and Kubernetes recognise this group's resources.
func (b *builder) generationTags() pulumi.StringMap {
	tags := b.tags()
	tags[spec.TagGeneration] = b.drain.Generation
	tags["kubernetes.io/cluster/"+b.site.ClusterName] = pulumi.String("owned")
	return tags
}
