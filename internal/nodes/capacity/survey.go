package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/efastack/efastack/efa"
	"github.com/efastack/efastack/internal/nodes/userdata"
	"github.com/efastack/efastack/spec"
)

// Survey holds the facts that decide which resources a stack has. They rarely
// change, so two previews agree.
type Survey struct {
	// Cluster is the existing cluster that the spec names. It is nil if there is none, or it can take no nodes.
	Cluster *Cluster
	// Zones are those that EKS can use, by ID. In an existing VPC, they are its subnets' zones.
	Zones []Zone
	// Excluded are those that vpc.excludeZones names. Zones lacks them.
	Excluded []Zone
	// VPCRanges are the VPC's IPv4 ranges, sorted. They are set only for a stack with a proxy.
	VPCRanges []string
	// Groups has each node group that is free of problems, by name.
	Groups map[string]Group
}

// Group describes a node group's instances. With several types, each figure is
// the minimum across them, so that every node meets it.
type Group struct {
	InstanceType
	Layout  efa.Layout
	MaxPods int
	// Zones are the zones that sell the group's types: those with the most first, then by ID. If the group has
	// subnets of its own, they are those subnets' zones.
	Zones []Zone
}

// node returns what the user data of g's nodes is made from.
func (f Group) node(g spec.NodeGroup, proxy spec.Proxy) userdata.Node {
	return userdata.Node{Group: g, EFA: f.Layout.EFAs() > 0, Accelerator: f.Accelerator, MaxPods: f.MaxPods, Proxy: proxy}
}

// longestLabel stands for the stack's name, which a survey does not know.
var longestLabel = strings.Repeat("x", 63)

// sold is an instance type with the IDs of the zones that sell it.
type sold struct {
	InstanceType
	zones   []string
	unknown spec.Problems
}

// Survey looks up the zones and instance types that s needs. If AWS's answers
// show mistakes in s, it returns [spec.Problems] and the rest of the Survey. s
// need not be valid: values too malformed to look up are left to [spec.Spec.Validate].
func (c *Client) Survey(ctx context.Context, s spec.Spec) (*Survey, error) {
	s = s.WithDefaults()
	cluster, refused, err := c.existingCluster(ctx, s)
	if err != nil {
		return nil, err
	}
	s = (&Survey{Cluster: cluster}).Resolve(s)
	var (
		zones   []Zone
		subnets []types.Subnet
		ranges  []string
		groups  = s.NodeGroups[:min(len(s.NodeGroups), spec.MaxNodeGroups)]
		catalog = map[string]*sold{}
		shared  = s.VPC.ID != "" && len(s.VPC.Subnets) > 0
	)
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	calls.Go(func() (err error) {
		zones, err = c.regionZones(ctx)
		return err
	})
	if s.VPC.ID != "" {
		calls.Go(func() (err error) {
			subnets, err = c.NamedSubnets(ctx, s.VPC, groups)
			return err
		})
	}
	switch {
	case s.Proxy.URL == "":
	case s.VPC.ID != "":
		calls.Go(func() (err error) {
			ranges, err = c.vpcRanges(ctx, s.VPC.ID)
			return err
		})
	case s.VPC.CIDR != "":
		ranges = []string{s.VPC.CIDR}
	}
	for _, g := range groups {
		for _, name := range surveyable(g) {
			if catalog[name] == nil {
				entry := &sold{}
				catalog[name] = entry
				calls.Go(func() error { return c.lookUp(ctx, name, entry) })
			}
		}
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}

	excluded, unknown := c.excludedZones(s.VPC, zones)
	region, least := slices.Clone(zones), 1
	if s.Cluster.Name == "" { // Only a control plane needs two zones, and is barred from some.
		least = 2
		// One that is also excluded goes below, so that a subnet in it is unused and not refused.
		zones = slices.DeleteFunc(zones, func(z Zone) bool { return slices.Contains(zonesWithoutEKS, z.ID) && !slices.Contains(excluded, z) })
	}
	survey := &Survey{Cluster: cluster, Zones: zones, Excluded: excluded, VPCRanges: ranges, Groups: map[string]Group{}}
	var problems spec.Problems
	if shared {
		survey.Zones, problems = c.subnetZones("vpc.subnets", s.VPC, subnets, zones)
		if cluster != nil && cluster.OwnSubnets {
			problems = cluster.blameForSubnets(problems)
		}
	}
	if len(problems) == 0 {
		survey.Zones, problems = without(survey.Zones, excluded, least)
		zones = survey.Zones // else compare with the region, so that one bad subnet is one problem
	}
	problems = slices.Concat(refused, problems, unknown)
	for i, g := range groups {
		usable, misplaced := zones, spec.Problems(nil)
		if len(g.Subnets) > 0 && s.VPC.ID != "" {
			usable, misplaced = c.ownZones(g, s.VPC.ID, subnets, region, excluded)
		}
		group, found := c.surveyGroup(g, catalog, usable)
		found = slices.Concat(misplaced, found, userdata.Check(group.node(userdata.OfStack(g, s.Cluster, longestLabel), s.Proxy)))
		for _, p := range found {
			p.Key = spec.GroupKey(i, p.Key)
			problems = append(problems, p)
		}
		if _, taken := survey.Groups[g.Name]; !taken && len(found) == 0 && len(group.Zones) > 0 {
			survey.Groups[g.Name] = group
		}
	}
	return survey, problems.Err()
}

// surveyable returns the group's types, unless Validate refuses them.
func surveyable(g spec.NodeGroup) []string {
	probe := spec.NodeGroup{Name: "probe", InstanceTypes: g.Types(), EFA: spec.EFA{Disabled: true}}
	if probe.Validate() != nil {
		return nil
	}
	return g.Types()
}

