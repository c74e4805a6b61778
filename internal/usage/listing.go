package usage

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// Listing is what a region has of its stacks, bar their clusters. It takes five listings, however many stacks there are.
type Listing struct {
	region        string
	instances     []ec2types.Instance
	natGateways   []ec2types.NatGateway
	reservations  []ec2types.CapacityReservation
	scalingGroups []astypes.AutoScalingGroup
	// volumes has those of one instance, by the ID of its launch template.
	volumes map[string][]pricing.Item
	unknown Unknown
}

// List lists the stacks of one name in cfg's region, or all if stack is empty.
func List(ctx context.Context, cfg aws.Config, stack string) *Listing {
	l, api := &Listing{region: cfg.Region}, awsapi.Client(cfg, ec2.NewFromConfig)
	tagged := []ec2types.Filter{awsapi.Filter("tag-key", spec.TagStack)}
	if stack != "" {
		tagged = []ec2types.Filter{awsapi.Filter("tag:"+spec.TagStack, stack)}
	}
	var calls sync.WaitGroup
	list := func(unknown *string, call func() error) { calls.Go(func() { *unknown = Why(call()) }) }
	list(&l.unknown.Nodes, func() error {
		pages := ec2.NewDescribeInstancesPaginator(api, &ec2.DescribeInstancesInput{Filters: tagged, MaxResults: aws.Int32(1000)})
		return awsapi.Each(ctx, pages, func(page *ec2.DescribeInstancesOutput) {
			for _, launch := range page.Reservations {
				l.instances = append(l.instances, launch.Instances...)
			}
		})
	})
	list(&l.unknown.NATGateways, func() (err error) {
		pages := ec2.NewDescribeNatGatewaysPaginator(api, &ec2.DescribeNatGatewaysInput{Filter: tagged})
		l.natGateways, err = awsapi.All(ctx, pages, func(page *ec2.DescribeNatGatewaysOutput) []ec2types.NatGateway { return page.NatGateways })
		return err
	})
	list(&l.unknown.Reservations, func() error {
		// No filter, since a reservation of the user's has none of the stack's tags.
		pages := ec2.NewDescribeCapacityReservationsPaginator(api, &ec2.DescribeCapacityReservationsInput{})
		return awsapi.Each(ctx, pages, func(page *ec2.DescribeCapacityReservationsOutput) {
			l.reservations = append(l.reservations, page.CapacityReservations...)
		})
	})
	list(&l.unknown.Sizes, func() error {
		// The group that EKS makes for a managed node group has only EKS's tags.
		pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(awsapi.Client(cfg, autoscaling.NewFromConfig), &autoscaling.DescribeAutoScalingGroupsInput{
			Filters: []astypes.Filter{{Name: new("tag-key"), Values: []string{spec.TagStack, tagkey.ManagedNodeGroup}}}, MaxRecords: aws.Int32(100),
		})
		return awsapi.Each(ctx, pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) {
			l.scalingGroups = append(l.scalingGroups, page.AutoScalingGroups...)
		})
	})
	list(&l.unknown.Volumes, func() (err error) {
		l.volumes, err = listVolumes(ctx, api)
		return err
	})
	calls.Wait()
	return l
}

// listVolumes reads the volumes from the launch templates, which are far fewer. Any version will do: other volumes make
// a new template.
func listVolumes(ctx context.Context, api *ec2.Client) (map[string][]pricing.Item, error) {
	volumes := map[string][]pricing.Item{}
	pages := ec2.NewDescribeLaunchTemplateVersionsPaginator(api, &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{"$Latest"}})
	return volumes, awsapi.Each(ctx, pages, func(page *ec2.DescribeLaunchTemplateVersionsOutput) {
		for _, version := range page.LaunchTemplateVersions {
			var items []pricing.Item
			for _, mapping := range awsapi.OrZero(version.LaunchTemplateData).BlockDeviceMappings {
				// Only Bottlerocket's small system volume has no size.
				if ebs := awsapi.OrZero(mapping.Ebs); ebs.VolumeSize != nil {
					items = append(items, pricing.Item{
						Kind: pricing.Volumes, VolumeSize: awsapi.Int(ebs.VolumeSize),
						VolumeIOPS: awsapi.Int(ebs.Iops), VolumeThroughput: awsapi.Int(ebs.Throughput),
					})
				}
			}
			volumes[aws.ToString(version.LaunchTemplateId)] = items
		}
	})
}

// Read returns one stack's usage. plans may include those of other stacks.
func Read(ctx context.Context, cfg aws.Config, s cleanup.Stack, plans []Plan) Usage {
	var cluster *Cluster
	var err error
	var described sync.WaitGroup
	described.Go(func() { cluster, err = describeCluster(ctx, cfg, s) })
	u := List(ctx, cfg, s.Name).Of(s, plans)
	described.Wait()
	u.Cluster, u.Unknown.Cluster = cluster, Why(err)
	return u
}

// describeCluster returns nil if there is no cluster of the name, or if that is another stack's.
func describeCluster(ctx context.Context, cfg aws.Config, s cleanup.Stack) (*Cluster, error) {
	name, isGuest := s.ExistingCluster, s.ExistingCluster != ""
	if !isGuest {
		name = spec.ClusterName(s.Name)
	}
	out, err := awsapi.Client(cfg, eks.NewFromConfig).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if awsapi.HasCode(err, "ResourceNotFoundException") {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	c := awsapi.OrZero(out.Cluster)
	network := awsapi.OrZero(c.ResourcesVpcConfig)
	// Its security group identifies a cluster whose tags have been changed.
	isRecorded := s.ClusterGroup != "" && s.ClusterGroup == aws.ToString(network.ClusterSecurityGroupId)
	if vpc := aws.ToString(network.VpcId); !inVPC(s, vpc) || !isGuest && !isRecorded && !owns(s, c.Tags, vpc) {
		return nil, nil
	}
	return &Cluster{
		Name: name, Status: string(c.Status), KubernetesVersion: aws.ToString(c.Version), Created: aws.ToTime(c.CreatedAt),
		AutoMode: aws.ToBool(awsapi.OrZero(c.ComputeConfig).Enabled),
	}, nil
}

// Why words a failed call as one line. It is empty for nil.
func Why(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return "AWS did not answer in time"
	}
	return strings.TrimSuffix(strings.Join(strings.Fields(awsconfig.Explain(err)), " "), ".")
}
