package sandboxpreview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// fakes creates a stand-in in the sandbox for each real resource that a config names. The same name always gets
// the same stand-in, so the preview shows a change exactly when the name changes.
type fakes struct {
	box     *sandbox.Sandbox
	ec2     *ec2.Client
	made    map[string]string
	caveats []string
	// zones holds the zone of each stand-in subnet, by its VPC and then its name.
	zones map[string]map[string]string
	// ranges counts the address ranges that each VPC has given to stand-in subnets.
	ranges map[string]int
	// hosts holds each stand-in cluster, by name.
	hosts map[string]host
	// models holds, for each stand-in instance type, the type whose figures it has.
	models map[string]string
	// catalogue holds the instance types that the sandbox began with.
	catalogue []types.InstanceTypeInfo
	errs      []error
}

func newFakes(box *sandbox.Sandbox) *fakes {
	return &fakes{
		box: box, ec2: awsapi.Client(box.AWSConfig(), ec2.NewFromConfig),
		made: map[string]string{}, zones: map[string]map[string]string{}, ranges: map[string]int{},
		hosts: map[string]host{}, models: map[string]string{},
	}
}

func (f *fakes) note(format string, args ...any) {
	f.caveats = append(f.caveats, fmt.Sprintf(format, args...))
}

func (f *fakes) isStandIn(id string) bool {
	return id != "" && slices.Contains(slices.Collect(maps.Values(f.made)), id)
}

// standIn returns the ID of what create makes, once for each key.
func (f *fakes) standIn(key string, create func() (string, error)) string {
	if _, made := f.made[key]; !made {
		id, err := create()
		if f.made[key] = id; err != nil {
			f.errs = append(f.errs, fmt.Errorf("make a stand-in for %s: %w", key, err))
		}
	}
	return f.made[key]
}

func (f *fakes) publishImages() { f.box.Configure(func(o *sandbox.Options) { o.ImageRelease++ }) }

// stage returns a copy of s that names only what the sandbox has.
func (f *fakes) stage(ctx context.Context, s spec.Spec) (spec.Spec, error) {
	if err := s.Validate(); err != nil {
		return s, err
	}
	s = s.WithDefaults()
	if s.Cluster.EKSEndpoint != "" {
		f.note("cluster.eksEndpoint: ignored, as the sandbox calls nothing outside itself")
		s.Cluster.EKSEndpoint = ""
	}
	if len(s.VPC.ExcludeZones) > 0 {
		f.note("vpc.excludeZones: ignored, as the sandbox's zones are not your account's")
		s.VPC.ExcludeZones = nil
	}
	for _, g := range s.NodeGroups {
		if err := f.instanceTypes(ctx, g); err != nil {
			return s, err
		}
	}
	unpinned := s
	unpinned.Cluster.Name, unpinned.VPC, unpinned.NodeGroups = "", spec.VPC{}, slices.Clone(s.NodeGroups)
	for i := range unpinned.NodeGroups {
		g := &unpinned.NodeGroups[i]
		g.Zone, g.Zones, g.Subnets = "", nil, nil
	}
	survey, err := capacity.New(f.box.AWSConfig()).Survey(ctx, unpinned)
	if err != nil {
		f.note("instance types: the sandbox has its own list of them and of where they are sold, which may differ from your account's")
		return s, err
	}
	var vpc string
	if s.Cluster.Name != "" {
		vpc = f.existingCluster(ctx, &s, survey.Zones).vpc
	} else if s.VPC.ID != "" {
		f.note("vpc: a stand-in takes the place of %s and its subnets, whose zones, DNS, routes and free addresses are unknown", s.VPC.ID)
		vpc = f.vpc(ctx, s.VPC.ID, survey.Zones[0])
		s.VPC.ID = vpc
	}
	zones := f.place(ctx, &s, vpc, survey)
	for i := range s.NodeGroups {
		g := &s.NodeGroups[i]
		f.reserve(g, zones[i])
		f.installer(g)
		f.image(ctx, g, survey.Groups[g.Name].Arch)
		f.securityGroups(ctx, g, vpc)
		f.keyPair(ctx, g)
	}
	f.identities(ctx, &s)
	f.kmsKeys(&s)
	f.addons(ctx, s)
	f.containerImages(s)
	return s, errors.Join(f.errs...)
}

