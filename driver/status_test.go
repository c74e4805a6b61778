package driver

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/internal/aws/pricing"
	"github.com/efastack/efastack/internal/usage"
	"github.com/efastack/efastack/provider"
	"github.com/efastack/efastack/sandbox"
)

func storedState(t *testing.T, file string) stored {
	t.Helper()
	data, err := os.ReadFile("../tests/testdata/" + file)
	require.NoError(t, err)
	var exported struct{ Deployment apitype.DeploymentV3 }
	require.NoError(t, json.Unmarshal(data, &exported))
	return stored{exists: true, deployment: exported.Deployment}
}

func TestTheGroupsOfEveryReleasesStateAreRead(t *testing.T) {
	for _, file := range []string{"state-1.json", "state-2.json"} {
		st := storedState(t, file)
		plans := map[string]usage.Plan{}
		for _, plan := range st.plans() {
			assert.Equal(t, "stored", plan.Stack)
			assert.Len(t, plan.Zones, 1)
			plans[plan.Name] = plan
		}
		require.Len(t, plans, 2, file)
		assert.Equal(t, []string{"p4d.24xlarge"}, plans["plain"].InstanceTypes)
		assert.Equal(t, pricing.OnDemand, plans["plain"].Capacity)
		assert.Regexp(t, "^efastack-stored-plain-", plans["plain"].AutoScalingGroup)
		assert.Regexp(t, "^eks-efastack-stored-managed-", plans["managed"].AutoScalingGroup)
		assert.True(t, st.withoutKubernetes("stored"))
		assert.False(t, st.withoutKubernetes("other-stored"))
		assert.Contains(t, st.deletions(), Change{Op: "delete", Type: "aws:autoscaling/group:Group", Name: "plain", Component: "plain"})
	}
}

func TestOutputsAreShownWithoutTheirSecrets(t *testing.T) {
	secret := map[string]any{sig.Key: sig.Secret, "plaintext": `"hunter2"`, "ciphertext": "v1:abc"}
	st := stored{deployment: apitype.DeploymentV3{Resources: []apitype.ResourceV3{{Type: stackType, Outputs: map[string]any{
		"password": secret, "users": []any{map[string]any{"name": "ana", "token": secret}},
	}}}}}
	assert.Equal(t, map[string]any{"password": "[secret]", "users": []any{map[string]any{"name": "ana", "token": "[secret]"}}}, st.shownOutputs())
}

func TestAHoldThatWasCutShortCountsAsACreateThatWas(t *testing.T) {
	for operation, cutShort := range map[apitype.OperationType]bool{
		apitype.OperationTypeCreating: true, apitype.OperationTypeUpdating: true, apitype.OperationTypeDeleting: false,
	} {
		deployment := storedState(t, "state-2.json").deployment
		deployment.PendingOperations = []apitype.OperationV2{{Type: operation, Resource: apitype.ResourceV3{Type: holdType}}}
		record, err := recordOf(deployment)
		require.NoError(t, err)
		assert.Equal(t, cutShort, !record.Stack.CutShort.IsZero(), operation)
	}
}

func TestOnlyAStackWithATTLRecordsThatItsUpIsUnfinished(t *testing.T) {
	t.Setenv("EFASTACK_CACHE", t.TempDir())
	now, cfg := time.Now(), sandbox.New(sandbox.Options{}).AWSConfig()
	look := func(found cleanup.FoundStack, err error) Overview {
		record := provider.Record{Stack: cleanup.Stack{Name: "dev", ID: "ours"}}
		return (&Stack{name: "dev"}).look(t.Context(), cfg, stored{}, record, false, func(context.Context) (cleanup.FoundStack, error) { return found, err })
	}
	assert.True(t, look(cleanup.FoundStack{Exists: true, Began: now, Expires: now.Add(time.Hour)}, nil).Unfinished)
	assert.False(t, look(cleanup.FoundStack{Exists: true, Began: now}, nil).Unfinished, "without a ttl, no up tags its end")
	assert.Equal(t, StatusEmpty, look(cleanup.FoundStack{}, nil).Status)
	unread := look(cleanup.FoundStack{}, errors.New("denied"))
	assert.Equal(t, []string{"unknown", "denied"}, []string{string(unread.Status), unread.Unknown.Expiry})
}

func TestAnEstimateThatHangsHoldsUpNeitherEndOfADestroy(t *testing.T) {
	for _, destroyed := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			box := sandbox.New(sandbox.Options{})
			box.Intercept(func(ctx context.Context, _ sandbox.Call, _ func() error) error {
				<-ctx.Done()
				return ctx.Err()
			})
			var got []Spending
			d := &destruction{part: part{cfg: box.AWSConfig(), target: cleanup.Stack{Name: "dev", ID: "ours"}}}
			d.opts.Spent = func(s Spending) { got = append(got, s) }

			began := time.Now()
			finish := d.estimate(t.Context())
			assert.Zero(t, time.Since(began))
			finish(destroyed)

			if !destroyed {
				assert.Zero(t, time.Since(began))
				assert.Empty(t, got)
				return
			}
			assert.Equal(t, historyGrace, time.Since(began))
			assert.Equal(t, []Spending{{Currency: "USD", Unknown: "AWS did not answer in time"}}, got)
		})
	}
}
