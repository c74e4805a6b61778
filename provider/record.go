package provider

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/spec"
)

// Record is what a stack's state says of where it lives.
//
// Deprecated: it was exported only for efastack's own packages. It keeps working.
type Record struct {
	// Account is zero if the state is empty.
	Account Account
	// Scope is the network Drain's, and zero if there is none.
	Scope cleanup.Scope
	// Metrics says whether the stack publishes to CloudWatch.
	Metrics bool
	// Stack identifies the stack among all that have had its name. It is zero if the state is empty.
	Stack cleanup.Stack
	// Others are the further stacks of a program that has several clusters.
	Others []Record
}

// remembered is what a destroy saves in the Home, because the resources that it comes from are deleted first.
type remembered struct {
	VPC          string            `json:"vpcId,omitempty"`
	ClusterGroup string            `json:"clusterSecurityGroupId,omitempty"`
	Named        map[string]string `json:"named,omitempty"`
	CutShort     time.Time         `json:"cutShort,omitzero"`
}

// Recorded reads a Record from a stack's stored resources.
//
// Deprecated: it was exported only for efastack's own packages. It keeps working.
func Recorded(resources []apitype.ResourceV3) (Record, error) {
	names := namedHomes(resources)
	record, err := recorded(resources, "", names)
	for _, name := range names {
		other, otherErr := recorded(resources, name, names)
		err = cmp.Or(err, otherErr)
		if record.Account.ID == "" {
			record = other
		} else {
			record.Others = append(record.Others, other)
		}
	}
	return record, err
}

// All returns the record and its Others, or nothing for an empty state.
func (record Record) All() []Record {
	if record.Account.ID == "" {
		return nil
	}
	others := record.Others
	record.Others = nil
	return append([]Record{record}, others...)
}

// namedHomes returns the stacks in a state that have another name than the Pulumi stack.
func namedHomes(resources []apitype.ResourceV3) (names []string) {
	for _, r := range resources {
		if name, _ := r.Inputs["stack"].(string); r.Type == homeType && !r.Delete && name != "" {
			names = append(names, name)
		}
	}
	return names
}

// homeOf returns which of the named stacks a resource is part of, or "" for the Pulumi stack's own.
func homeOf(r apitype.ResourceV3, names []string) string {
	name, _ := r.Inputs["stack"].(string)
	if tags, ok := r.Inputs["tags"].(map[string]any); ok {
		name, _ = tags[spec.TagStack].(string)
	}
	if !slices.Contains(names, name) {
		return ""
	}
	return name
}

func recorded(resources []apitype.ResourceV3, name string, names []string) (Record, error) {
	var record Record
	s := cleanup.Stack{Untagged: true, Named: map[string]string{}}
	for _, r := range resources {
		switch {
		case r.Delete, homeOf(r, names) != name:
		case r.Type == homeType:
			home, err := homeKind.DecodeStored(r)
			if err != nil {
				return record, err
			}
			in, memory := home.Inputs, home.Result.Remembered
			record.Account, s.Name, s.ID = in.Account, cmp.Or(name, r.URN.Stack().String()), home.Result.StackID
			s.Untagged = s.ID == "" || home.Result.Untagged
			s.ExistingVPC, s.ExistingCluster, s.StandaloneIdentity = in.VPC != "", in.Cluster, in.StandaloneIdentity
			s.VPC, s.Holds = cmp.Or(in.VPC, memory.VPC), home.Result.Holds
			s.ClusterGroup, s.CutShort, s.Created = memory.ClusterGroup, memory.CutShort, *cmp.Or(r.Created, &time.Time{})
			maps.Copy(s.Named, memory.Named)
		case r.Type == efaRulesType && len(names) == 0 && s.ExistingCluster == "":
			// Its input, unlike the cluster's own output, is not replaced by a refresh.
			s.ClusterGroup, _ = r.Inputs["securityGroupId"].(string)
		case r.Type == drainType:
			drain, err := drainKind.DecodeStored(r)
			if err != nil {
				return record, err
			}
			if in := drain.Inputs; in.NodeGroup == "" {
				record.Account, record.Scope, record.Metrics = in.Account, in.scope(), in.Settings.Metrics
				s.Name, s.VPC, s.ExistingVPC = cmp.Or(s.Name, in.Stack), in.VPC, !in.OwnVPC
				s.TerminateInstances = in.Settings.TerminateInstances
				s.DeleteVolumes = in.Settings.DeleteVolumes
				s.DeleteSnapshots = in.Settings.DeleteSnapshots
			}
		case !strings.Contains(string(r.URN.QualifiedType()), spec.Project+":infra:"):
		// The cases below are only for resources that package infra declared.
		case r.Type == "aws:ec2/vpc:Vpc":
			s.VPC = cmp.Or(string(r.ID), s.VPC)
		case r.Type == "aws:iam/role:Role", r.Type == "aws:eks/cluster:Cluster", isAnchorName(string(r.ID)):
			// One whose create is pending has a name, and nothing else yet.
			name, _ := r.Inputs["name"].(string)
			s.Named[name], _ = r.Outputs["uniqueId"].(string)
			if network, ok := r.Outputs["vpcConfig"].(map[string]any); ok {
				s.ClusterGroup, _ = network["clusterSecurityGroupId"].(string)
			}
		}
	}
	if record.Account.ID != "" {
		record.Stack = s
	}
	return record, nil
}

// Remember writes the record's Stack into the stored resources, in place, so that a later Recorded
// gives it again after a destroy has taken all but the Home.
func (record Record) Remember(resources []apitype.ResourceV3) error {
	for _, other := range record.Others {
		if err := other.Remember(resources); err != nil {
			return err
		}
	}
	s, names := record.Stack, namedHomes(resources)
	memory, err := framework.ToValue(remembered{VPC: s.VPC, ClusterGroup: s.ClusterGroup, Named: s.Named, CutShort: s.CutShort})
	if err != nil {
		return err
	}
	for _, r := range resources {
		result, hasResult := r.Outputs["result"].(map[string]any)
		inputs, hasInputs := r.Outputs["inputs"].(map[string]any)
		switch {
		case len(names) > 0 && cmp.Or(homeOf(r, names), r.URN.Stack().String()) != s.Name:
		case r.Type == homeType && hasResult:
			result["remembered"] = memory.AsInterface()
		case r.Type == drainType && hasInputs && s.ID != "":
			inputs["stackId"] = s.ID // the up that gave the stack its ID may not have got this far
		}
	}
	return nil
}
