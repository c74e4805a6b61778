// Package usage says what of a stack exists in AWS, what that costs now, and what it has cost. It only reads. A call
// that fails is never an error: what it would have shown is unknown, and the result says why.
package usage

import (
	"time"

	"github.com/efastack/efastack/internal/aws/pricing"
)

// Usage is what of one stack is billed by the hour.
type Usage struct {
	// Cluster is nil if there is none. A guest's is its host's, and is not part of its cost.
	Cluster *Cluster
	// NATGateways has the time at which each was created.
	NATGateways []time.Time
	// Groups are in the order of their names.
	Groups  []Group
	Unknown Unknown

	// holds are those that are active or have expired, by the name of their group.
	holds  map[string][]Reservation
	region string
	// guest and makesHolds are what kind of stack it is.
	guest, makesHolds bool
}

// Unknown says why each part could not be read. A part that was read has no reason.
type Unknown struct {
	Expiry       string `json:"expiry,omitzero"`
	Cluster      string `json:"cluster,omitzero"`
	NATGateways  string `json:"natGateways,omitzero"`
	Nodes        string `json:"nodes,omitzero"`
	Sizes        string `json:"sizes,omitzero"`
	Volumes      string `json:"volumes,omitzero"`
	Reservations string `json:"reservations,omitzero"`
	// Kubernetes is for the nodes' names, whether they are Ready, and the devices that they offer.
	Kubernetes string `json:"kubernetes,omitzero"`
	// Hardware is for the GPUs and Neuron devices that the nodes should offer.
	Hardware string `json:"hardware,omitzero"`
}

// Cluster is an EKS control plane.
type Cluster struct {
	Name string `json:"name"`
	// Status is EKS's, such as CREATING or ACTIVE.
	Status            string    `json:"status"`
	KubernetesVersion string    `json:"kubernetesVersion"`
	Created           time.Time `json:"created,omitzero"`
	// AutoMode says that EKS may run nodes of its own, which are in no group.
	AutoMode bool `json:"autoMode,omitzero"`
}

// Plan is what a state says of a node group. A lost stack's groups have none.
type Plan struct {
	// Stack is the name in the tags of the stack that has the group.
	Stack, Name          string
	InstanceTypes, Zones []string
	Capacity             pricing.Capacity
	Paused               bool
	// AutoScalingGroup and Reservation are a name and an ID, or empty.
	AutoScalingGroup, Reservation string
}

// Group is a node group as it is now.
type Group struct {
	Name          string   `json:"name"`
	InstanceTypes []string `json:"instanceTypes"`
	// Zones are the names of its zones. A group with EFA has one.
	Zones []string `json:"zones"`
	// Capacity is how its nodes are bought: on-demand, spot, reserved, held or capacity-block. It is empty while nothing shows which.
	Capacity pricing.Capacity `json:"capacity,omitzero"`
	Paused   bool             `json:"paused,omitzero"`
	// Size is its Auto Scaling group's. It is nil if there is none yet, or if it could not be read.
	Size *Size `json:"size"`
	// Reservations has at most one, except while an up moves the group to another.
	Reservations []Reservation `json:"reservations"`
	// Nodes are its instances that have not terminated, oldest first. It is nil if they could not be listed.
	Nodes []Node `json:"nodes"`

	terminated    []Node
	scalingGroups []string
}

// Size is what an Auto Scaling group is asked to run. Min and Max differ if an autoscaler sets Desired.
type Size struct {
	Desired int `json:"desired"`
	Min     int `json:"min"`
	Max     int `json:"max"`
}

// Running counts the group's nodes that are starting or running.
func (g Group) Running() (n int) {
	for _, node := range g.Nodes {
		if node.billed() {
			n++
		}
	}
	return n
}

// The states of a [Reservation] that EC2 does not describe.
const (
	NotFound     = "not-found"
	StateUnknown = "unknown"
)

// Reservation is a hold, a Capacity Reservation of the user's, or a Capacity Block.
type Reservation struct {
	ID string `json:"id"`
	// Capacity is held, reserved or capacity-block.
	Capacity pricing.Capacity `json:"capacity"`
	// State is EC2's, such as active, scheduled or expired. Without one it is not-found or unknown.
	State        string `json:"state"`
	InstanceType string `json:"instanceType,omitzero"`
	Zone         string `json:"zone,omitzero"`
	// Used counts the instances in it, whoever launched them, and Total those that it has room for. Both are nil unless it is active.
	Used  *int      `json:"used"`
	Total *int      `json:"total"`
	Start time.Time `json:"start,omitzero"`
	// End is zero if it has no end date.
	End time.Time `json:"end,omitzero"`
	// Reclaimed is when EC2 starts to terminate a Capacity Block's instances.
	Reclaimed time.Time `json:"reclaimed,omitzero"`
}

// isActiveHold reports whether the stack pays for all of it, used or not.
func (r Reservation) isActiveHold() bool { return r.Capacity == pricing.Held && r.Total != nil }

// Node is one instance of a node group.
type Node struct {
	InstanceID   string `json:"instanceId"`
	InstanceType string `json:"instanceType"`
	Zone         string `json:"zone"`
	// State is EC2's, such as pending, running or shutting-down.
	State    string    `json:"state"`
	Launched time.Time `json:"launched"`
	// Name is its Kubernetes Node's, if it has joined the cluster.
	Name string `json:"name,omitzero"`
	// Ready is nil if the Kubernetes API was not asked, or did not answer.
	Ready         *bool   `json:"ready"`
	GPUs          Devices `json:"gpus"`
	NeuronDevices Devices `json:"neuronDevices"`
	EFAs          Devices `json:"efas"`

	capacity    pricing.Capacity
	reservation string
	// volumes are those of its launch template, and hasVolumes says that the template was found.
	volumes    []pricing.Item
	hasVolumes bool
	// stopped is when it ceased to run, if EC2 says.
	stopped time.Time
}

// billed reports whether EC2 charges for the instance, or is about to. It does not for one that is shutting down.
func (n Node) billed() bool { return n.State == "pending" || n.State == "running" }

// Devices counts a node's devices of one kind. Each count is nil if it is unknown.
type Devices struct {
	// Offered is how many Kubernetes has for pods, and Expected how many the instance has.
	Offered  *int `json:"offered"`
	Expected *int `json:"expected"`
}
