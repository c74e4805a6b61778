package sandbox

import (
	"cmp"
	"slices"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// ec2Creates has the type of resource that each action creates.
var ec2Creates = map[string]string{
	"AllocateAddress": "elastic-ip", "CreateCapacityReservation": "capacity-reservation", "CreateEgressOnlyInternetGateway": "egress-only-internet-gateway",
	"CreateInternetGateway": "internet-gateway", "CreateLaunchTemplate": "launch-template", "CreateNatGateway": "natgateway",
	"CreateNetworkInterface": "network-interface", "CreatePlacementGroup": "placement-group", "CreateRouteTable": "route-table",
	"CreateSecurityGroup": "security-group", "CreateSnapshot": "snapshot", "CreateSubnet": "subnet", "CreateVolume": "volume",
	"CreateVpc": "vpc", "CreateVpcEndpoint": "vpc-endpoint", "CreateVpcEndpointServiceConfiguration": "vpc-endpoint-service",
	"CreateVpcPeeringConnection": "vpc-peering-connection", "CreateVpnGateway": "vpn-gateway",
}

func (r *region) ec2Needs(call Call) []Permission {
	action, in := "ec2:"+call.Action, call.Input
	needs := each(r.ec2Named(call), func(id string) Permission {
		return r.onEC2(action, id).withTags(requestTagKey, requestTags(in))
	})
	tagged := map[string]tags{}
	for _, s := range param[[]ec2types.TagSpecification](in, "TagSpecifications") {
		tagged[string(s.ResourceType)] = fromEC2Tags(s.Tags)
	}
	if created, ok := ec2Creates[call.Action]; ok {
		needs = append(needs, Permission{Action: action, Resource: r.ec2ARN(created, "*")}.withTags(requestTagKey, tagged[created]))
	}
	if len(needs) == 0 {
		needs = []Permission{{Action: action, Resource: "*"}}
	}
	for created, t := range tagged {
		needs = append(needs, r.ec2TagOnCreate(call.Action, created, t)...)
	}
	return needs
}

func (r *region) ec2TagOnCreate(action, resourceType string, t tags) []Permission {
	if len(t) == 0 {
		return nil
	}
	return []Permission{
		Permission{Action: "ec2:CreateTags", Resource: r.ec2ARN(resourceType, "*")}.with("ec2:CreateAction", action).withTags(requestTagKey, t),
	}
}

// ec2Named lists the IDs of the resources that IAM evaluates a call on, other than one that it creates.
func (r *region) ec2Named(call Call) (ids []string) {
	in := call.Input
	switch call.Action {
	case "DescribeInstanceAttribute", "DescribeVpcAttribute", "GetConsoleOutput":
		// Other reads take no resource.
	case "CreateRoute", "ReplaceRoute":
		return is(param[string](in, "RouteTableId"))
	case "DeletePlacementGroup":
		if g, err := r.placementGroup(param[string](in, "GroupName")); err == nil {
			return is(g.id)
		}
		return is("pg-*")
	case "DisassociateRouteTable":
		if s, err := r.associatedSubnet(new(param[string](in, "AssociationId"))); err == nil {
			return is(s.id, s.routeTable.id)
		}
		return nil
	case "RunInstances":
		return nil
	default:
		if !call.Write {
			return nil
		}
	}
	for field := range strings.FieldsSeq(`AllocationId CapacityReservationId GroupId InstanceId InternetGatewayId LaunchTemplateId NatGatewayId
		NetworkInterfaceId RouteTableId SnapshotId SubnetId VolumeId VpcId VpcPeeringConnectionId VpnGatewayId`) {
		ids = append(ids, param[string](in, field))
	}
	for field := range strings.FieldsSeq("Groups InstanceIds Resources SecurityGroupIds ServiceIds SubnetIds VpcEndpointIds") {
		ids = append(ids, param[[]string](in, field)...)
	}
	if name := param[string](in, "LaunchTemplateName"); name != "" && call.Action != "CreateLaunchTemplate" {
		id := "lt-*"
		if t, err := r.launchTemplate(nil, &name); err == nil {
			id = t.id
		}
		ids = append(ids, id)
	}
	return is(ids...)
}

func (r *region) ec2ARN(resourceType, id string) string {
	if resourceType == snapshots.name || resourceType == images.name {
		return "arn:" + r.partition() + ":ec2:" + r.name + "::" + resourceType + "/" + id
	}
	return r.arn("ec2", resourceType+"/"+id)
}

// onEC2 is an action on the resource with an ID. One that does not exist has no tags and no VPC.
func (r *region) onEC2(action, id string) Permission {
	prefix := id[:max(0, strings.LastIndex(id, "-"))]
	i := slices.IndexFunc(kinds, func(k *kind) bool { return k.prefix != "" && k.prefix == prefix })
	if i < 0 {
		return Permission{Action: action, Resource: "*"}
	}
	k := kinds[i]
	p := Permission{Action: action, Resource: r.ec2ARN(k.name, id)}.withTags(resourceTagKey, r.tagsOf(k, id))
	inVPC := func(v *vpc) Permission { return p.with("ec2:Vpc", r.ec2ARN(vpcs.name, v.id)) }
	switch res := r.table(k).byID[id].(type) {
	case *eni:
		return inVPC(res.subnet.vpc)
	case *securityGroup:
		return inVPC(res.vpc)
	case *subnet:
		return inVPC(res.vpc)
	case *routeTable:
		return inVPC(res.vpc)
	case *placementGroup:
		p.Resource = r.ec2ARN(k.name, res.name)
	}
	return p
}

// launchNeeds is the dry run of RunInstances that Auto Scaling and EKS make as the caller.
func (r *region) launchNeeds(id, name, version *string, subnetIDs []string) []Permission {
	t, err := r.launchTemplate(id, name)
	if err != nil {
		return nil // The call has no template, or fails by itself.
	}
	v, err := t.version(val(version))
	if err != nil {
		return nil
	}
	data := val(v.LaunchTemplateData)
	groupIDs := slices.Clone(data.SecurityGroupIds)
	for _, card := range data.NetworkInterfaces {
		groupIDs = append(groupIDs, card.Groups...)
	}
	slices.Sort(groupIDs)
	// What the call and the template leave open, AWS chooses.
	orAny := func(prefix string, ids ...string) []string {
		if given := is(ids...); len(given) > 0 {
			return given
		}
		return is(prefix + "-*")
	}
	ids := slices.Concat(is(t.id), orAny("ami", val(data.ImageId)), orAny("subnet", subnetIDs...), orAny("sg", slices.Compact(groupIDs)...),
		is(val(val(val(data.CapacityReservationSpecification).CapacityReservationTarget).CapacityReservationId)))
	if g, err := r.placementGroup(cmp.Or(val(val(data.Placement).GroupId), val(val(data.Placement).GroupName))); err == nil {
		ids = append(ids, g.id)
	}
	const run = "ec2:RunInstances"
	needs := each(ids, func(id string) Permission { return r.onEC2(run, id) })
	for _, created := range []string{"instance", "network-interface", "volume"} {
		needs = append(needs, Permission{Action: run, Resource: r.ec2ARN(created, "*")})
	}
	if name := val(data.KeyName); name != "" {
		needs = append(needs, Permission{Action: run, Resource: r.ec2ARN(keyPairs.name, name)})
	}
	for _, s := range data.TagSpecifications {
		needs = append(needs, r.ec2TagOnCreate("RunInstances", string(s.ResourceType), fromEC2Tags(s.Tags))...)
	}
	asked := val(data.IamInstanceProfile)
	profile := cmp.Or(val(asked.Name), val(asked.Arn))
	if p, ok := instanceProfiles.find(r, profile[strings.LastIndex(profile, "/")+1:]); ok && p.role != nil {
		needs = append(needs, passRole("ec2."+r.domain(), p.role.arn)...)
	}
	return needs
}
