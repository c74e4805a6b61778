package cleanup

import (
	"context"
	"fmt"
)

// table is the one table of resource kinds. Drains, why, deletion by tag, the final check, the list
// of stacks and the IAM policies all read it. A kind comes before the kinds that it can keep from
// being deleted, and is evaluated in that order.
var table []*kindRow

// rows is the table by kind.
var rows = map[Kind]*kindRow{}

// The rows refer to functions that read the table, so an initialiser would be an initialisation cycle.
func init() {
	table = []*kindRow{
		reservationRow(), managedGroupRow(), fargateProfileRow(), scalingGroupRow(),
		clusterRow(), natGatewayRow(),
		instanceRow(), classicLoadBalancerRow(), loadBalancerRow(), targetGroupRow(), endpointRow(), eniRow(), securityGroupRow(),
		volumeRow(), snapshotRow(), launchTemplateRow(),
		addressRow(), internetGatewayRow(), subnetRow(), routeTableRow(),
		networkACLRow(), peeringRow(), vpnGatewayRow(), egressOnlyGatewayRow(), vpcRow(),
		placementGroupRow(), logGroupRow(), accessEntryRow(), podIdentityRow(), oidcProviderRow(), instanceProfileRow(), roleRow(), otherRow(),
	}
	for _, row := range table {
		rows[row.kind] = row
	}
	rows[InstanceProfileRole] = rows[InstanceProfile]
}

// kindRow is all that the package knows about one kind of resource. It covers both grounds for deletion: a
// resource is a proven leak of a cluster, or it has a stack's ID.
type kindRow struct {
	kind  Kind
	place place
	stage stage
	// idIsName marks the kinds whose IDs are names or ARNs. Unlike EC2's IDs, those need their kind said in a message.
	idIsName bool

	// listInScope lists what is in the scope's VPC, or has the name of the scope's cluster.
	listInScope func(*Cleaner, context.Context, Scope) (collection, error)
	// drained says whether a drain of the scope lists the kind.
	drained func(Scope) bool
	// evaluateLeaks decides on each listed resource. It is nil for a kind that no cluster leaks.
	evaluateLeaks func(*evaluation)

	// listTagged lists what has a stack's name in a tag.
	listTagged func(*Cleaner, context.Context, selector) (collection, error)
	// decideTagged decides on a resource that is the stack's. Without it, the resource is deleted.
	decideTagged func(*stackEvaluation, listed) decision
	// arn is a pattern for the SERVICE:RESOURCE of the ARNs that this row lists, with NAME for the cluster's name.
	// The Tagging API's results that match it are ignored, because that API lags.
	arn string
	// anchor marks the kinds by which a stack is found. Every stack has such a resource, and each has the ttl tag.
	anchor bool
	// deletedByName marks the kinds that Pulumi's AWS provider deletes by a name that a later stack reuses.
	deletedByName bool
	// oneStackOnly marks the kinds that are not listed for a whole region's stacks.
	oneStackOnly bool
	// inGuest marks the kinds that a guest creates. It deletes no other by tag.
	inGuest bool
	// standalone marks the kinds that only a stack with a standalone identity creates. No other needs to delete them.
	standalone bool
	// slow marks the kinds that can be "in use" for long with nobody at fault.
	slow bool

	// remove is nil for a kind that is only reported, and never deleted.
	remove func(*Cleaner, context.Context, *resource) error
	// requested is set for a kind that is deleted only if the scope asks for it.
	requested func(Scope) bool

	actions actions
	// fix tells a person how to delete one.
	fix func(*resource) string
}

// place says where a kind lives.
type place int

const (
	inRegion  place = iota + 1 // outside any VPC, or not listed by one
	inVPC                      // in a VPC
	partOfVPC                  // a VPC's own structure, which is never touched in a VPC that the stack did not create
)

// stage orders deletion by tag. A stage starts when nothing of an earlier one is left to wait for.
type stage int

const (
	stageNodes   stage = iota + 1 // first, since they bill most
	stageCluster                  // the NAT gateway too, since it bills by the hour and no leak can hold it
	stageLeaks
	stageNetwork
	stageLast // the roles go last, since an interrupted recovery finds the stack again by them
)

// actions are the IAM actions of a kind.
type actions struct {
	// list is what listInScope calls, and listTagged what listTagged does.
	list, listTagged []string
	// removeLeak is what deleting a leak calls, and removeTagged what deleting by tag does.
	removeLeak, removeTagged []string
}

func always(Scope) bool { return true }

func unlessNarrow(s Scope) bool { return !s.narrow() }

func withCluster(s Scope) bool { return !s.narrow() && s.Cluster != "" }

// command returns a fix that is an AWS CLI command, with %s for the resource's ID.
func command(format string) func(*resource) string {
	return func(r *resource) string { return "aws " + fmt.Sprintf(format, r.id) }
}

// done drops the output of a call that is made for its effect.
func done[Output any](_ Output, err error) error { return err }

// Permission is an IAM action that an operation needs for one kind of resource.
type Permission struct {
	Kind   Kind
	Action string
	// Removes is set if the action is part of deleting a resource, and not of listing it.
	Removes bool
}

func (row *kindRow) permissions(s Scope, list, remove []string) (needed []Permission) {
	for _, action := range list {
		needed = append(needed, Permission{Kind: row.kind, Action: action})
	}
	if row.requested == nil || row.requested(s) {
		for _, action := range remove {
			needed = append(needed, Permission{Kind: row.kind, Action: action, Removes: true})
		}
	}
	return needed
}

// Permissions returns the actions that a drain with the scope's settings needs. Unless the scope is
// InterfacesOnly, they include those of [Cleaner.Why]. It only matters whether the scope's names are set, and not
// what they are.
func (s Scope) Permissions() (needed []Permission) {
	s.MustExist = true
	for _, row := range table {
		switch {
		case s.InterfacesOnly && row.kind == SecurityGroup:
			needed = append(needed, row.permissions(s, row.actions.list, nil)...) // to find an ENI's owner
		case s.Guest && row.kind != NetworkInterface:
			if row.kind == VPC || row.drained != nil && row.drained(s) {
				needed = append(needed, row.permissions(s, row.actions.list, nil)...)
			}
		case row.drained != nil && row.drained(s), row.place == partOfVPC && !s.InterfacesOnly:
			needed = append(needed, row.permissions(s, row.actions.list, row.actions.removeLeak)...)
		}
	}
	if !s.InterfacesOnly {
		needed = append(needed, Permission{Kind: Cluster, Action: listClustersAction})
	}
	return needed
}

// Permissions returns what finding, removing and verifying a stack with these settings needs.
func (s Stack) Permissions() []Permission {
	scope := s.scope()
	scope.NodeRoles = []string{"any"} // a stack always has roles
	needed := scope.Permissions()
	for _, row := range table {
		if row.standalone && row.inGuest && !scope.Guest {
			continue // it goes with the cluster, and is not listed
		}
		remove := row.actions.removeTagged
		if scope.Guest && !row.inGuest || row.standalone && !s.StandaloneIdentity {
			remove = nil
		}
		needed = append(needed, row.permissions(scope, row.actions.listTagged, remove)...)
	}
	return needed
}
