package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/efastack/efastack/internal/framework"
	"github.com/efastack/efastack/spec"
)

const homeType = "efastack:index:Home"

// HomeArgs says where a stack lives.
type HomeArgs struct {
	Account Account
	// Stack is the stack's name in AWS, if that is not the Pulumi stack's. A program needs one for each further cluster.
	Stack string
	// Spec has the VPC of its existing cluster, if it names one.
	Spec spec.Spec
	// ClusterSecurityGroup is that cluster's. It tells the cluster from a later one of the same name.
	ClusterSecurityGroup string
	// CallerRole is the name of the role that runs this update, if a role does.
	CallerRole string
	// NoCluster says that the stack's cluster does not exist, so that this update will create it.
	NoCluster bool
}

// Home is the record of where a stack lives.
type Home struct {
	Resource pulumi.Resource
	// StackID distinguishes this stack from any other with the same name. Tag every resource with it, as
	// spec.TagID.
	StackID string
	// Upgraded says that the stack had resources before it had an ID.
	Upgraded bool
	// HasHolds says that the stack has, or has had, a group with capacityReservation: hold.
	HasHolds bool
	// CreatorRole is the CallerRole of the update that created the cluster.
	CreatorRole pulumi.StringOutput

	identity     guardParameter
	guardPackage string
	// guardProvider is nil if the package's default provider is this Home's.
	guardProvider pulumi.ProviderResource
	noCluster     bool
}

// previewID stands for the ID that an up would choose.
const previewID = "to-be-chosen"

// NewHome records where a stack lives and gives it an ID. It refuses to let the stack move. Once another stack has
// taken the name, it also refuses any update, refresh or destroy. It returns once the Home is in the state. Make
// the AWS provider depend on it, so that it is deleted last.
func NewHome(ctx *pulumi.Context, name string, args HomeArgs, opts ...pulumi.ResourceOption) (*Home, error) {
	s := args.Spec
	var autoModeRole string
	if s.Cluster.AutoMode {
		autoModeRole = s.IAM.NodeRole
	}
	holds := slices.ContainsFunc(s.NodeGroups, func(g spec.NodeGroup) bool { return g.CapacityReservation == spec.HoldReservation })
	r, err := framework.Register(ctx, homeType, name, homeInputs{
		Account: args.Account, VPC: s.VPC.ID, CIDR: s.VPC.CIDR, AutoMode: s.Cluster.AutoMode, CallerRole: args.CallerRole, NoCluster: args.NoCluster,
		Stack: args.Stack, Cluster: s.Cluster.Name, ClusterGroup: args.ClusterSecurityGroup, StandaloneIdentity: s.Cluster.HasStandaloneIdentity(),
		ClusterRole: s.IAM.ClusterRole, AutoModeRole: autoModeRole, Holds: holds,
	}, nil, opts)
	if err != nil {
		return nil, err
	}
	home := &Home{CreatorRole: framework.Pick(r, func(h homeResult) string { return h.CreatorRole }).(pulumi.StringOutput)}
	awaited, err := internals.UnsafeAwaitOutput(ctx.Context(), framework.Pick(r, func(h homeResult) homeResult { return h }))
	if err != nil {
		return nil, err
	}
	stored, _ := awaited.Value.(homeResult)
	// A targeted update may leave out the Home of a stack that has no ID yet.
	home.StackID, home.Upgraded, home.noCluster = stored.StackID, stored.Untagged, args.NoCluster
	home.HasHolds = holds || stored.Holds
	home.identity = guardParameter{
		Account: args.Account, Stack: cmp.Or(args.Stack, ctx.Stack()), StackID: stored.StackID,
		Untagged: stored.Untagged || stored.StackID == "", ExistingVPC: s.VPC.ID,
	}
	if home.guardPackage, err = registerGuard(ctx, home.identity); err != nil {
		return nil, err
	}
	if args.Stack != "" {
		// The engine has one default provider for a package, whatever its parameter.
		// Without a version, it would give this one the plugin's version in place of the package's.
		home.guardProvider = &pulumi.ProviderResourceState{}
		versioned := append(slices.Clone(opts), pulumi.Version(framework.PluginVersion))
		if err := ctx.RegisterPackageResource("pulumi:providers:"+guardPackage, name, nil, home.guardProvider, home.guardPackage, versioned...); err != nil {
			return nil, err
		}
	}
	if home.Resource, err = home.NewGuard(ctx, name, append(opts, pulumi.DependsOn([]pulumi.Resource{r}))...); err != nil {
		return nil, err
	}
	_, err = internals.UnsafeAwaitOutput(ctx.Context(), home.Resource.URN())
	return home, err
}

type homeResult struct {
	CreatorRole string `json:"creatorRole,omitempty"`
	StackID     string `json:"stackId,omitempty"`
	// Untagged says that the stack had resources before it had an ID.
	Untagged   bool       `json:"untagged,omitempty"`
	Remembered remembered `json:"remembered,omitzero"`
	// Holds says that any update has asked for a hold.
	Holds bool `json:"holds,omitempty"`
}

