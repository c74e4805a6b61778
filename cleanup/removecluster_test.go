package cleanup_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/spec"
)

func TestRemoveClusterTakesOnlyTheStepThatRemoveWould(t *testing.T) {
	own := tags{spec.TagStack: "host", spec.TagID: "hostid"}
	group := func(t tags) func(*world) {
		return func(w *world) {
			must(eks.NewFromConfig(w.cfg).CreateNodegroup(w.Context(), &eks.CreateNodegroupInput{
				ClusterName: new(sharedCluster), NodegroupName: new("nodes"), NodeRole: new(w.role("nodes")), Subnets: w.subnets, Tags: t,
			}))
		}
	}
	for name, c := range map[string]struct {
		id, refusal string
		stage       func(*world)
	}{
		"its own":                    {id: "hostid", stage: func(*world) {}},
		"a later stack's":            {id: "earlier", refusal: "no cluster that is its own", stage: func(*world) {}},
		"with nodes":                 {id: "hostid", refusal: "cluster " + sharedCluster, stage: group(own)},
		"with someone else's nodes":  {id: "hostid", refusal: "cluster " + sharedCluster, stage: group(nil)},
		"with a guest":               {id: "hostid", refusal: "pr-1", stage: func(w *world) { w.guest("pr-1", "one") }},
		"when groups cannot be seen": {id: "hostid", refusal: "stays", stage: func(w *world) { w.fail(403, "AccessDenied", "DescribeAutoScalingGroups") }},
		"kept": {id: "hostid", refusal: spec.TagKeep, stage: func(w *world) {
			api := eks.NewFromConfig(w.cfg)
			arn := must(api.DescribeCluster(w.Context(), &eks.DescribeClusterInput{Name: new(sharedCluster)})).Cluster.Arn
			must(api.TagResource(w.Context(), &eks.TagResourceInput{ResourceArn: arn, Tags: tags{spec.TagKeep: "true"}}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.host()
				c.stage(w)
				time.Sleep(time.Minute)
				calls := w.record()

				err := w.cleaner().RemoveCluster(t.Context(), cleanup.Stack{Name: "host", ID: c.id, VPC: w.vpc, ExistingVPC: true})

				if c.refusal == "" {
					assert.NoError(t, err)
					assert.Len(t, only("DeleteCluster", calls()), 1)
					return
				}
				assert.ErrorContains(t, err, c.refusal)
				for _, call := range calls() {
					assert.False(t, call.Write, call.Action)
				}
			})
		})
	}
}
