package driver

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/stretchr/testify/assert"

	"github.com/efastack/efastack/cleanup"
	"github.com/efastack/efastack/provider"
)

func TestAClusterIsLeftToTheEngineUnlessItsDeleteIsPlain(t *testing.T) {
	type change = func(*stored, *cleanup.Item)
	starts := func(edit change) bool {
		st := stored{deployment: apitype.DeploymentV3{Resources: []apitype.ResourceV3{
			{URN: "cluster", Type: eksClusterType, ID: "efastack-dev"}, {URN: "add-on"},
		}}}
		st.record.Scope.VPC = "vpc-1"
		item := cleanup.Item{Kind: cleanup.Cluster, ID: "efastack-dev", Outcome: cleanup.WouldDelete}
		edit(&st, &item)
		_, found := st.clusterToStart(cleanup.Report{Items: []cleanup.Item{item}})
		return found
	}

	assert.True(t, starts(func(*stored, *cleanup.Item) {}))
	for name, edit := range map[string]change{
		"retained":                     func(st *stored, _ *cleanup.Item) { st.deployment.Resources[0].RetainOnDelete = true },
		"only read":                    func(st *stored, _ *cleanup.Item) { st.deployment.Resources[0].External = true },
		"beside a protected resource":  func(st *stored, _ *cleanup.Item) { st.deployment.Resources[1].Protect = true },
		"another is deleted with it":   func(st *stored, _ *cleanup.Item) { st.deployment.Resources[1].DeletedWith = "cluster" },
		"one of several":               func(st *stored, _ *cleanup.Item) { st.record.Others = []provider.Record{{}} },
		"with no Drain to wait for it": func(st *stored, _ *cleanup.Item) { st.record.Scope.VPC = "" },
		"blocked":                      func(_ *stored, item *cleanup.Item) { item.Outcome = cleanup.Blocked },
		"of the user's own program":    func(st *stored, _ *cleanup.Item) { st.deployment.Resources[0].ID = "theirs" },
	} {
		assert.False(t, starts(edit), name)
	}
}

func TestWhatStandsBesideTheClusterGoesBeforeIt(t *testing.T) {
	urn := func(kind, name string) resource.URN {
		return resource.URN("urn:pulumi:dev::efastack::" + kind + "::" + name)
	}
	subnet, drain := urn("aws:ec2/subnet:Subnet", "a"), urn(drainType, "network")
	addon, release := urn("aws:eks/addon:Addon", "cni"), urn(holdReleaseType, "a")
	cluster := apitype.ResourceV3{URN: urn(eksClusterType, "cluster"), Dependencies: []resource.URN{subnet, drain}}
	st := stored{deployment: apitype.DeploymentV3{Resources: []apitype.ResourceV3{
		{URN: subnet}, {URN: drain, Dependencies: []resource.URN{subnet}}, cluster,
		{URN: urn("aws:ec2/natGateway:NatGateway", "vpc"), Dependencies: []resource.URN{subnet}},
		{URN: addon, Dependencies: []resource.URN{cluster.URN}}, {URN: release, Dependencies: []resource.URN{drain}},
	}}}

	assert.Equal(t, []string{string(addon), string(release)}, st.dueBefore(cluster))
}
