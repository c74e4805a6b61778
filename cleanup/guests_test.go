package cleanup_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

// sharedCluster is the cluster of the stack "host".
const sharedCluster = "efastack-host"

// host creates that cluster, and returns its security group.
func (w *world) host() string {
	out := must(eks.NewFromConfig(w.cfg).CreateCluster(w.Context(), &eks.CreateClusterInput{
		Name: new(sharedCluster), RoleArn: new(w.role("host")), ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: w.subnets},
		AccessConfig: &ekstypes.CreateAccessConfigRequest{AuthenticationMode: "API"},
		Tags:         tags{"efastack:stack": "host", "efastack:id": "hostid", "efastack:existing-vpc": w.vpc},
	}))
	time.Sleep(time.Second)
	return *out.Cluster.ResourcesVpcConfig.ClusterSecurityGroupId
}

// guest is what is left of a guest whose one node has just terminated.
type guest struct {
	name, id, role, entry, leak string
	tags, nodeTags              tags
}

func (w *world) guest(name, id string) guest {
	g := guest{name: name, id: id, role: spec.RoleName(name, region, "node-gpu")}
	g.tags = tags{"efastack:stack": name, "efastack:id": id, "efastack:existing-vpc": w.vpc, "efastack:existing-cluster": sharedCluster}
	g.nodeTags = g.tags.with("efastack:generation", "g1").with("kubernetes.io/cluster/"+sharedCluster, "owned")
	arn := w.roleAt(spec.IAMPath, g.role, g.tags.with("efastack:region", region))
	must(eks.NewFromConfig(w.cfg).CreateAccessEntry(w.Context(), &eks.CreateAccessEntryInput{
		ClusterName: new(sharedCluster), PrincipalArn: &arn, Type: new("EC2_LINUX"), Tags: g.tags,
	}))
	g.entry, g.leak = sharedCluster+":"+arn, w.leak(sharedCluster, w.terminatedInstance(g.nodeTags))
	return g
}

func (w *world) guestScope(g guest) cleanup.Scope {
	return cleanup.Scope{VPC: w.vpc, Cluster: sharedCluster, Stack: g.name, StackID: g.id, Guest: true}
}

// remove recovers a stack by its name alone.
func (w *world) remove(name string) error {
	ctx, cancel := context.WithTimeout(w.Context(), 20*time.Minute)
	defer cancel()
	return w.cleaner().Remove(ctx, cleanup.Stack{Name: name})
}

func TestAGuestsDrainTakesOnlyItsOwnNodesLeaks(t *testing.T) {
	for name, generation := range map[string]string{"the stack's": "", "a node group's": "g1"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				group := w.host()
				ours, other := w.guest("pr-1", "one"), w.guest("pr-2", "two")
				spared := []string{
					other.leak,
					w.leak(sharedCluster, w.terminatedInstance(owned(sharedCluster))),
					w.leak(sharedCluster, w.terminatedInstance(ours.nodeTags.with("efastack:id", "earlier"))),
					w.leak(sharedCluster, w.terminatedInstance(ours.nodeTags.with("efastack:id", ""))),
					w.leak(sharedCluster, vanished),
				}
				slow := w.instance(sandbox.Instance{Cluster: sharedCluster, Groups: []string{group}, Tags: ours.nodeTags})
				w.terminate(slow, 5*time.Minute)
				w.terminate(w.instance(sandbox.Instance{Cluster: sharedCluster, Groups: []string{group}, Tags: other.nodeTags}), time.Hour)
				scope := w.guestScope(ours)
				scope.Generation = generation

				deleted := w.drainClean(scope).With(cleanup.Deleted)

				assert.Len(t, deleted, 3, "one leak of the terminated node, and two of the slow one")
				for _, item := range deleted {
					assert.True(t, item.ID == ours.leak || item.Instance == slow, item)
				}
				assert.Subset(t, w.remaining(), spared)
			})
		})
	}
}

