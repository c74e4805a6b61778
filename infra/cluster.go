package infra

import (
	"cmp"
	"slices"

	eksapi "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/cloudwatch"
	"github.com/pulumi/pulumi-aws/sdk/v6/go/aws/eks"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	corev1 "k8s.io/api/core/v1"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/kube"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/spec"
)

// Cluster is an EKS cluster that is ready for EFA nodes, with the Drain that follows its deletion.
type Cluster struct {
	pulumi.ResourceState
	Site *Site
	VPC  *VPC

	Name     pulumi.StringOutput
	Endpoint pulumi.StringOutput
	// CertificateAuthority is in base64.
	CertificateAuthority pulumi.StringOutput
	ServiceCIDR          pulumi.StringOutput
	// SecurityGroupID is the group that EKS made. Every ENI of a node must carry it.
	SecurityGroupID pulumi.StringOutput
	// Kubeconfig holds no secret: it runs `efastack token`.
	Kubeconfig pulumi.StringOutput
	// RoleARN is the control plane's role, and OIDCIssuer the URL that signs its service accounts' tokens.
	RoleARN, OIDCIssuer pulumi.StringOutput
	// OIDCProviderARN is the IAM provider for that issuer. It is empty unless the spec asks for one.
	OIDCProviderARN pulumi.StringOutput
	// NodeSelector and Tolerations put a pod on this stack's nodes. They are empty in a cluster of the stack's own.
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration

	name   string
	groups map[string]NodeGroupSetup
	// ready has a resource for each node group that has been declared.
	ready []pulumi.Resource
	// agent has the Pod Identity agent, if there is one, and identities the associations and the OIDC provider.
	agent, identities []pulumi.Resource
}

// NewCluster declares the cluster in vpc, with its roles, access entries, CNI and EFA rules. If the spec names
// an existing cluster, it declares only what the node groups need in order to join that.
func NewCluster(ctx *pulumi.Context, name string, vpc *VPC, opts ...pulumi.ResourceOption) (*Cluster, error) {
	site := vpc.site
	c := &Cluster{Site: site, VPC: vpc, name: name, groups: map[string]NodeGroupSetup{}, NodeSelector: map[string]string{}}
	if err := site.register(ctx, "efastack:infra:Cluster", name, c, opts); err != nil {
		return nil, err
	}
	roles, err := c.newRoles(ctx)
	if err != nil {
		return nil, err
	}
	logs, err := c.newLogGroup(ctx)
	if err != nil {
		return nil, err
	}
	drainArgs := provider.NetworkDrainArgs{DrainArgs: site.drainArgs(vpc), OwnVPC: site.Spec.VPC.ID == ""}
	if len(logs) > 0 {
		drainArgs.LogGroup = spec.LogGroupName(site.Stack)
	}
	after := slices.Concat(vpc.blockable, roles.cluster.ready, logs)
	for _, r := range roles.allNodes() {
		drainArgs.NodeRoles, after = append(drainArgs.NodeRoles, r.name), append(after, r.ready...)
	}
	drain, err := provider.NewNetworkDrain(ctx, name+"-network", drainArgs, pulumi.Parent(c), pulumi.DependsOn(after))
	if err != nil {
		return nil, err
	}
	if err := c.releaseHoldsBeside(ctx, drain); err != nil {
		return nil, err
	}
	var needed []pulumi.Resource
	if site.isGuest() {
		needed, err = c.join(ctx, drain)
	} else {
		needed, err = c.create(ctx, roles, drain)
	}
	if err != nil {
		return nil, err
	}
	if err := c.newIdentities(ctx); err != nil {
		return nil, err
	}
	c.Kubeconfig = pulumi.All(c.Endpoint, c.CertificateAuthority).ApplyT(func(both []any) (string, error) {
		return kube.Kubeconfig(kube.Cluster{
			Name: site.ClusterName, Endpoint: both[0].(string), CertificateAuthority: both[1].(string),
		}, site.Account.Identity)
	}).(pulumi.StringOutput)
	if err := c.admitNodes(ctx, roles, needed); err != nil {
		return nil, err
	}
	return c, ctx.RegisterResourceOutputs(c, pulumi.Map{"name": c.Name, "endpoint": c.Endpoint, "securityGroupId": c.SecurityGroupID})
}

