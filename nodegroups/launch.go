package nodegroups

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/ec2"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/spec"
)

// launchInputs is everything that a running node cannot change: a change to
// one replaces the nodes. Count and tags are not among them. It holds the
// settings and not the rendered user data, and leaves out what is unset, so
// that a new release of efastack replaces nothing. For the same reason it has
// the layout that the settings give before EC2's interface types amend it.
func (b *builder) launchInputs() pulumi.StringMap {
	g, node, layout := b.group, b.node(), b.setup.BaseLayout
	inputs := pulumi.StringMap{
		"subnet":          commaSeparated(b.subnets),
		"imageId":         b.placement.ImageID,
		"reservation":     b.placement.ReservationID,
		"placementGroup":  b.placementGroup,
		"role":            b.setup.RoleARN,
		"clusterEndpoint": b.cluster.Endpoint,
	}
	for key, value := range map[string]string{
		"instanceType": strings.Join(g.Types(), ","),
		"interfaces":   fmt.Sprintf("%d, %d with EFA (%s)", len(layout.Interfaces), layout.EFAs(), digest(layoutText(layout.Interfaces))),
		"volumeSize":   strconv.Itoa(g.VolumeSize),
		"maxPods":      strconv.Itoa(b.setup.BaseMaxPods),
		"labels":       node.LabelList(),
		"taints":       node.TaintList(),
		"volumeKmsKey": g.VolumeKMSKey,
		"sshKey":       g.SSHKey,
	} {
		if value != "" {
			inputs[key] = pulumi.String(value)
		}
	}
	for key, value := range map[string]int{"volumeThroughput": g.VolumeThroughput, "volumeIops": g.VolumeIOPS} {
		if value != 0 {
			inputs[key] = pulumi.String(strconv.Itoa(value))
		}
	}
	maps.Copy(inputs, b.boot.inputs)
	if b.hasSecurityGroups {
		inputs["securityGroups"] = b.securityGroups.ApplyT(func(ids []string) string {
			return strings.Join(slices.Sorted(slices.Values(ids)), ",")
		}).(pulumi.StringOutput)
	}
	for key, set := range map[string]bool{"managed": g.Managed, "spot": g.Spot, "localRaid0": g.LocalRAID0, "podsUseNodeRole": g.PodsUseNodeRole} {
		if set {
			inputs[key] = pulumi.String("true")
		}
	}
	return inputs
}

func layoutText(interfaces []spec.Interface) string {
	var text strings.Builder
	for _, iface := range interfaces {
		fmt.Fprintf(&text, "%d/%d %s\n", iface.Card, iface.Device, iface.Type)
	}
	return text.String()
}

func digest(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text)))
}

func (b *builder) newLaunchTemplate() (*ec2.LaunchTemplate, error) {
	g := b.group
	hops := 1 // a reply cannot cross into a pod's network namespace
	if g.PodsUseNodeRole {
		hops = 2
	}
	args := &ec2.LaunchTemplateArgs{
		Name:                b.name(b.drain.Generation),
		ImageId:             b.placement.ImageID,
		UserData:            b.boot.userData,
		NetworkInterfaces:   b.networkInterfaces(),
		BlockDeviceMappings: b.volumes(),
		MetadataOptions: ec2.LaunchTemplateMetadataOptionsArgs{
			HttpEndpoint: pulumi.String("enabled"), HttpTokens: pulumi.String("required"), HttpPutResponseHopLimit: pulumi.Int(hops),
			// An account can turn these on by default, and EC2 then refuses tag keys with a slash.
			InstanceMetadataTags: pulumi.String("disabled"),
		},
		Placement:             b.templatePlacement(),
		InstanceMarketOptions: b.placement.CapacityBlock.ApplyT(b.market).(ec2.LaunchTemplateInstanceMarketOptionsPtrOutput),
		TagSpecifications:     b.launchTags(),
		Tags:                  b.generationTags(),
	}
	if !b.mixed() {
		args.InstanceType = pulumi.String(g.Types()[0])
	}
	if g.SSHKey != "" {
		args.KeyName = pulumi.String(g.SSHKey)
	}
	if !g.Managed { // EKS refuses a template that has a profile
		args.IamInstanceProfile = ec2.LaunchTemplateIamInstanceProfileArgs{Arn: b.setup.InstanceProfileARN}
	}
	if holdsNothing := b.held() && g.Paused; g.CapacityReservation != "" && !holdsNothing {
		args.CapacityReservationSpecification = ec2.LaunchTemplateCapacityReservationSpecificationArgs{
			CapacityReservationTarget: ec2.LaunchTemplateCapacityReservationSpecificationCapacityReservationTargetArgs{
				CapacityReservationId: b.placement.ReservationID,
			},
		}
	}
	return ec2.NewLaunchTemplate(b.ctx, b.setup.Name, args, b.parent)
}

