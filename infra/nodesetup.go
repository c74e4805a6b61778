package infra

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/efa"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// NodeGroupSetup is what a cluster has made ready for one node group. Package nodegroups builds on it.
type NodeGroupSetup struct {
	Spec spec.NodeGroup
	// Name and Options are for the group's component. The name is the group's, after that of a named site.
	Name    string
	Options []pulumi.ResourceOption

	// These describe each node. With several instance types, a number is the least of them.
	Layout                       efa.Layout
	Accelerator                  spec.Accelerator
	GPUs, NeuronDevices, MaxPods int
	// LocalDiskGB is the size of all of a node's local disks.
	VCPUs, LocalDiskGB int
	// BaseLayout and BaseMaxPods are what Layout and MaxPods would be if EC2 did not list each card's interface types.
	// They decide whether nodes are replaced, so that a change in EC2's answer replaces none.
	BaseLayout  efa.Layout
	BaseMaxPods int
	// ClusterPlacement says that the nodes can join a cluster placement group.
	ClusterPlacement bool

	// VPCRanges are the VPC's IPv4 ranges, sorted. They are set only for a stack with a proxy.
	VPCRanges []string

	RoleARN pulumi.StringOutput
	// InstanceProfileARN is for an unmanaged group. EKS makes a managed group's own.
	InstanceProfileARN pulumi.StringOutput

	Placement provider.PlacementArgs
	Drain     provider.DrainArgs
	// DependsOn is what the group must depend on: the network Drain, routes, rules, CNI and access entry.
	DependsOn []pulumi.Resource

	role role
	// subnets maps zone IDs to the group's own subnets, or else the stack's.
	subnets pulumi.StringMap
	// size has the config's count until [Cluster.Size] has been called.
	size Size
}

// Subnets returns the group's subnet in each of some zones. It waits for no other subnet, so that the preview of a new
// zone does not make it unknown.
func (s NodeGroupSetup) Subnets(zoneIDs pulumi.StringArrayOutput) pulumi.StringArrayOutput {
	return subnetsIn(s.subnets, zoneIDs)
}

// Size is what a node group's Auto Scaling or managed group is declared with.
type Size struct {
	Min, Max, Desired int
	// Autoscaled says that Desired is an autoscaler's, which an update must leave alone.
	Autoscaled bool
}

// Size returns a node group's size. For a group with a maxCount it asks AWS. Package nodegroups calls it.
func (c *Cluster) Size(ctx *pulumi.Context, group NodeGroupSetup) (Size, error) {
	size, err := capacity.New(c.Site.cfg).Size(ctx.Context(), c.Site.Stack, c.Site.ClusterName, group.Spec)
	stored := c.groups[group.Spec.Name]
	stored.size = Size(size)
	c.groups[group.Spec.Name] = stored
	return stored.size, err
}

// hasNodes reports whether any group has nodes after this up. Call it after the groups have been declared.
func (c *Cluster) hasNodes() bool {
	return slices.ContainsFunc(c.Site.Spec.NodeGroups, func(g spec.NodeGroup) bool { return c.groups[g.Name].size.Desired > 0 })
}

// NodeGroupSetup returns the set-up of the node group that has the given name in the spec.
func (c *Cluster) NodeGroupSetup(name string) (NodeGroupSetup, error) {
	setup, ok := c.groups[name]
	if !ok {
		return setup, fmt.Errorf("node group %q is not in the spec that NewSite was given: add it to NodeGroups", name)
	}
	return setup, nil
}

// FinishAfter makes what [Cluster.Finish] declares wait for a node group's readiness.
func (c *Cluster) FinishAfter(ready pulumi.Resource) { c.ready = append(c.ready, ready) }

func (c *Cluster) newNodeGroupSetup(group spec.NodeGroup) NodeGroupSetup {
	site := c.Site
	facts, request := site.survey.Groups[group.Name], site.request(group)
	baseLayout, baseMaxPods := base(group, facts)
	subnets := c.VPC.PrivateSubnets
	if len(group.Subnets) > 0 {
		subnets = pulumi.StringMap{}
		for _, zone := range facts.Zones {
			subnets[zone.ID] = site.network.id(zone.SubnetID, site.network.unknownVPC)
		}
	}
	return NodeGroupSetup{
		Name: site.prefix + group.Name, Options: site.componentOptions(),
		Spec: group, Layout: facts.Layout, Accelerator: facts.Accelerator, ClusterPlacement: facts.ClusterPlacement,
		GPUs: facts.GPUs, NeuronDevices: facts.NeuronDevices, MaxPods: facts.MaxPods, BaseLayout: baseLayout, BaseMaxPods: baseMaxPods,
		VCPUs: facts.VCPUs, LocalDiskGB: facts.LocalGB, VPCRanges: site.survey.VPCRanges, subnets: subnets, size: Size{Desired: group.Count},
		Placement: provider.PlacementArgs{Account: site.Account, Request: request, Holds: site.holds}, Drain: site.drainArgs(c.VPC),
	}
}

func base(group spec.NodeGroup, facts capacity.Group) (layout efa.Layout, maxPods int) {
	hardware := facts.Hardware
	hardware.InterfaceTypes = nil
	layout, err := efa.Plan(hardware, group.EFA)
	if err != nil || slices.Equal(layout.Interfaces, facts.Layout.Interfaces) {
		return facts.Layout, facts.MaxPods
	}
	return layout, cmp.Or(group.MaxPods, hardware.MaxPods(layout))
}
