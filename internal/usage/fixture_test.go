package usage

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// The sandbox's prices by the hour. A volume is a group's 730 GiB.
const (
	nodePrice    = 50.0
	volumePrice  = 0.08
	clusterPrice = 0.10
	natPrice     = 0.05
	nodeType     = "p5.48xlarge"
	zone         = "us-west-2a"
)

// account is a sandbox with the network of the stack dev.
type account struct {
	*sandbox.Sandbox
	ctx     context.Context
	cfg     aws.Config
	ec2     *ec2.Client
	scaling *autoscaling.Client
	stack   cleanup.Stack
	subnets []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inAccount runs a test on virtual time.
func inAccount(t *testing.T, test func(*testing.T, *account)) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(sandbox.Options{Prices: map[string]float64{nodeType: nodePrice}, Delays: sandbox.Delays{Terminate: 5 * time.Minute}})
		a := &account{Sandbox: box, ctx: t.Context(), cfg: box.AWSConfig()}
		a.ec2, a.scaling = ec2.NewFromConfig(a.cfg), autoscaling.NewFromConfig(a.cfg)
		vpc := must(a.ec2.CreateVpc(a.ctx, &ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/16")})).Vpc.VpcId
		for _, subnet := range [][2]string{{"10.0.0.0/17", zone}, {"10.0.128.0/24", "us-west-2b"}} {
			in := &ec2.CreateSubnetInput{VpcId: vpc, CidrBlock: &subnet[0], AvailabilityZone: &subnet[1]}
			a.subnets = append(a.subnets, *must(a.ec2.CreateSubnet(a.ctx, in)).Subnet.SubnetId)
		}
		a.stack = cleanup.Stack{Name: "dev", ID: "ours", VPC: *vpc}
		test(t, a)
	})
}

func (a *account) tags(group string) []ec2types.Tag {
	return []ec2types.Tag{
		{Key: new(spec.TagStack), Value: new(a.stack.Name)}, {Key: new(spec.TagID), Value: new(a.stack.ID)}, {Key: new(spec.TagNodeGroup), Value: &group},
	}
}

func (a *account) addClusterAndNAT() {
	trust := `{"Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"Service":"eks.amazonaws.com"}}]}`
	role := must(iam.NewFromConfig(a.cfg).CreateRole(a.ctx, &iam.CreateRoleInput{RoleName: new("cluster"), AssumeRolePolicyDocument: &trust}))
	must(eks.NewFromConfig(a.cfg).CreateCluster(a.ctx, &eks.CreateClusterInput{
		Name: new(spec.ClusterName(a.stack.Name)), RoleArn: role.Role.Arn, ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: a.subnets},
		Tags: tagsOf(a.tags("")),
	}))
	gateway := must(a.ec2.CreateInternetGateway(a.ctx, &ec2.CreateInternetGatewayInput{})).InternetGateway.InternetGatewayId
	must(a.ec2.AttachInternetGateway(a.ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: gateway, VpcId: &a.stack.VPC}))
	must(a.ec2.CreateNatGateway(a.ctx, &ec2.CreateNatGatewayInput{
		SubnetId: &a.subnets[1], AllocationId: must(a.ec2.AllocateAddress(a.ctx, &ec2.AllocateAddressInput{})).AllocationId,
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeNatgateway, Tags: a.tags("")}},
	}))
}

// addGroup launches nodes with one EFA each. The Auto Scaling group's name is the stack's ID and the group's.
func (a *account) addGroup(name string, count int32, edits ...func(*ec2types.RequestLaunchTemplateData)) {
	image := must(ssm.NewFromConfig(a.cfg).GetParameter(a.ctx,
		&ssm.GetParameterInput{Name: new("/aws/service/eks/optimized-ami/1.36/amazon-linux-2023/x86_64/nvidia/recommended/image_id")}))
	data := &ec2types.RequestLaunchTemplateData{
		ImageId: image.Parameter.Value, InstanceType: nodeType,
		TagSpecifications: []ec2types.LaunchTemplateTagSpecificationRequest{{ResourceType: ec2types.ResourceTypeInstance, Tags: a.tags(name)}},
		NetworkInterfaces: []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{DeviceIndex: new(int32(0)), InterfaceType: new("efa")}},
		BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMappingRequest{
			{DeviceName: new("/dev/xvda"), Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: new(int32(730))}},
		},
	}
	for _, edit := range edits {
		edit(data)
	}
	awsName := new(a.stack.ID + name)
	must(a.ec2.CreateLaunchTemplate(a.ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: awsName, LaunchTemplateData: data}))
	in := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: awsName, MinSize: &count, MaxSize: &count, VPCZoneIdentifier: &a.subnets[0],
		LaunchTemplate: &astypes.LaunchTemplateSpecification{LaunchTemplateName: awsName},
	}
	for _, tag := range a.tags(name) {
		in.Tags = append(in.Tags, astypes.Tag{Key: tag.Key, Value: tag.Value, PropagateAtLaunch: new(false)})
	}
	must(a.scaling.CreateAutoScalingGroup(a.ctx, in))
}

func (a *account) resize(group string, least, desired, most int32) {
	must(a.scaling.UpdateAutoScalingGroup(a.ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: new(a.stack.ID + group), MinSize: &least, DesiredCapacity: &desired, MaxSize: &most,
	}))
}

func (a *account) reserve(r sandbox.Reservation) string {
	r.InstanceType, r.Zone = nodeType, zone
	return must(a.AddReservation(r))
}

// hold makes a reservation with a hold's tags. mark gives the value of its hold tag from its ID.
func (a *account) hold(group string, count int, mark func(id string) string) string {
	id := a.reserve(sandbox.Reservation{Count: count})
	tags := append(a.tags(group), ec2types.Tag{Key: new(tagkey.Hold), Value: new(mark(id))})
	must(a.ec2.CreateTags(a.ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: tags}))
	return id
}

func ownID(id string) string { return id }

func into(reservation string) func(*ec2types.RequestLaunchTemplateData) {
	return func(data *ec2types.RequestLaunchTemplateData) {
		data.CapacityReservationSpecification = &ec2types.LaunchTemplateCapacityReservationSpecificationRequest{
			CapacityReservationTarget: &ec2types.CapacityReservationTarget{CapacityReservationId: &reservation},
		}
	}
}

func market(kind ec2types.MarketType) func(*ec2types.RequestLaunchTemplateData) {
	return func(data *ec2types.RequestLaunchTemplateData) {
		data.InstanceMarketOptions = &ec2types.LaunchTemplateInstanceMarketOptionsRequest{MarketType: kind}
	}
}

func (a *account) deny(action string) {
	a.Intercept(func(_ context.Context, call sandbox.Call, serve func() error) error {
		if call.Action == action {
			return &sandbox.Error{Status: 403, Code: "AccessDenied"}
		}
		return serve()
	})
}

func (a *account) read(plans ...Plan) Usage { return Read(a.ctx, a.cfg, a.stack, plans) }

func (a *account) cost(plans ...Plan) *pricing.Cost {
	return a.read(plans...).Cost(a.ctx, pricing.New(a.cfg))
}

// spent is the total of a destroy that begins now, and takes an hour.
func (a *account) spent() (Spending, bool) {
	history := a.read().History(a.ctx, a.cfg, pricing.New(a.cfg))
	return Total([]History{history}, time.Now(), time.Now().Add(time.Hour))
}