type homeInputs struct {
	Account Account `json:"account"`
	// VPC is an existing VPC's ID, and CIDR a new one's range.
	VPC        string `json:"vpcId,omitempty"`
	CIDR       string `json:"cidr,omitempty"`
	AutoMode   bool   `json:"autoMode,omitempty"`
	CallerRole string `json:"callerRole,omitempty"`
	NoCluster  bool   `json:"noCluster,omitempty"`
	Stack      string `json:"stack,omitempty"`
	// Cluster is an existing cluster's name, and ClusterGroup its security group.
	Cluster      string `json:"cluster,omitempty"`
	ClusterGroup string `json:"clusterSecurityGroupId,omitempty"`
	// ClusterRole and AutoModeRole are the existing roles of the control plane and of Auto Mode's nodes.
	ClusterRole  string `json:"clusterRole,omitempty"`
	AutoModeRole string `json:"autoModeRole,omitempty"`
	// StandaloneIdentity is as in [cleanup.Stack].
	StandaloneIdentity bool `json:"standaloneIdentity,omitempty"`
	Holds              bool `json:"holds,omitempty"`
}

// refuseOtherCluster keeps a stack's nodes in the cluster where they began.
func (in homeInputs) refuseOtherCluster(next homeInputs) error {
	p := spec.Problem{Key: "cluster.name", Value: next.Cluster}
	switch {
	case in.Cluster == next.Cluster && in.ClusterGroup == next.ClusterGroup:
		return nil
	case in.Cluster == next.Cluster:
		p.Message, p.Fix = "has been deleted and created again since this stack's nodes joined it", "destroy the stack, and bring it up again"
	case in.Cluster == "":
		p.Message, p.Fix = "would delete the cluster that this stack has created", "remove it, or use it in a new stack"
	case next.Cluster == "":
		p.Message, p.Fix = "is missing, and this stack's nodes are in "+in.Cluster, "put it back, or destroy the stack first"
	default:
		p.Message, p.Fix = "is not the cluster of this stack's nodes", "go back to "+in.Cluster+", or destroy the stack first"
	}
	return spec.Problems{p}
}

// refuseOtherRoles keeps a running cluster with the roles that it was created with. EKS can change neither.
func (in homeInputs) refuseOtherRoles(next homeInputs) error {
	var problems spec.Problems
	for _, role := range []struct{ key, was, now string }{
		{"iam.clusterRole", in.ClusterRole, next.ClusterRole}, {"iam.nodeRole", in.AutoModeRole, next.AutoModeRole},
	} {
		if role.was == role.now || next.NoCluster {
			continue
		}
		p := spec.Problem{Key: role.key, Value: role.now, Fix: "go back to " + role.was + ", or destroy the stack first",
			Message: "is not the role that the cluster was created with, and a change would delete the cluster and every node"}
		if role.now == "" {
			p.Message = "is missing, and a new role would delete the cluster and every node"
		} else if role.was == "" {
			p.Fix = "remove it, or destroy the stack first"
		}
		problems = append(problems, p)
	}
	return problems.Err()
}

var homeKind = framework.Kind[homeInputs, homeResult]{
	Compare: func(old framework.State[homeInputs, homeResult], next homeInputs, changed []string) ([]string, error) {
		if err := cmp.Or(old.Inputs.Account.Admit(next.Account), old.Inputs.refuseOtherCluster(next)); err != nil {
			return nil, err
		}
		// The AWS provider would try to move the cluster in place, and fail with two VPCs standing.
		if was, now := old.Inputs.VPC+old.Inputs.CIDR, next.VPC+next.CIDR; was != now {
			return nil, spec.Problems{{Key: "vpc", Value: now, Message: "is not this stack's network, and EKS cannot move a cluster",
				Fix: "go back to " + was + ", or destroy the stack first"}}
		}
		if old.Inputs.AutoMode != next.AutoMode {
			return nil, spec.Problems{{Key: "cluster.autoMode", Value: fmt.Sprint(next.AutoMode),
				Message: "would delete the cluster and every node, and make them again",
				Fix:     "change it back, or destroy the stack first"}}
		}
		if err := old.Inputs.refuseOtherRoles(next); err != nil {
			return nil, err
		}
		changed = slices.DeleteFunc(changed, func(key string) bool { return key == "callerRole" || key == "noCluster" })
		if next.NoCluster && next.CallerRole != old.Result.CreatorRole {
			changed = append(changed, "callerRole")
		}
		if old.Result.StackID == "" {
			changed = append(changed, "stackId")
		}
		return changed, nil
	},
	ReadOnly: true,
	Apply: func(_ context.Context, c framework.Call, old *framework.State[homeInputs, homeResult], in homeInputs) (homeResult, error) {
		var result homeResult
		if old != nil {
			result = old.Result
		}
		result.Holds = result.Holds || in.Holds
		if old == nil || in.NoCluster {
			result.CreatorRole = in.CallerRole
		}
		if result.StackID == "" {
			result.StackID, result.Untagged = strings.ToLower(rand.Text()[:16]), old != nil
			if c.Preview {
				result.StackID = previewID
			}
		}
		return result, nil
	},
}