func (c *Client) lookUp(ctx context.Context, name string, into *sold) (err error) {
	into.InstanceType, err = c.InstanceType(ctx, name)
	if errors.As(err, &into.unknown) {
		return nil
	}
	if err == nil {
		into.zones, err = c.offerings(ctx, name)
	}
	return err
}

// surveyGroup returns problems whose keys are relative to the group.
func (c *Client) surveyGroup(g spec.NodeGroup, catalog map[string]*sold, zones []Zone) (Group, spec.Problems) {
	var (
		group    Group
		problems spec.Problems
		offered  = map[string]int{}
	)
	for i, name := range surveyable(g) {
		t := catalog[name]
		layout, found := c.layoutOf(g, t, zones)
		needsOtherImage := group.Arch != "" && (t.Arch != group.Arch || t.Accelerator != group.Accelerator)
		if len(found) == 0 && needsOtherImage {
			found = spec.Problems{{
				Key: "instanceType", Value: name, Message: "needs another image than " + group.Layout.InstanceType,
				Fix: "give it a group of its own",
			}}
		}
		for _, p := range found {
			if p.Key == "instanceType" && g.InstanceType == "" {
				p.Key = fmt.Sprintf("instanceTypes[%d]", i)
			}
			problems = append(problems, p)
		}
		if len(found) == 0 {
			group.include(t.InstanceType, layout)
		}
		for _, id := range t.zones {
			offered[id]++
		}
	}
	group.MaxPods = cmp.Or(g.MaxPods, group.MaxPods)
	group.Zones = slices.DeleteFunc(slices.Clone(zones), func(z Zone) bool { return offered[z.ID] == 0 })
	slices.SortStableFunc(group.Zones, func(a, b Zone) int { return offered[b.ID] - offered[a.ID] })

	problems = append(problems, group.checkZone(g, "zone", g.Zone, zones)...)
	for i, zone := range g.Zones {
		if zone != spec.AllZones {
			problems = append(problems, group.checkZone(g, fmt.Sprintf("zones[%d]", i), zone, zones)...)
		}
	}
	return group, problems
}

// checkZone says why g cannot run in a zone that its config names. usable are the zones that it has a subnet in.
func (f *Group) checkZone(g spec.NodeGroup, key, zone string, usable []Zone) spec.Problems {
	if _, ok := FindZone(f.Zones, zone); zone == "" || ok || len(f.Zones) == 0 {
		return nil
	}
	p := spec.Problem{Key: key, Value: zone, Message: "is not a zone that this cluster can use", Fix: "use one of " + zoneList(f.Zones)}
	if _, ok := FindZone(usable, zone); ok {
		p.Message = "does not sell " + strings.Join(g.Types(), " or ")
	} else if len(g.Subnets) > 0 {
		p.Message = "has none of the group's subnets"
	}
	return spec.Problems{p}
}

func (f *Group) include(t InstanceType, layout efa.Layout) {
	if f.Arch == "" {
		f.InstanceType, f.Layout, f.MaxPods = t, layout, t.MaxPods(layout)
		return
	}
	f.MaxPods = min(f.MaxPods, t.MaxPods(layout))
	f.VCPUs = min(f.VCPUs, t.VCPUs)
	f.GPUs = min(f.GPUs, t.GPUs)
	f.NeuronDevices = min(f.NeuronDevices, t.NeuronDevices)
	f.LocalDisks = min(f.LocalDisks, t.LocalDisks)
	f.LocalGB = min(f.LocalGB, t.LocalGB)
}

// layoutOf returns one type's layout, or why the group cannot use the type.
func (c *Client) layoutOf(g spec.NodeGroup, t *sold, zones []Zone) (efa.Layout, spec.Problems) {
	if t.unknown != nil {
		return efa.Layout{}, t.unknown
	}
	name := t.Hardware.InstanceType
	layout, err := efa.Plan(t.Hardware, g.EFA)
	problems, _ := errors.AsType[spec.Problems](err)
	add := func(key, value, message, fix string) {
		problems = append(problems, spec.Problem{Key: key, Value: value, Message: message, Fix: fix})
	}
	switch soldHere := slices.ContainsFunc(zones, func(z Zone) bool { return slices.Contains(t.zones, z.ID) }); {
	case len(t.zones) == 0:
		add("instanceType", name, "is sold in no zone of "+c.region, "choose another type or region")
	case !soldHere && len(g.Subnets) > 0:
		add("instanceType", name, "is sold in no zone of the group's subnets, only in "+strings.Join(t.zones, ", "),
			"choose another type, or list a private subnet there")
	case !soldHere:
		add("instanceType", name, "is sold in no zone that this cluster can use, only in "+strings.Join(t.zones, ", "),
			"choose another type, or list a private subnet there in vpc.subnets")
	case t.Arch != "x86_64" && t.Arch != "arm64":
		add("instanceType", name, "cannot be an EKS node", "choose a type that runs Linux")
	case g.Spot && !slices.Contains(t.usage, types.UsageClassTypeSpot):
		add("spot", "true", "is not possible for "+name, "remove it")
	case !g.Spot && (g.CapacityReservation == "" || g.CapacityReservation == spec.HoldReservation) && !slices.Contains(t.usage, types.UsageClassTypeOnDemand):
		add("instanceType", name, "is not sold on demand", "set capacityReservation to a Capacity Block")
	}
	if g.LocalRAID0 && t.LocalDisks == 0 {
		add("localRaid0", "true", "needs local disks, which "+name+" lacks", "remove it")
	}
	return layout, problems
}