func (f *fakes) reserve(g *spec.NodeGroup, zone string) {
	if g.CapacityReservation == "" {
		return
	}
	if g.CapacityReservation == spec.HoldReservation {
		f.note("nodeGroups.%s.capacityReservation: only an up can tell whether EC2 has the capacity to hold, and in which zone", g.Name)
		return
	}
	f.note("nodeGroups.%s.capacityReservation: a stand-in with room takes the place of %s, whose zone, size and dates are unknown",
		g.Name, g.CapacityReservation)
	const ample = 10_000
	id := f.standIn(g.CapacityReservation+" of "+g.InstanceType+" in "+zone, func() (string, error) {
		return f.box.AddReservation(sandbox.Reservation{InstanceType: g.InstanceType, Zone: zone, Count: ample})
	})
	if g.CapacityReservation != spec.AutoReservation {
		g.CapacityReservation = id
	}
}

func (f *fakes) image(ctx context.Context, g *spec.NodeGroup, arch string) {
	if g.Image.ID == "" {
		return
	}
	f.note("nodeGroups.%s.image.id: a stand-in takes the place of %s", g.Name, g.Image.ID)
	g.Image.ID = f.standIn(g.Image.ID+" for "+arch, func() (string, error) {
		// Publish before and after, so that no other group gets this image release.
		f.publishImages()
		defer f.publishImages()
		// The config's own version may be one that has no images.
		kubernetes := spec.Spec{}.WithDefaults().KubernetesVersion
		name := fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/%s/standard/recommended/image_id", kubernetes, arch)
		out, err := awsapi.Client(f.box.AWSConfig(), ssm.NewFromConfig).GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
		if err != nil {
			return "", err
		}
		return aws.ToString(out.Parameter.Value), nil
	})
}

func (f *fakes) securityGroups(ctx context.Context, g *spec.NodeGroup, vpc string) {
	named := g.SecurityGroups
	g.SecurityGroups = nil
	for _, id := range named {
		if vpc == "" {
			f.note("nodeGroups.%s.securityGroups: left out, as their VPC does not exist here", g.Name)
			return
		}
		f.note("nodeGroups.%s.securityGroups: a stand-in takes the place of %s", g.Name, id)
		g.SecurityGroups = append(g.SecurityGroups, f.standIn(id, func() (string, error) {
			out, err := f.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{VpcId: &vpc, GroupName: new("for-" + id), Description: &id})
			return aws.ToString(cmp.Or(out, &ec2.CreateSecurityGroupOutput{}).GroupId), err
		}))
	}
}

// installer keeps a preview from asking AWS's site, or the config's own, for the EFA installer.
func (f *fakes) installer(g *spec.NodeGroup) {
	image := &g.Image
	if image.EFAInstaller != spec.Latest && image.EFAInstallerURL == "" {
		return
	}
	f.note("nodeGroups.%s.image.efaInstaller: a stand-in version takes its place, as the sandbox calls nothing outside itself", g.Name)
	named := image.EFAInstaller + " " + image.EFAInstallerURL
	if image.EFAInstaller == spec.Latest {
		named += " " + image.Revision
		if image.ID != "" {
			image.Revision = "" // Beside an ID, only latest allows one.
		}
	}
	image.EFAInstaller, image.EFAInstallerURL = fmt.Sprintf("0.0.%d", crc32.ChecksumIEEE([]byte(named))), ""
}

func (f *fakes) keyPair(ctx context.Context, g *spec.NodeGroup) {
	if g.SSHKey == "" {
		return
	}
	f.note("nodeGroups.%s.sshKey: a stand-in takes the place of %s", g.Name, g.SSHKey)
	f.standIn("key pair "+g.SSHKey, func() (string, error) {
		out, err := f.ec2.CreateKeyPair(ctx, &ec2.CreateKeyPairInput{KeyName: &g.SSHKey})
		return aws.ToString(awsapi.OrZero(out).KeyPairId), err
	})
}