func (b *builder) templatePlacement() ec2.LaunchTemplatePlacementPtrOutput {
	return pulumi.All(b.placementGroup, b.placement.SharedPlacementGroup).ApplyT(func(v []any) *ec2.LaunchTemplatePlacement {
		switch name, shared := v[0].(string), v[1].(bool); {
		case shared: // The Placement's TemplateVersion adds the group, by ID.
			return &ec2.LaunchTemplatePlacement{Tenancy: new("default")}
		case name != "":
			return &ec2.LaunchTemplatePlacement{GroupName: &name}
		}
		return nil
	}).(ec2.LaunchTemplatePlacementPtrOutput)
}

// mixed reports whether the group, and not its template, names the instance types.
func (b *builder) mixed() bool { return len(b.group.Types()) > 1 }

func (b *builder) market(capacityBlock bool) *ec2.LaunchTemplateInstanceMarketOptions {
	switch {
	case capacityBlock:
		return &ec2.LaunchTemplateInstanceMarketOptions{MarketType: new("capacity-block")}
	case b.group.Spot && !b.group.Managed && !b.mixed(): // the others ask for Spot themselves, and refuse it here
		return &ec2.LaunchTemplateInstanceMarketOptions{MarketType: new("spot")}
	}
	return nil
}

func (b *builder) networkInterfaces() ec2.LaunchTemplateNetworkInterfaceArray {
	groups := pulumi.All(b.cluster.SecurityGroupID, b.securityGroups).ApplyT(func(v []any) []string {
		cluster := v[0].(string)
		return append([]string{cluster}, slices.DeleteFunc(slices.Clone(v[1].([]string)), func(id string) bool { return id == cluster })...)
	}).(pulumi.StringArrayOutput)
	var enis ec2.LaunchTemplateNetworkInterfaceArray
	for _, iface := range b.setup.Layout.Interfaces {
		// Set no address fields: an efa-only ENI refuses them, even to say "none".
		enis = append(enis, ec2.LaunchTemplateNetworkInterfaceArgs{
			NetworkCardIndex:    pulumi.Int(iface.Card),
			DeviceIndex:         pulumi.Int(iface.Device),
			InterfaceType:       pulumi.String(iface.Type),
			SecurityGroups:      groups,
			DeleteOnTermination: pulumi.String("true"),
		})
	}
	return enis
}

func (b *builder) volumes() ec2.LaunchTemplateBlockDeviceMappingArray {
	g := b.group
	plain := ec2.LaunchTemplateBlockDeviceMappingEbsArgs{
		VolumeType: pulumi.String("gp3"), Encrypted: pulumi.String("true"), DeleteOnTermination: pulumi.String("true"),
	}
	if g.VolumeKMSKey != "" {
		plain.KmsKeyId = pulumi.String(g.VolumeKMSKey)
	}
	data := plain
	data.VolumeSize = pulumi.Int(g.VolumeSize)
	if g.VolumeThroughput != 0 {
		data.Throughput = pulumi.Int(g.VolumeThroughput)
	}
	if g.VolumeIOPS != 0 {
		data.Iops = pulumi.Int(g.VolumeIOPS)
	}
	type mapping = ec2.LaunchTemplateBlockDeviceMappingArgs
	if g.Image.Family == spec.Bottlerocket {
		// Its root volume holds only the system; images and pods are on the second.
		return ec2.LaunchTemplateBlockDeviceMappingArray{
			mapping{DeviceName: b.placement.RootDevice, Ebs: plain}, mapping{DeviceName: pulumi.String("/dev/xvdb"), Ebs: data},
		}
	}
	return ec2.LaunchTemplateBlockDeviceMappingArray{mapping{DeviceName: b.placement.RootDevice, Ebs: data}}
}

func (b *builder) launchTags() ec2.LaunchTemplateTagSpecificationArray {
	var specifications ec2.LaunchTemplateTagSpecificationArray
	for _, kind := range []string{"instance", "network-interface", "volume"} {
		specifications = append(specifications, ec2.LaunchTemplateTagSpecificationArgs{ResourceType: pulumi.String(kind), Tags: b.generationTags()})
	}
	return specifications
}