func TestAGuestIsRecoveredByItsNameAndTheClusterIsAsBefore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		w.guest("pr-2", "two")
		w.leak(sharedCluster, w.terminatedInstance(owned(sharedCluster)))
		w.volume(csiTags(sharedCluster))
		w.classicLoadBalancer("web", services(sharedCluster))
		before := w.remaining()
		ours := w.guest("pr-1", "one")

		left, err := w.cleaner().Verify(t.Context(), cleanup.Stack{Name: "pr-1"})
		require.Error(t, err)
		assert.ElementsMatch(t, []string{ours.role, ours.entry, ours.leak}, ids(left, cleanup.Blocked))

		require.NoError(t, w.remove("pr-1"))

		assert.ElementsMatch(t, before, w.remaining())
		report, err := w.cleaner().Verify(t.Context(), cleanup.Stack{Name: "pr-1", ID: "one", VPC: w.vpc, ExistingVPC: true, ExistingCluster: sharedCluster})
		require.NoError(t, err)
		assert.Empty(t, report.Items)
	})
}

func TestAGuestKnownOnlyByItsIDStillLosesItsAccessEntry(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		before := w.remaining()
		ours, byID := w.guest("pr-1", "one"), cleanup.Stack{Name: "pr-1", ID: "one"}

		assert.Contains(t, ids(must(w.cleaner().PlanRemoval(t.Context(), byID)), cleanup.WouldDelete), ours.entry)
		require.NoError(t, w.cleaner().Remove(t.Context(), byID))

		assert.ElementsMatch(t, before, w.remaining())
	})
}

func TestAGuestsRoleStaysUntilItsAccessEntryIsKnownToBeGone(t *testing.T) {
	for _, action := range []string{"ListAccessEntries", "DescribeAccessEntry", "DeleteAccessEntry"} {
		t.Run(action, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.host()
				before := w.remaining()
				ours := w.guest("pr-1", "one")
				restore := w.fail(http.StatusForbidden, "AccessDeniedException", action)

				require.ErrorContains(t, w.remove("pr-1"), "eks:"+action+" is denied")
				assert.Contains(t, w.remaining(), ours.role)

				restore()
				require.NoError(t, w.remove("pr-1"))
				assert.ElementsMatch(t, before, w.remaining())
			})
		})
	}
}

func TestAnAccessEntryWhoseRoleWasDeletedByHandIsFoundThroughTheConfig(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		before := w.remaining()
		ours := w.guest("pr-1", "one")
		must(w.iam.DeleteRole(t.Context(), &iam.DeleteRoleInput{RoleName: &ours.role}))

		require.NoError(t, w.cleaner().Remove(t.Context(), cleanup.Stack{Name: "pr-1", ExistingCluster: sharedCluster}))

		assert.ElementsMatch(t, before, w.remaining())
	})
}

func TestAGuestNamesALeakWhoseInstanceIsForgottenAndLeavesIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		w.guest("pr-1", "one")
		unknown := w.leak(sharedCluster, vanished)
		found := must(w.cleaner().Identify(t.Context(), cleanup.Stack{Name: "pr-1"}))

		require.NoError(t, w.remove("pr-1"))
		report, err := w.cleaner().Verify(t.Context(), found.Stack)

		require.NoError(t, err)
		require.Equal(t, []string{unknown}, ids(report, cleanup.Kept))
		assert.Contains(t, report.Items[0].Fix, "efastack drain --vpc "+w.vpc+" --cluster "+sharedCluster)
	})
}

func TestAGuestNeverDeletesAKindThatItDoesNotCreate(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		ours := w.guest("pr-1", "one")
		group := w.group("copied", ours.tags)
		address := *must(w.ec2.AllocateAddress(t.Context(), &ec2.AllocateAddressInput{TagSpecifications: ours.tags.on("elastic-ip")})).AllocationId

		err := w.remove("pr-1")

		assert.ErrorContains(t, err, group)
		assert.ErrorContains(t, err, address)
		assert.Subset(t, w.remaining(), []string{group, address})
	})
}

