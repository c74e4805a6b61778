// Package spec is efastack's one configuration type, with its defaults, its
// validation and the names derived from it. It never uses the network.
//
// A [Spec] is written as a Go literal, read from efastack.yaml by [Load], or
// read from Pulumi config by [FromConfig]. A zero value means the default.
package spec

// Spec describes one stack: a VPC, an EKS cluster and its node groups, or only node groups for an existing cluster.
type Spec struct {
	// Region is the AWS region. The default comes from the AWS profile or environment.
	Region string `json:"region,omitzero"`
	// KubernetesVersion is the cluster's minor version, such as 1.35.
	KubernetesVersion string `json:"kubernetesVersion,omitzero"`
	// TTL is how long after its last up the stack may be reaped. Without it, the stack never expires.
	TTL Duration `json:"ttl,omitzero"`
	// MaxStacks refuses a new stack while this many are alive. Without it, there is no limit.
	MaxStacks int `json:"maxStacks,omitzero"`
	// MaxHourlyCost refuses an up after which the stack could cost more than this an hour, in dollars; in China, in yuan.
	MaxHourlyCost float64 `json:"maxHourlyCost,omitzero"`
	// Tags are added to every AWS resource.
	Tags map[string]string `json:"tags,omitzero"`
	// IAM fits the stack's roles to an account's rules.
	IAM IAM `json:"iam,omitzero"`
	// Proxy is the HTTP proxy through which the nodes reach the internet.
	Proxy Proxy `json:"proxy,omitzero"`
	// VPC sizes a new network, or names an existing one.
	VPC VPC `json:"vpc,omitzero"`
	// Cluster holds a new control plane's options, or names an existing cluster.
	Cluster Cluster `json:"cluster,omitzero"`
	// NodeGroups are the sets of nodes. Left out, there is one small EFA group, or none under Auto Mode.
	NodeGroups []NodeGroup `json:"nodeGroups,omitzero"`
	// Fabric says what up installs on the nodes and waits for.
	Fabric Fabric `json:"fabric,omitzero"`
	// Cleanup tunes the drain that runs during destroy.
	Cleanup Cleanup `json:"cleanup,omitzero"`
	// Watch installs the controller that cleans up in a living cluster.
	Watch Watch `json:"watch,omitzero"`
}

// IAM fits the stack's roles to an account's rules.
type IAM struct {
	// PermissionsBoundary is the ARN of the policy that limits every role that the stack creates.
	PermissionsBoundary string `json:"permissionsBoundary,omitzero"`
	// ClusterRole is the ARN of an existing role for the control plane. It is never changed or deleted.
	ClusterRole string `json:"clusterRole,omitzero"`
	// NodeRole is the ARN of an existing role for Auto Mode's nodes, and for each group that names none. It is never changed or deleted.
	NodeRole string `json:"nodeRole,omitzero"`
}

// Proxy is the HTTP proxy through which the nodes reach the internet.
type Proxy struct {
	// URL is the proxy's address, such as http://proxy.example.com:3128.
	URL string `json:"url,omitzero"`
	// NoProxy are more hosts, domains and ranges to reach directly, besides the VPC, the cluster and instance metadata.
	NoProxy []string `json:"noProxy,omitzero"`
}

// VPC is the stack's network: a new one, unless ID is set.
type VPC struct {
	// CIDR is a new VPC's address range, from /16 to /22.
	CIDR string `json:"cidr,omitzero"`
	// ID names an existing VPC, which the stack uses and never deletes.
	ID string `json:"id,omitzero"`
	// Subnets are the existing VPC's private subnets, one per zone. A new cluster needs two or more.
	Subnets []string `json:"subnets,omitzero"`
	// ExcludeZones are zones that the stack stays out of, by name or ID, such as one that EKS refuses.
	ExcludeZones []string `json:"excludeZones,omitzero"`
}

// Cluster is the stack's EKS cluster: a new one, unless Name is set.
type Cluster struct {
	// Name names an existing cluster. The stack adds its node groups to it, and never changes its control plane.
	Name string `json:"name,omitzero"`
	// Taint, when off, leaves out the taint that keeps other pods off this stack's nodes in an existing cluster.
	Taint Switch `json:"taint,omitzero"`
	// AutoMode turns on EKS Auto Mode.
	AutoMode bool `json:"autoMode,omitzero"`
	// Addons are EKS add-ons to install. Listing vpc-cni sets its version or configuration.
	Addons []Addon `json:"addons,omitzero"`
	// PodIdentities give service accounts a role through EKS Pod Identity.
	PodIdentities []PodIdentity `json:"podIdentities,omitzero"`
	// OIDCProvider registers the cluster's issuer with IAM, so that roles can trust its service accounts (IRSA).
	OIDCProvider bool `json:"oidcProvider,omitzero"`
	// SecretsKMSKey is the ARN of the KMS key that encrypts Kubernetes secrets, or of its alias.
	SecretsKMSKey string `json:"secretsKmsKey,omitzero"`
	// Logs are the control plane logs to send to CloudWatch.
	Logs []string `json:"logs,omitzero"`
	// EndpointAccess says from where the Kubernetes API can be reached.
	EndpointAccess EndpointAccess `json:"endpointAccess,omitzero"`
	// AllowedCIDRs limits who can reach the public endpoint.
	AllowedCIDRs []string `json:"allowedCidrs,omitzero"`
	// AdminRoles are the ARNs of IAM roles that administer the cluster, besides its creator.
	AdminRoles []string `json:"adminRoles,omitzero"`
	// NodePolicies are the ARNs of extra IAM policies for every node role.
	NodePolicies []string `json:"nodePolicies,omitzero"`
	// ServicePrincipal is one more service that may assume the cluster role.
	ServicePrincipal string `json:"servicePrincipal,omitzero"`
	// EKSEndpoint replaces the URL of the EKS API.
	EKSEndpoint string `json:"eksEndpoint,omitzero"`
}

