// Package tagkey names the tags that cleanup reads to tell who created a resource and who owns it.
// A config may set none of them: a stack's own leaks would then read as somebody else's.
package tagkey

import "strings"

// The prefixes that are reserved as a whole.
const (
	// ClusterPrefix and a cluster's name make a key whose value is "owned" or "shared".
	ClusterPrefix = "kubernetes.io/cluster/"
	awsPrefix     = "aws:"
	ownPrefix     = "efastack:"
)

// efastack's own tags, besides those that package spec exports.
const (
	// VPC is on the parts of a VPC that the stack created, and holds that VPC's ID. A copy of the
	// tags elsewhere therefore still says where the stack is.
	VPC = ownPrefix + "vpc"
	// ExistingVPC is on every resource of a stack in a VPC that it did not create. Its roles are
	// deleted last, so a recovery that is cut short can still find that VPC.
	ExistingVPC = ownPrefix + "existing-vpc"
	// ExistingCluster is on every resource of a guest: a stack that only adds node groups to that cluster.
	ExistingCluster = ownPrefix + "existing-cluster"
	// Upgraded is on the VPC, the roles and the cluster of a stack that got its ID after it was
	// created. Some of such a stack's resources may have its name alone.
	Upgraded = ownPrefix + "upgraded"

	// StandaloneIdentity is on the VPC, the roles and the cluster of a stack that has an OIDC provider, or Pod
	// Identity associations in an existing cluster. Such a stack is not clean until those have been listed.
	StandaloneIdentity = ownPrefix + "standalone-identity"
	// OIDCIssuer is on an OIDC provider, and holds its URL. A copy of the tags on another provider does not match.
	OIDCIssuer = ownPrefix + "oidc-issuer"
	// SecretsKey is on a cluster whose config has had a KMS key for its secrets.
	SecretsKey = ownPrefix + "secrets-key"

	// Hold is on a reservation or a placement group that a stack made for capacityReservation: hold. It has the
	// resource's own ID or name, so a copy of the tags on another does not match. See [MarksHold].
	Hold = ownPrefix + "hold"
	// HasHolds is on the VPC, the roles and the cluster of a stack with holds. Such a stack is not clean until
	// reservations have been listed.
	HasHolds = ownPrefix + "has-holds"

	// TTL is on the VPC, the roles and the cluster from their creation.
	TTL = ownPrefix + "ttl"
	// UpBegan and UpEnded are the times of the latest up. They change with every up, so they are written directly
	// through the AWS API, and Pulumi is told to ignore them.
	UpBegan = ownPrefix + "up-began"
	UpEnded = ownPrefix + "up-ended"
	// EKSEndpoint records which EKS API made the cluster. It is on the roles too, which can be read without it.
	EKSEndpoint = ownPrefix + "eks-endpoint"
)

// NewHold is the value of [Hold] on a reservation from its creation, before which it has no ID, until the next call.
const NewHold = "new"

// MarksHold reports whether a value of [Hold] makes the resource with this ID or name part of a hold.
func MarksHold(value, id string) bool { return value == id || value == NewHold }

// Tags whose value is a cluster's name.
var (
	EKSCluster          = reserve("aws:eks:cluster-name")
	AutoModeCluster     = reserve("eks:eks-cluster-name")
	NodeGroupCluster    = reserve("eks:cluster-name")
	LBControllerCluster = reserve("elbv2.k8s.aws/cluster")
	CSICluster          = reserve("ebs.csi.aws.com/cluster-name")
	CNICluster          = reserve("cluster.k8s.amazonaws.com/name")
	KarpenterCluster    = reserve("karpenter.k8s.aws/cluster")
	LegacyCluster       = reserve("KubernetesCluster")
	// CiliumCluster is Cilium's own name for the cluster, which is "default" unless someone set it.
	CiliumCluster = reserve("io.cilium/cluster-name")
)

// Tags that show who created a resource, or for which instance.
var (
	AutoScalingGroup = reserve("aws:autoscaling:groupName")
	ManagedNodeGroup = reserve("eks:nodegroup-name")
	ServiceName      = reserve("kubernetes.io/service-name")
	TopologyRegion   = reserve("topology.kubernetes.io/region")
	GuardDuty        = reserve("GuardDutyManaged")
	FSxFileSystem    = reserve("AmazonFSx.FileSystemId")
	CiliumManaged    = reserve("io.cilium/cilium-managed")

	ENIOwner    = reserve("eks:eni:owner")
	ENIInstance = reserve("node.k8s.amazonaws.com/instance_id")
	ENICreated  = reserve("node.k8s.amazonaws.com/createdAt")
	Trunk       = reserve("vpcresources.k8s.aws/trunk-eni-id")

	AutoModeNodePool = reserve("eks:kubernetes-node-pool-name")
	AutoModeNode     = reserve("eks:kubernetes-cni-node-name")
	AutoModeTrunk    = reserve("sgp.eks.amazonaws.com/trunk-eni-id")
	AutoModeInstance = reserve("sgp.eks.amazonaws.com/instance-id")

	KarpenterNodePool    = reserve("karpenter.sh/nodepool")
	KarpenterProvisioner = reserve("karpenter.sh/provisioner-name")
	KarpenterNodeClass   = reserve("karpenter.k8s.aws/ec2nodeclass")

	CSIManaged       = reserve("ebs.csi.aws.com/cluster")
	CSIVolume        = reserve("CSIVolumeName")
	CSISnapshot      = reserve("CSIVolumeSnapshotName")
	PersistentVolume = reserve("kubernetes.io/created-for/pv/name")
)

var reserved = map[string]bool{}

func reserve(key string) string {
	reserved[strings.ToLower(key)] = true
	return key
}

// Reserved reports whether AWS sets the key or cleanup reads it. Like IAM, it ignores case.
func Reserved(key string) bool {
	key = strings.ToLower(key)
	return reserved[key] || strings.HasPrefix(key, awsPrefix) || strings.HasPrefix(key, ownPrefix) || strings.HasPrefix(key, ClusterPrefix)
}
