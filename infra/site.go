// Package infra holds the VPC and cluster components.
//
// A program calls [NewSite], [NewVPC] and [NewCluster] in turn, adds node groups to the cluster,
// and ends with [Cluster.Finish]. Package stack's NewCluster does all of that in one call.
package infra

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/awsconfig"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// SiteArgs says what to build, and where.
type SiteArgs struct {
	Spec spec.Spec
	// VPCID and SubnetIDs are the Spec's vpc.id and vpc.subnets, for a network that the program itself creates.
	// NewSite waits until they exist.
	VPCID     pulumi.StringInput
	SubnetIDs pulumi.StringArrayInput
	// AWS is the caller's own provider, in place of one that is made from Identity. efastack's own resources still
	// use Identity, so that must lead to the same account and region. The provider's region is the default.
	AWS *aws.Provider
	// Identity defaults to the environment's. The Spec's region and EKS endpoint win over its own.
	Identity provider.Identity
	// DefaultTags are added to the Spec's tags, which win. If it is nil, they are those of AWS, or else of the config key aws:defaultTags.
	DefaultTags map[string]string
	// Env is laid over the process's environment. If it sets any AWS_ variable, the process's are ignored.
	Env map[string]string
	// AvoidZones lists, by node group, the IDs of zones that were found to have no capacity.
	AvoidZones map[string][]string
	// Survey is how package driver passes on what it has already asked AWS, and checked. Leave it nil.
	Survey *capacity.Survey
}

// Site is what the components of a stack share. Read it; do not change it.
type Site struct {
	// Spec is valid, and has its defaults, its region, and what it takes from an existing cluster.
	Spec spec.Spec
	// Stack is the stack's name in AWS: the Pulumi stack's, unless the site is named. ClusterName is its cluster's.
	Stack, ClusterName string
	Account            provider.Account
	// AWS is the provider of every AWS resource in the stack.
	AWS *aws.Provider

	// prefix begins the names of a named site's resources, and options are for those that have no parent here.
	prefix  string
	options []pulumi.ResourceOption
	// given is Spec without what it takes from an existing cluster.
	given      spec.Spec
	network    givenNetwork
	home       *provider.Home
	holds      *provider.Holds // nil for a stack that has never had one
	survey     *capacity.Survey
	avoidZones map[string][]string
	caller     arn.ARN
	cfg        awssdk.Config
	eks        *eks.Client
}

// NewSite checks the spec against the region and the running cluster, and declares the AWS provider.
// It reports mistakes as [spec.Problems], before anything is declared. Outside a preview it also
// applies the spec's maxStacks, refuses a name that another stack has, renews the ttl, and reserves the capacity of
// each group with capacityReservation: hold.
func NewSite(ctx *pulumi.Context, args SiteArgs) (*Site, error) { return newSite(ctx, "", args, nil) }

// NewNamedSite is [NewSite] for a program that has several clusters. In AWS each is a stack of its own, named
// NAME-STACK after the site and the Pulumi stack. Give each site's VPC and cluster other names too. The options
// apply to all that the site and its components declare.
func NewNamedSite(ctx *pulumi.Context, name string, args SiteArgs, opts ...pulumi.ResourceOption) (*Site, error) {
	if _, err := tokens.ParseStackName(name + "-" + ctx.Stack()); name == "" || err != nil {
		return nil, spec.Problems{{Key: "name", Value: name, Message: "cannot begin a stack's name",
			Fix: "use letters, digits, hyphens, underscores and dots; with the Pulumi stack's name, at most 100"}}
	}
	return newSite(ctx, name+"-", args, opts)
}

func newSite(ctx *pulumi.Context, prefix string, args SiteArgs, opts []pulumi.ResourceOption) (*Site, error) {
	network, err := args.awaitNetwork(ctx.Context())
	if err != nil {
		return nil, err
	}
	target, err := targetOf(ctx, args.AWS)
	if err != nil {
		return nil, err
	}
	defaults, err := addDefaultTags(ctx, &args.Spec, args.DefaultTags, args.AWS)
	if err != nil {
		return nil, err
	}
	site, err := args.look(ctx.Context(), network, target)
	if err != nil {
		return nil, err
	}
	site.prefix, site.options, site.Stack = prefix, slices.Clip(opts), prefix+ctx.Stack()
	site.ClusterName = cmp.Or(site.Spec.Cluster.Name, spec.ClusterName(site.Stack))
	if args.Survey == nil {
		if err := site.preflight(ctx); err != nil {
			return nil, err
		}
	}
	if err := site.admit(ctx); err != nil {
		return nil, err
	}
	if err := site.newHome(ctx); err != nil {
		return nil, err
	}
	// Renew only after NewHome, which has checked that the role belongs to this stack.
	if err := site.renew(ctx); err != nil {
		return nil, err
	}
	if err := site.hold(ctx); err != nil {
		return nil, err
	}
	afterHome := slices.Concat(site.options, []pulumi.ResourceOption{pulumi.DependsOn([]pulumi.Resource{site.home.Resource})})
	if site.AWS = args.AWS; site.AWS != nil {
		site.options = slices.Clip(afterHome) // The components must do what the provider cannot.
		return site, nil
	}
	site.AWS, err = aws.NewProvider(ctx, prefix+"aws", withDefaultTags(providerArgs(site.Account), defaults), afterHome...)
	return site, err
}

