package progress

import "strings"

// Op is what a step does to its resource.
type Op int

// The operations. A replacement is a Delete and a Create.
const (
	Create Op = iota + 1
	Update
	Delete
)

var (
	doing = map[Op]string{Create: "creating", Update: "updating", Delete: "deleting"}
	done  = map[Op]string{Create: "created", Update: "updated", Delete: "deleted"}
)

// Step is a piece of work with a start and an end.
type Step struct {
	part Part
	// op is 0 for work outside the engine.
	op Op
	// name is the step's word until it says one of its own.
	name string
	// main says that the part is of use, or gone, once this step has ended.
	main bool
}

// The steps of a destroy that are not the engine's.
var (
	DeleteByTag = Step{part: Part{kind: byTag}, name: "listing what has the stack's ID", main: true}
	FinalCheck  = Step{part: Part{kind: finalCheck}, name: "listing the account again", main: true}
	// DeleteCluster needs no End. It ends when the network's Drain has waited for it.
	DeleteCluster = Resource{Type: clusterType}.Step(Delete)
)

var networkDrain = Step{part: Part{kind: drain}, op: Delete, name: "looking for what the cluster leaked", main: true}

var plainNames = map[string]string{
	clusterType: "the EKS cluster", vpcType: "the VPC", "aws:ec2/natGateway:NatGateway": "the NAT gateway",
	scalingGroupType: "the Auto Scaling group", managedGroupType: "the managed node group",
}

// Step is the engine's step that does op to the resource.
func (r Resource) Step(op Op) Step {
	name, ok := plainNames[r.Type]
	if !ok {
		name = r.shortType() + " " + r.Name
	}
	s := Step{part: r.Part(), op: op, name: doing[op] + " " + name}
	switch {
	case r.IsNodeDrain() && op == Delete:
		s.part, s.name = Part{kind: drain}, "looking for what group "+r.Name+" leaked"
	case r.Type == drainType && op == Delete:
		return networkDrain
	case r.HasNodes() && op == Delete:
		s.name, s.main = "terminating its nodes", true
	case r.Type == fabricType && op != Delete:
		s.name, s.main = "waiting for its nodes", true
	case s.part.kind == network && op == Create:
		s.main = r.Type == routeType && strings.HasSuffix(r.Name, "-private") // It comes last, after the NAT gateway.
	case r.Type == holdType && op != Delete:
		s.name, s.main = "asking EC2 for capacity", true
	case r.Type == releaseType && op == Delete:
		s.name, s.main = "releasing it", true
	default:
		s.main = r.IsVital() || r.Type == holdType || (s.part.kind == access && op != Delete)
	}
	return s
}
