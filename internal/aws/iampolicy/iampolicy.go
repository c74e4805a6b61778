// Package iampolicy writes the IAM policies that efastack's jobs need.
package iampolicy

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// Document is an IAM policy. It marshals to the JSON that IAM takes.
type Document struct {
	Version   string
	Statement []Statement
}

// ManagedLimit is the most characters that IAM takes in a managed policy.
const ManagedLimit = 6144

// Size counts characters as IAM does, without white space.
func (d Document) Size() int {
	text, _ := json.Marshal(d) // It holds only strings.
	return len(text)
}

// Statement allows or denies actions on resources.
type Statement struct {
	Sid       string `json:",omitempty"`
	Effect    string
	Action    []string
	Resource  []string
	Condition map[string]map[string][]string `json:",omitempty"` // by operator and key
}

// Options say which optional features a policy must cover.
type Options struct {
	// VPC confines the deletion of ENIs and security groups to one VPC.
	VPC string
	// NodeRoles adds what it takes to free node roles from instance profiles.
	NodeRoles bool
	// These match the settings of those names.
	TerminateInstances, DeleteVolumes, DeleteSnapshots, Metrics bool
	// NodePolicies are the ARNs of further policies that a stack attaches to its node roles.
	NodePolicies []string
	// Cluster is the existing cluster of a stack that only adds node groups to it.
	Cluster string
	// Boundary is the ARN of a permissions boundary, without which a stack's roles cannot be created or given rights.
	Boundary string

	// config is set by [Options.For].
	config *spec.Spec
}

func document(statements ...Statement) Document {
	return Document{Version: "2012-10-17", Statement: statements}
}

func allow(sid string, actions ...string) Statement {
	return Statement{Sid: sid, Effect: "Allow", Action: actions, Resource: []string{"*"}}
}

func (s Statement) on(resources ...string) Statement {
	s.Resource = resources
	return s
}

// when sets the one test of an operator, and keeps those of the others.
func (s Statement) when(operator, key string, values ...string) Statement {
	others := s.Condition
	s.Condition = map[string]map[string][]string{}
	maps.Copy(s.Condition, others)
	s.Condition[operator] = map[string][]string{key: values}
	return s
}

func (s Statement) inVPC(id string) Statement {
	if id == "" {
		return s
	}
	return s.when("ArnLike", "ec2:Vpc", "arn:*:ec2:*:*:vpc/"+id)
}

// pick returns the actions of the permissions that match, and the permissions that do not.
func pick(from []cleanup.Permission, matches func(cleanup.Permission) bool) (actions []string, rest []cleanup.Permission) {
	for _, p := range from {
		if matches(p) {
			actions = append(actions, p.Action)
		} else {
			rest = append(rest, p)
		}
	}
	slices.Sort(actions)
	return slices.Compact(actions), rest
}

// confinement narrows the actions that delete some kinds, or just one such action.
type confinement struct {
	kinds   []cleanup.Kind
	action  string
	confine func(actions []string) []Statement
}

// statements allows all that is needed. Only deletions are confined.
func statements(needed []cleanup.Permission, confinements ...confinement) []Statement {
	var confined []Statement
	for _, c := range confinements {
		var actions []string
		actions, needed = pick(needed, func(p cleanup.Permission) bool {
			return p.Removes && (slices.Contains(c.kinds, p.Kind) || p.Action == c.action)
		})
		if len(actions) > 0 {
			confined = append(confined, c.confine(actions)...)
		}
	}
	removing, needed := pick(needed, func(p cleanup.Permission) bool { return p.Removes })
	listing, _ := pick(needed, func(cleanup.Permission) bool { return true })
	all := []Statement{allow("List", listing...)}
	if len(removing) > 0 {
		all = append(all, allow("Remove", removing...))
	}
	return append(all, confined...)
}

func (o Options) inVPC() []confinement {
	confine := func(sid string) func([]string) []Statement {
		return func(actions []string) []Statement { return []Statement{allow(sid, actions...).inVPC(o.VPC)} }
	}
	return []confinement{
		// The calls for a branch ENI's trunk name no VPC.
		{action: "ec2:DeleteNetworkInterface", confine: confine("DeleteInterfaces")},
		{kinds: []cleanup.Kind{cleanup.SecurityGroup}, confine: confine("DeleteGroups")},
	}
}

func (o Options) metrics() []Statement {
	if !o.Metrics {
		return nil
	}
	return []Statement{allow("PublishMetrics", "cloudwatch:PutMetricData").when("StringEquals", "cloudwatch:namespace", spec.Project)}
}

// Watch is the policy for sweeping a living cluster's network interfaces.
func Watch(o Options) Document {
	return document(statements(cleanup.Scope{InterfacesOnly: true}.Permissions(), o.inVPC()...)...)
}

// Drain is the policy for the drain and why commands.
func Drain(o Options) Document {
	scope := cleanup.Scope{
		Cluster: "any", TerminateInstances: o.TerminateInstances, DeleteVolumes: o.DeleteVolumes, DeleteSnapshots: o.DeleteSnapshots,
	}
	if o.NodeRoles {
		scope.NodeRoles = []string{"any"}
	}
	tagged := func(sid, key string, actions []string) Statement {
		return allow(sid, actions...).when("StringLike", "aws:ResourceTag/"+key, "*")
	}
	loadBalancers := []cleanup.Kind{cleanup.ClassicLoadBalancer, cleanup.LoadBalancer, cleanup.TargetGroup}
	confinements := append(o.inVPC(),
		confinement{kinds: loadBalancers, confine: func(actions []string) []Statement {
			return []Statement{
				tagged("DeleteControllersBalancers", tagkey.LBControllerCluster, actions),
				tagged("DeleteCloudProvidersBalancers", tagkey.ServiceName, actions),
				tagged("DeleteAutoModesBalancers", tagkey.AutoModeCluster, actions),
			}
		}},
		confinement{kinds: []cleanup.Kind{cleanup.LaunchTemplate}, confine: func(actions []string) []Statement {
			return []Statement{
				tagged("DeleteKarpentersTemplates", tagkey.KarpenterNodeClass, actions),
				tagged("DeleteOlderKarpentersTemplates", tagkey.KarpenterCluster, actions),
			}
		}},
		confinement{kinds: []cleanup.Kind{cleanup.Snapshot}, confine: func(actions []string) []Statement {
			return []Statement{tagged("DeleteDriversSnapshots", tagkey.CSISnapshot, actions)}
		}},
		confinement{kinds: []cleanup.Kind{cleanup.VPCEndpoint}, confine: func(actions []string) []Statement {
			return []Statement{allow("DeleteGuardDutysEndpoint", actions...).when("StringEquals", "aws:ResourceTag/"+tagkey.GuardDuty, "true")}
		}})
	return document(append(statements(scope.Permissions(), confinements...), o.metrics()...)...)
}
