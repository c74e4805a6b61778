package spec

// NodeGroup is a set of identical nodes. With EFA, they are in one zone.
type NodeGroup struct {
	// Name tells the group from the others: lower-case letters, digits and hyphens.
	Name string `json:"name,omitzero"`
	// InstanceType is the EC2 instance type, such as p5.48xlarge.
	InstanceType string `json:"instanceType,omitzero"`
	// InstanceTypes, in place of instanceType, lets a group without EFA launch any of several types.
	InstanceTypes []string `json:"instanceTypes,omitzero"`
	// Count is the number of nodes. In a config, 0 is the same as paused. With maxCount, it is only the first size.
	Count int `json:"count,omitzero"`
	// MinCount is the fewest nodes that an autoscaler may leave.
	MinCount int `json:"minCount,omitzero"`
	// MaxCount hands the group's size to an autoscaler, and is the most nodes that it may run.
	MaxCount int `json:"maxCount,omitzero"`
	// Paused keeps the group but runs no nodes.
	Paused bool `json:"paused,omitzero"`
	// CapacityReservation is the ID of a reservation or Capacity Block, auto for an active one with room, or hold to make one, which bills at once.
	CapacityReservation string `json:"capacityReservation,omitzero"`
	// Spot launches Spot Instances.
	Spot bool `json:"spot,omitzero"`
	// Zone pins the group to an Availability Zone, by name or ID.
	Zone string `json:"zone,omitzero"`
	// Zones spreads a group without EFA over several zones, by name or ID, or over all.
	Zones []string `json:"zones,omitzero"`
	// Subnets are the IDs of existing private subnets for this group, one per zone, in place of the stack's.
	Subnets []string `json:"subnets,omitzero"`
	// PlacementGroup, when off, leaves out the cluster placement group that EFA nodes get.
	PlacementGroup Switch `json:"placementGroup,omitzero"`
	// EFA chooses the network interfaces. A config may also give just false, a type or a count.
	EFA EFA `json:"efa,omitzero"`
	// Managed makes an EKS managed node group in place of a plain Auto Scaling group.
	Managed bool `json:"managed,omitzero"`
	// Image chooses the machine image.
	Image Image `json:"image,omitzero"`
	// Labels are Kubernetes labels for each node.
	Labels map[string]string `json:"labels,omitzero"`
	// Taints are Kubernetes taints for each node.
	Taints []Taint `json:"taints,omitzero"`
	// MaxPods replaces the pod limit that follows from the network interfaces.
	MaxPods int `json:"maxPods,omitzero"`
	// Kubelet is settings of the kubelet's configuration file, as JSON or YAML text.
	Kubelet string `json:"kubelet,omitzero"`
	// Containerd is settings of containerd's configuration file, as TOML text.
	Containerd string `json:"containerd,omitzero"`
	// UserData is read before the node joins: a script, a NodeConfig, a cloud-config, a boothook or MIME parts; for Bottlerocket, TOML settings.
	UserData string `json:"userData,omitzero"`
	// AfterJoin is a shell script to run once the node has joined.
	AfterJoin string `json:"afterJoin,omitzero"`
	// VolumeSize is the size, in GiB, of the encrypted volume that holds images and pods.
	VolumeSize int `json:"volumeSize,omitzero"`
	// VolumeThroughput is that volume's throughput, in MiB/s.
	VolumeThroughput int `json:"volumeThroughput,omitzero"`
	// VolumeIOPS is that volume's I/O operations per second.
	VolumeIOPS int `json:"volumeIops,omitzero"`
	// VolumeKMSKey is the ARN of the KMS key that encrypts the node's volumes, or of its alias.
	VolumeKMSKey string `json:"volumeKmsKey,omitzero"`
	// LocalRAID0 joins the local NVMe disks as RAID 0 and moves images and pods there.
	LocalRAID0 bool `json:"localRaid0,omitzero"`
	// SecurityGroups are the IDs of groups for every network interface, besides the cluster's.
	SecurityGroups []string `json:"securityGroups,omitzero"`
	// Role is the ARN of an existing IAM role for this group's nodes. It is never changed or deleted.
	Role string `json:"role,omitzero"`
	// Policies are the ARNs of extra IAM policies for this group's role.
	Policies []string `json:"policies,omitzero"`
	// PodsUseNodeRole lets ordinary pods reach the instance metadata service, and so the group's role.
	PodsUseNodeRole bool `json:"podsUseNodeRole,omitzero"`
	// SSHKey is the name of an EC2 key pair for the nodes. It opens no port.
	SSHKey string `json:"sshKey,omitzero"`
	// SSM lets Session Manager open a shell on the nodes.
	SSM bool `json:"ssm,omitzero"`
	// Tags are added to this group's AWS resources, and win over the stack's.
	Tags map[string]string `json:"tags,omitzero"`
}