// create declares a cluster of the stack's own, and returns what its nodes must depend on.
func (c *Cluster) create(ctx *pulumi.Context, roles roles, drain *provider.Drain) ([]pulumi.Resource, error) {
	if err := c.newControlPlane(ctx, roles, drain); err != nil {
		return nil, err
	}
	if err := c.newAdmins(ctx); err != nil {
		return nil, err
	}
	rules, err := c.newEFARules(ctx)
	if err != nil {
		return nil, err
	}
	daemons, err := c.newDaemonAddons(ctx)
	if err != nil {
		return nil, err
	}
	// Nodes depend on the Drain directly. If the cluster is deleted by hand, a refresh drops the dependencies that
	// ran through it.
	needed := slices.Concat([]pulumi.Resource{drain.Resource, rules}, daemons, c.VPC.egress)
	// Finish declares another. This one is for an up that fails before that, and leaves a cluster that guests can join.
	_, err = c.Site.home.NewGuestCheck(ctx, c.name, pulumi.Parent(c), pulumi.DependsOn(needed))
	return needed, err
}

func (c *Cluster) newEFARules(ctx *pulumi.Context) (pulumi.Resource, error) {
	return provider.NewEFARules(ctx, c.name, provider.EFARulesArgs{Account: c.Site.Account, SecurityGroup: c.SecurityGroupID}, pulumi.Parent(c))
}

// Finish declares what must wait for the nodes: the add-ons that run as Deployments, the watch
// controller and the renewal of the ttl. Call it once, after the node groups.
func (c *Cluster) Finish(ctx *pulumi.Context) error {
	site := c.Site
	var addons []pulumi.Resource
	if !site.isGuest() {
		err := c.newWatch(ctx, c.ready)
		if err == nil {
			addons, err = c.newDeployedAddons(ctx, c.ready)
		}
		if err != nil {
			return err
		}
	}
	c.tagUpEndedAfter(ctx, slices.Concat(c.ready, addons, c.identities))
	// To depend on the component is to depend on every resource in it. A child cannot, so these are none.
	last, err := site.home.NewGuard(ctx, c.name+"-last", append(site.options, pulumi.DependsOn(append([]pulumi.Resource{c}, c.ready...)))...)
	if err == nil && !site.isGuest() {
		_, err = site.home.NewGuestCheck(ctx, c.name+"-last", append(site.options, pulumi.DependsOn([]pulumi.Resource{last}))...)
	}
	return err
}

// newLogGroup declares the group that EKS would otherwise make for itself, and never delete.
func (c *Cluster) newLogGroup(ctx *pulumi.Context) ([]pulumi.Resource, error) {
	if len(c.Site.Spec.Cluster.Logs) == 0 {
		return nil, nil
	}
	group, err := cloudwatch.NewLogGroup(ctx, c.name, &cloudwatch.LogGroupArgs{
		Name: pulumi.String(spec.LogGroupName(c.Site.Stack)), Tags: c.Site.Tags(""),
	}, pulumi.Parent(c), pulumi.IgnoreChanges([]string{"retentionInDays"})) // Many accounts set one on every new group.
	return []pulumi.Resource{group}, err
}

