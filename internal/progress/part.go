// Package progress shows an up or a destroy on a terminal, as a live line for each part of the stack.
package progress

import (
	"cmp"
	"slices"
	"strings"
)

// Part is a part of a stack as people think of it, such as its network or one node group.
type Part struct {
	kind  kind
	group string
}

// kind orders the parts as an up creates them.
type kind int

const (
	hold kind = iota
	network
	access
	controlPlane
	nodeGroup
	other
	records
	drain
	byTag
	finalCheck
)

var kindNames = map[kind]string{
	hold: "capacity hold", network: "network", access: "access", controlPlane: "control plane", nodeGroup: "group",
	other: "other", records: "records", drain: "drain", byTag: "delete by tag", finalCheck: "final check",
}

func (p Part) String() string { return strings.TrimSpace(kindNames[p.kind] + " " + p.group) }

// Compare orders parts as an up creates them.
func (p Part) Compare(q Part) int {
	return cmp.Or(cmp.Compare(p.kind, q.kind), cmp.Compare(p.group, q.group))
}

// Resource is one of Pulumi's resources.
type Resource struct {
	// Type is Pulumi's, such as aws:ec2/subnet:Subnet.
	Type string
	Name string
	// Component is the name of its parent, if it has one.
	Component string
}

const (
	clusterType      = "aws:eks/cluster:Cluster"
	vpcType          = "aws:ec2/vpc:Vpc"
	scalingGroupType = "aws:autoscaling/group:Group"
	managedGroupType = "aws:eks/nodeGroup:NodeGroup"
	drainType        = "efastack:index:Drain"
	holdType         = "efastack:index:Hold"
	releaseType      = "efastack:index:HoldRelease"
	routeType        = "aws:ec2/route:Route"
	fabricType       = "efastack:index:Fabric"
)

var groupTypes = []string{
	scalingGroupType, managedGroupType, fabricType, "aws:ec2/launchTemplate:LaunchTemplate", "aws:ec2/placementGroup:PlacementGroup",
	"efastack:index:Placement", "efastack:index:ScalingTags", "efastack:index:TemplateVersion", "efastack:index:InstallerVersion",
	"efastack:index:GuestPlugins",
}

// Part goes by the resource's type, since a node group may have the name of another component.
func (r Resource) Part() Part {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(r.Type, prefix) })
	}
	switch {
	case r.Type == holdType, r.Type == releaseType:
		return Part{kind: hold}
	case slices.Contains(groupTypes, r.Type), r.IsNodeDrain():
		return Part{kind: nodeGroup, group: cmp.Or(r.Component, r.Name)}
	case is("aws:iam/", "aws:eks/access", "aws:eks/podIdentity", "efastack:index:EFARules"):
		return Part{kind: access}
	case is("aws:eks/", "aws:cloudwatch/logGroup", "efastack:index:AddonVersion"):
		return Part{kind: controlPlane}
	case is("aws:ec2/", "aws:vpc/"):
		return Part{kind: network}
	case is("efastack:", "efastack-guard:"):
		return Part{kind: records}
	}
	return Part{kind: other}
}

// HasNodes reports whether nodes terminate when the resource is replaced or deleted.
func (r Resource) HasNodes() bool {
	return r.Type == scalingGroupType || r.Type == managedGroupType || r.IsNodeDrain()
}

// IsVital reports whether it is the VPC or the cluster.
func (r Resource) IsVital() bool { return r.Type == vpcType || r.Type == clusterType }

// IsNodeDrain reports whether it is a node group's Drain.
func (r Resource) IsNodeDrain() bool { return r.Type == drainType && r.Name == r.Component }

func (r Resource) shortType() string { return r.Type[strings.LastIndex(r.Type, ":")+1:] }