// AllZones is the one entry of Zones that asks for every zone that has a subnet and sells the group's type.
const AllZones = "all"

// AutoReservation is the CapacityReservation that picks an active reservation of
// the group's type that has enough free instances.
const AutoReservation = "auto"

// HoldReservation is the CapacityReservation that makes an On-Demand Capacity Reservation for the group before
// anything else, and cancels it with the group's nodes. It bills at the On-Demand price, used or not.
const HoldReservation = "hold"

// Types returns the instance types that the group may launch, best first.
func (g NodeGroup) Types() []string {
	if g.InstanceType != "" {
		return []string{g.InstanceType}
	}
	return g.InstanceTypes
}

// EFA chooses a node's network interfaces. The zero value asks for every EFA
// that the type has.
type EFA struct {
	// Disabled gives a plain node with one ordinary network interface.
	Disabled bool `json:"disabled,omitzero"`
	// Type is efa-only, which uses no IP addresses, or efa, which uses one per network interface.
	Type InterfaceType `json:"type,omitzero"`
	// Count asks for fewer EFAs than the type has, spread evenly over its cards.
	Count int `json:"count,omitzero"`
	// Interfaces lists every network interface, in place of the computed layout.
	Interfaces []Interface `json:"interfaces,omitzero"`
}

// Interface is one network interface of a node.
type Interface struct {
	// Card is the network card's index.
	Card int `json:"card"`
	// Device is the interface's index on its card.
	Device int `json:"device"`
	// Type is the kind of interface.
	Type InterfaceType `json:"type"`
}

// InterfaceType is EC2's name for a kind of network interface.
type InterfaceType string

// The kinds of interface.
const (
	InterfaceENA     InterfaceType = "interface" // IP traffic only
	InterfaceEFA     InterfaceType = "efa"       // IP and EFA traffic
	InterfaceEFAOnly InterfaceType = "efa-only"  // EFA traffic only; has no address
)

// Image chooses a node's machine image. The zero value is the newest
// EKS-optimized AL2023 image for the type, as of the group's creation.
type Image struct {
	// Family is the operating system, which decides the form of the user data.
	Family ImageFamily `json:"family,omitzero"`
	// ID names a custom AMI of that family.
	ID string `json:"id,omitzero"`
	// Revision is any text. Changing it moves the group to the newest published image.
	Revision string `json:"revision,omitzero"`
	// EFAInstaller is a version of AWS's EFA installer, or latest, to run at first boot, for an image without the driver.
	EFAInstaller string `json:"efaInstaller,omitzero"`
	// EFAInstallerURL is the folder that has the installer's archives, in place of AWS's site.
	EFAInstallerURL string `json:"efaInstallerUrl,omitzero"`
}

// ImageFamily is a kind of machine image.
type ImageFamily string

// The image families.
const (
	AL2023       ImageFamily = "al2023"       // AL2023, or any image that joins with nodeadm
	Bottlerocket ImageFamily = "bottlerocket" // Bottlerocket
	BootstrapSh  ImageFamily = "bootstrap.sh" // a custom image that joins with /etc/eks/bootstrap.sh
)

// Taint is a Kubernetes node taint. A config may also give it as key=value:Effect.
type Taint struct {
	// Key is the taint's key.
	Key string `json:"key,omitzero"`
	// Value is its value, if any.
	Value string `json:"value,omitzero"`
	// Effect is NoSchedule, PreferNoSchedule or NoExecute.
	Effect string `json:"effect,omitzero"`
}

// String returns the taint as the kubelet takes it: key=value:Effect.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// Accelerator is the vendor of a node's accelerators, and the value of
// [LabelAccelerator]. It is empty for a node that has none with a device plugin.
type Accelerator string

// The accelerators that have an image and a device plugin.
const (
	NVIDIA Accelerator = "nvidia"
	Neuron Accelerator = "neuron"
)