func (c *Cluster) newControlPlane(ctx *pulumi.Context, roles roles, drain *provider.Drain) error {
	site, options := c.Site, c.Site.Spec.Cluster
	network := eks.ClusterVpcConfigArgs{
		SubnetIds:             c.VPC.controlPlane,
		EndpointPublicAccess:  pulumi.Bool(options.EndpointAccess != spec.EndpointPrivate),
		EndpointPrivateAccess: pulumi.Bool(options.EndpointAccess != spec.EndpointPublic),
	}
	if options.EndpointAccess != spec.EndpointPrivate {
		// Spelled out, since the provider takes a missing list to mean "as it is".
		network.PublicAccessCidrs = pulumi.StringArray{pulumi.String(anywhere)}
		if len(options.AllowedCIDRs) > 0 {
			network.PublicAccessCidrs = pulumi.ToStringArray(options.AllowedCIDRs)
		}
	}
	tags := site.anchorTags("")
	if options.SecretsKMSKey != "" {
		tags[tagkey.SecretsKey] = pulumi.String("true")
	}
	args := &eks.ClusterArgs{
		Name:      pulumi.String(site.ClusterName),
		Version:   pulumi.String(site.Spec.KubernetesVersion),
		RoleArn:   roles.cluster.role.Arn,
		VpcConfig: network,
		AccessConfig: eks.ClusterAccessConfigArgs{
			AuthenticationMode:                      pulumi.String("API"),
			BootstrapClusterCreatorAdminPermissions: pulumi.Bool(true),
		},
		EnabledClusterLogTypes: pulumi.ToStringArray(options.Logs),
		Tags:                   tags,
	}
	// Only creation reads this, and DescribeCluster does not give it back.
	ignored := []string{"accessConfig.bootstrapClusterCreatorAdminPermissions"}
	if options.AutoMode {
		enableAutoMode(args, roles.auto)
	} else {
		// EKS describes these as disabled. The provider would try to unset them, which EKS refuses.
		ignored = append(ignored, "computeConfig", "storageConfig")
	}
	if !c.encryptSecrets(ctx, args) {
		ignored = append(ignored, "encryptionConfig")
	}
	made, err := eks.NewCluster(ctx, c.name, args, pulumi.Parent(c),
		pulumi.DependsOn([]pulumi.Resource{drain.Resource}),
		pulumi.DeleteBeforeReplace(true), // Its name is fixed.
		pulumi.IgnoreChanges(ignored),
		// Auto Mode terminates its instances first, and GPU instances take long.
		pulumi.Timeouts(&pulumi.CustomTimeouts{Delete: "45m"}))
	if err != nil {
		return err
	}
	c.Name, c.Endpoint = made.Name, made.Endpoint
	c.CertificateAuthority = made.CertificateAuthorities.Index(pulumi.Int(0)).Data().Elem()
	c.ServiceCIDR = made.KubernetesNetworkConfig.ServiceIpv4Cidr().Elem()
	c.SecurityGroupID = made.VpcConfig.ClusterSecurityGroupId().Elem()
	c.RoleARN, c.OIDCIssuer = roles.cluster.role.Arn, made.Identities.ApplyT(issuerOf).(pulumi.StringOutput)
	return nil
}

// encryptSecrets puts the spec's key in args, and reports whether this update is to give the cluster its key.
// Any other change must be ignored: the AWS provider would replace a cluster to take its key away, and fail to give
// it one that it already has.
func (c *Cluster) encryptSecrets(ctx *pulumi.Context, args *eks.ClusterArgs) (adds bool) {
	site, key := c.Site, c.Site.Spec.Cluster.SecretsKMSKey
	if key == "" {
		return false
	}
	// The AWS provider will hit any failure here too, and report it.
	out, _ := site.eks.DescribeCluster(ctx.Context(), &eksapi.DescribeClusterInput{Name: &site.ClusterName})
	has := awsapi.OrZero(awsapi.OrZero(out).Cluster).EncryptionConfig
	if len(has) > 0 {
		// EKS describes an alias as its key. The preflight has refused any other key.
		key = cmp.Or(awsapi.OrZero(awsapi.OrZero(has[0].Provider).KeyArn), key)
	}
	args.EncryptionConfig = eks.ClusterEncryptionConfigArgs{
		Resources: pulumi.StringArray{pulumi.String("secrets")}, Provider: eks.ClusterEncryptionConfigProviderArgs{KeyArn: pulumi.String(key)},
	}
	return len(has) == 0
}

func issuerOf(identities []eks.ClusterIdentity) string {
	if len(identities) == 0 || len(identities[0].Oidcs) == 0 {
		return ""
	}
	return awsapi.OrZero(identities[0].Oidcs[0].Issuer)
}

// enableAutoMode sets the three switches that EKS only takes together.
func enableAutoMode(args *eks.ClusterArgs, nodes role) {
	on := pulumi.Bool(true)
	args.BootstrapSelfManagedAddons = pulumi.Bool(false)
	args.ComputeConfig = eks.ClusterComputeConfigArgs{
		Enabled: on, NodePools: pulumi.ToStringArray([]string{"general-purpose", "system"}), NodeRoleArn: nodes.role.Arn,
	}
	args.StorageConfig = eks.ClusterStorageConfigArgs{BlockStorage: eks.ClusterStorageConfigBlockStorageArgs{Enabled: on}}
	args.KubernetesNetworkConfig = eks.ClusterKubernetesNetworkConfigArgs{
		ElasticLoadBalancing: eks.ClusterKubernetesNetworkConfigElasticLoadBalancingArgs{Enabled: on},
	}
}
