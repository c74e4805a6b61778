package infra

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/internal/fleet"
	"github.com/efastack/efastack/spec"
)

// clusterRole is the suffix of the control plane's role.
const clusterRole = "eks"

// anchorTags are the tags of the VPC, the roles and the cluster, by which a stack is found without its state.
// Nodes are never tagged with the ttl, so that changing it cannot replace them.
func (s *Site) anchorTags(name string) pulumi.StringMap {
	tags := s.Tags(name)
	if s.Account.EKSEndpoint != "" {
		tags[tagkey.EKSEndpoint] = pulumi.String(s.Account.EKSEndpoint)
	}
	if s.home.Upgraded {
		tags[tagkey.Upgraded] = pulumi.String("true")
	}
	if s.Spec.Cluster.HasStandaloneIdentity() {
		tags[tagkey.StandaloneIdentity] = pulumi.String("true")
	}
	if s.home.HasHolds {
		tags[tagkey.HasHolds] = pulumi.String("true")
	}
	if s.Spec.TTL > 0 {
		tags[tagkey.TTL] = pulumi.String(s.Spec.TTL.String())
	}
	return tags
}

func (s *Site) renews(ctx *pulumi.Context) bool { return s.Spec.TTL > 0 && !ctx.DryRun() }

// stampRole tags the cluster's role with the time. A guest has none, and tags each group's, since any may be removed.
// An existing role is never tagged: the anchor is, in its place.
func (s *Site) stampRole(ctx context.Context, key string) error {
	var suffixes []string
	if !s.isGuest() && s.Spec.IAM.ClusterRole == "" {
		suffixes = append(suffixes, clusterRole)
	}
	for _, group := range s.Spec.NodeGroups {
		if s.isGuest() && s.existingNodeRole(group) == "" {
			suffixes = append(suffixes, roleSuffix(group))
		}
	}
	for _, suffix := range suffixes {
		if err := fleet.StampRole(ctx, s.cfg, s.roleName(suffix), key); err != nil {
			return err
		}
	}
	if !s.hasExistingRoles() {
		return nil
	}
	return fleet.StampProfile(ctx, s.cfg, s.roleName(spec.AnchorSuffix), key)
}

// admit applies maxStacks before an up declares anything.
func (s *Site) admit(ctx *pulumi.Context) error {
	if ctx.DryRun() {
		return nil
	}
	return fleet.Admit(ctx.Context(), s.cfg, s.Stack, s.Spec.MaxStacks)
}

// renew tags the cluster's role with the start time, before an up declares any AWS resource. If the ttl tag came
// first, an old stack that gets its first ttl would be expired for a moment.
func (s *Site) renew(ctx *pulumi.Context) error {
	if !s.renews(ctx) {
		return nil
	}
	return s.stampRole(ctx.Context(), tagkey.UpBegan)
}

// tagUpStarted tags the VPC with the start time, and returns its ID after that. EC2 keeps no creation time for a
// VPC. Every billable resource in it waits for the ID, and so cannot exist without an expiry.
func (s *Site) tagUpStarted(ctx *pulumi.Context, vpc pulumi.StringOutput) pulumi.StringOutput {
	if !s.renews(ctx) {
		return vpc
	}
	return vpc.ApplyT(func(id string) (string, error) {
		return id, fleet.StampVPC(ctx.Context(), s.cfg, id, tagkey.UpBegan)
	}).(pulumi.StringOutput)
}

// tagUpEndedAfter restarts the ttl once the last resources exist, so that a slow up does not consume it.
func (c *Cluster) tagUpEndedAfter(ctx *pulumi.Context, last []pulumi.Resource) {
	if !c.Site.renews(ctx) {
		return
	}
	awaited := []any{c.Name}
	for _, r := range last {
		awaited = append(awaited, r.URN())
	}
	// The program waits for every output that it has made.
	pulumi.All(awaited...).ApplyT(func([]any) (bool, error) {
		if err := c.Site.stampRole(ctx.Context(), tagkey.UpEnded); err != nil {
			return false, ctx.Log.Warn("the ttl counts from the start of this up: "+err.Error(), nil)
		}
		if err := c.Site.endHoldsWithStack(ctx); err != nil {
			return false, ctx.Log.Warn("a hold may not end when the stack expires: "+err.Error(), nil)
		}
		return true, nil
	})
}
