package preflight_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/internal/nodes/capacity/capacitytest"
	"github.com/efastack/efastack/internal/nodes/preflight"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
)

func TestAnUpIsRefusedWhileEKSDeletesItsCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, s := capacitytest.New(t, sandbox.Options{}), spec.Spec{}.WithDefaults()
		cluster := a.Cluster(spec.ClusterName(capacitytest.Stack), s.KubernetesVersion, a.VPC("", "usw2-az1", "usw2-az2").Subnets)
		_, err := eks.NewFromConfig(a.AWSConfig()).DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: cluster.Name})
		require.NoError(t, err)

		assert.ErrorContains(t, a.Check(s).Err(), "EKS is deleting")
		assert.ErrorContains(t, preflight.CheckEssentials(t.Context(), a.AWSConfig(), capacitytest.Stack, s, a.Survey(s)).Err(), "EKS is deleting")
		time.Sleep(time.Minute)
		assert.NoError(t, a.Check(s).Err())
	})
}