func TestAGuestIsRecoveredAfterItsClusterWasDeleted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		ours := w.guest("pr-1", "one")
		hosts := w.leak(sharedCluster, w.terminatedInstance(owned(sharedCluster)))
		w.deleteCluster(sharedCluster, -1)

		require.NoError(t, w.remove("pr-1"))

		assert.NotContains(t, w.remaining(), ours.role)
		assert.NotContains(t, w.remaining(), ours.leak)
		assert.Contains(t, w.remaining(), hosts)
	})
}

func TestAHostIsNotRemovedWhileItHasGuests(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		w.guest("pr-2", "two")
		w.guest("pr-1", "one")
		calls := w.record()

		err := w.remove("host")

		require.ErrorAs(t, err, new(spec.Problems))
		assert.ErrorContains(t, err, "other stacks have node groups in: pr-1, pr-2")
		assert.Empty(t, writes(calls()))
		assert.NoError(t, w.cleaner().RefuseGuests(t.Context(), cleanup.Stack{Name: "host", ID: "earlier"}), "they are a later stack's guests")

		require.NoError(t, w.remove("pr-1"))
		require.NoError(t, w.remove("pr-2"))
		require.NoError(t, w.remove("host"))
		assert.NotContains(t, w.remaining(), sharedCluster)
	})
}

func TestAFailedSearchForGuestsStopsARemovalUnlessItIsDenied(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		restore := w.fail(http.StatusInternalServerError, "ServerException", "ListAccessEntries")
		require.ErrorContains(t, w.remove("host"), "check that no other stack has nodes")
		assert.Contains(t, w.remaining(), sharedCluster)

		restore()
		w.fail(http.StatusForbidden, "AccessDeniedException", "ListAccessEntries")
		require.NoError(t, w.remove("host"))
		assert.Contains(t, w.progress(), "eks:ListAccessEntries is denied")
	})
}

func TestAGuestsPermissionsRemoveNothingOfAClusterOrItsNetwork(t *testing.T) {
	var kinds []cleanup.Kind
	for _, p := range (cleanup.Stack{ExistingCluster: sharedCluster}).Permissions() {
		if p.Removes && !slices.Contains(kinds, p.Kind) {
			kinds = append(kinds, p.Kind)
		}
	}
	assert.ElementsMatch(t, []cleanup.Kind{
		"managed-node-group", "access-entry", cleanup.AutoScalingGroup, cleanup.NetworkInterface, cleanup.LaunchTemplate,
		"capacity-reservation", cleanup.PlacementGroup, cleanup.InstanceProfile, cleanup.Role,
	}, kinds)
}

func TestAGuestsConfigNeverRecoversAnotherKindOfStack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.host()
		w.guest("pr-1", "one")
		calls := w.record()

		for name, cluster := range map[string]string{"host": sharedCluster, "pr-1": "another"} {
			_, err := w.cleaner().Identify(t.Context(), cleanup.Stack{Name: name, ExistingCluster: cluster})
			assert.ErrorIs(t, err, cleanup.ErrBadScope, name)
			assert.ErrorContains(t, err, "is not a guest of cluster "+cluster)
		}
		assert.Empty(t, writes(calls()))
	})
}

func TestWhySendsAGuestsNodeToItsOwnStack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		group := w.host()
		node := w.instance(sandbox.Instance{Tags: w.guest("pr-1", "one").nodeTags, Groups: []string{group}})

		var fixes []string
		for _, h := range paths(must(w.cleaner().Why(t.Context(), w.vpc)), "", map[string]cleanup.Holder{}) {
			if h.ID == node {
				fixes = append(fixes, h.Fix)
			}
		}

		assert.Equal(t, []string{"efastack destroy --stack pr-1"}, fixes)
	})
}