// Addon is one EKS add-on.
type Addon struct {
	// Name is the add-on's name in EKS, such as coredns.
	Name string `json:"name,omitzero"`
	// Version is its version, such as v1.19.2-eksbuild.1, or latest. Without it, EKS chooses.
	Version string `json:"version,omitzero"`
	// Configuration is its configuration values, as JSON or YAML text.
	Configuration string `json:"configuration,omitzero"`
	// PodIdentity gives the add-on a role. A config may also give just true, for the usual policy.
	PodIdentity *AddonIdentity `json:"podIdentity,omitzero"`
}

// Latest is the version of an add-on, or of the EFA installer, that is the newest when it is first asked for. It is then kept.
const Latest = "latest"

// AddonIdentity gives an add-on a role through EKS Pod Identity. The zero value asks for the add-on's usual policy.
type AddonIdentity struct {
	// ServiceAccount is the one that the add-on calls AWS as. Without it, it is the add-on's usual one.
	ServiceAccount string `json:"serviceAccount,omitzero"`
	// Policies are the ARNs of IAM policies for a new role, in place of the usual one.
	Policies []string `json:"policies,omitzero"`
	// Role is the ARN of an existing role, in place of a new one. It is never changed or deleted.
	Role string `json:"role,omitzero"`
}

// PodIdentity gives a service account a role through EKS Pod Identity.
type PodIdentity struct {
	// Namespace is the service account's namespace.
	Namespace string `json:"namespace,omitzero"`
	// ServiceAccount is its name.
	ServiceAccount string `json:"serviceAccount,omitzero"`
	// Policies are the ARNs of IAM policies for a new role.
	Policies []string `json:"policies,omitzero"`
	// Role is the ARN of an existing role, in place of a new one. It is never changed or deleted.
	Role string `json:"role,omitzero"`
}

// EndpointAccess says from where the Kubernetes API can be reached.
type EndpointAccess string

// The kinds of endpoint access.
const (
	EndpointBoth    EndpointAccess = "both"
	EndpointPublic  EndpointAccess = "public"
	EndpointPrivate EndpointAccess = "private"
)

// Fabric says what up installs on the nodes and waits for.
type Fabric struct {
	// Kubernetes, when off, keeps up away from the Kubernetes API: it waits for the instances alone.
	Kubernetes Switch `json:"kubernetes,omitzero"`
	// EFAPlugin installs the EFA device plugin.
	EFAPlugin Switch `json:"efaPlugin,omitzero"`
	// NVIDIAPlugin installs the NVIDIA device plugin.
	NVIDIAPlugin Switch `json:"nvidiaPlugin,omitzero"`
	// NeuronPlugin installs the Neuron device plugin.
	NeuronPlugin Switch `json:"neuronPlugin,omitzero"`
	// Mirror is a registry, with an optional path, that has every device plugin's image under its usual path and tag.
	Mirror string `json:"mirror,omitzero"`
	// EFAImage is the EFA device plugin's image. It wins over the mirror.
	EFAImage string `json:"efaImage,omitzero"`
	// NVIDIAImage is the NVIDIA device plugin's image. It wins over the mirror.
	NVIDIAImage string `json:"nvidiaImage,omitzero"`
	// NeuronImage is the Neuron device plugin's image. It wins over the mirror.
	NeuronImage string `json:"neuronImage,omitzero"`
	// Timeout is how long up waits for a group's nodes.
	Timeout Duration `json:"timeout,omitzero"`
}

// Cleanup tunes the drain that runs during destroy.
type Cleanup struct {
	// Timeout is how long each drain waits before it names what is left.
	Timeout Duration `json:"timeout,omitzero"`
	// TerminateInstances lets the drain terminate instances that the cluster launched, such as Karpenter's.
	TerminateInstances bool `json:"terminateInstances,omitzero"`
	// DeleteVolumes lets the drain delete the cluster's EBS volumes, with the data on them.
	DeleteVolumes bool `json:"deleteVolumes,omitzero"`
	// DeleteSnapshots lets the drain delete the snapshots that the cluster's EBS driver took.
	DeleteSnapshots bool `json:"deleteSnapshots,omitzero"`
	// Metrics publishes each drain's counts to CloudWatch.
	Metrics bool `json:"metrics,omitzero"`
}

// Watch installs the controller that cleans up in a living cluster.
type Watch struct {
	// Image is the controller's container image. Without it, nothing is installed.
	Image string `json:"image,omitzero"`
}