func (s *Site) newHome(ctx *pulumi.Context) (err error) {
	args := provider.HomeArgs{Account: s.Account, Spec: s.Spec, CallerRole: s.callerRole()}
	if s.prefix != "" {
		args.Stack = s.Stack
	}
	if s.isGuest() {
		args.ClusterSecurityGroup = s.survey.Cluster.SecurityGroup
	} else {
		// Only "not found" matters here. The AWS provider will hit any other failure too, and report it.
		_, missing := s.eks.DescribeCluster(ctx.Context(), &eks.DescribeClusterInput{Name: &s.ClusterName})
		args.NoCluster = awsapi.HasCode(missing, "ResourceNotFoundException")
	}
	s.home, err = provider.NewHome(ctx, s.prefix+"home", args, s.options...)
	return err
}

// Check returns the mistakes that [NewSite] would find without the stack's name and its AWS provider, and declares
// nothing.
func (a SiteArgs) Check(ctx context.Context) error {
	network, err := a.awaitNetwork(ctx)
	if err == nil {
		_, err = a.look(ctx, network, providerTarget{})
	}
	return err
}

// look validates the spec, and surveys the region.
func (a SiteArgs) look(ctx context.Context, network givenNetwork, target providerTarget) (*Site, error) {
	site := &Site{Spec: a.Spec.WithDefaults(), avoidZones: a.AvoidZones, network: network}
	id := a.Identity.For(site.Spec)
	id.Region = cmp.Or(id.Region, target.region)
	invalid := site.Spec.Validate()
	cfg, err := awsconfig.Load(ctx, id, a.Env)
	if err == nil {
		site.caller, err = awsconfig.Caller(ctx, cfg)
	}
	if err == nil {
		id.Region, site.Spec.Region, site.cfg = cfg.Region, cfg.Region, cfg
		site.eks = awsapi.Client(cfg, eks.NewFromConfig)
		site.Account = provider.Account{ID: site.caller.AccountID, Identity: id}
		err = target.refuseOther(site.Account)
	}
	if site.survey = a.Survey; err == nil && site.survey == nil {
		site.survey, err = capacity.New(cfg).Survey(ctx, network.withoutPlaceholders(site.Spec))
	}
	if err == nil {
		site.given, site.Spec = site.Spec, site.survey.Resolve(site.Spec)
	}
	return site, spec.Join(invalid, err)
}

// Tags returns the user's tags and the stack's own, with a Name tag unless name is empty.
func (s *Site) Tags(name string) pulumi.StringMap {
	tags := pulumi.ToStringMap(s.Spec.Tags)
	tags[spec.TagStack] = pulumi.String(s.Stack)
	if s.home.StackID != "" {
		tags[spec.TagID] = pulumi.String(s.home.StackID)
	}
	if s.Spec.VPC.ID != "" {
		tags[tagkey.ExistingVPC] = s.existingVPC()
	}
	if s.isGuest() {
		tags[tagkey.ExistingCluster] = pulumi.String(s.ClusterName)
	}
	maps.Copy(tags, pulumi.ToStringMap(fleet.PullRequestTags(s.Stack)))
	if name != "" {
		tags["Name"] = pulumi.String(cmp.Or(s.Spec.Tags["Name"], name))
	}
	return tags
}

func (s *Site) existingVPC() pulumi.StringOutput {
	return s.network.id(s.Spec.VPC.ID, s.network.unknownVPC)
}

// drainArgs returns what every Drain of this stack shares.
func (s *Site) drainArgs(vpc *VPC) provider.DrainArgs {
	return provider.DrainArgs{
		Account: s.Account, Stack: s.Stack, StackID: s.home.StackID, Cluster: s.ClusterName, Guest: s.isGuest(), VPC: vpc.ID, Cleanup: s.Spec.Cleanup,
		ExistingRoles: s.hasExistingRoles(),
	}
}

// awsARN returns the ARN of a resource that AWS itself owns, in this partition.
func (s *Site) awsARN(service, resource string) string {
	return arn.ARN{Partition: s.caller.Partition, Service: service, AccountID: "aws", Resource: resource}.String()
}

// callerRole is the name of the role that the program runs as, and empty for a user.
func (s *Site) callerRole() string {
	if session := strings.Split(s.caller.Resource, "/"); session[0] == "assumed-role" {
		return session[1]
	}
	return ""
}

// register declares a component whose children use the site's AWS provider.
func (s *Site) register(ctx *pulumi.Context, kind, name string, component pulumi.ComponentResource, opts []pulumi.ResourceOption) error {
	return ctx.RegisterComponentResource(kind, name, component, append(s.componentOptions(), opts...)...)
}

func (s *Site) componentOptions() []pulumi.ResourceOption {
	return slices.Clip(append(s.options, pulumi.Providers(s.AWS)))
}

func optional(text string) pulumi.StringPtrInput {
	if text == "" {
		return nil
	}
	return pulumi.String(text)
}
