package tests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/efastack/efastack/efatest"
	"github.com/efastack/efastack/internal/aws/iampolicy"
	"github.com/efastack/efastack/internal/kube/kubetest"
	"github.com/efastack/efastack/internal/nodes/readiness"
	"github.com/efastack/efastack/sandbox"
	"github.com/efastack/efastack/spec"
	"github.com/efastack/efastack/stack"
)

// addClosedVPC makes a network of two subnets that have no way out but endpoints for the given services.
func addClosedVPC(t *testing.T, c *efatest.Cluster, services ...string) spec.VPC {
	api := ec2.NewFromConfig(c.AWS)
	vpc := spec.VPC{ID: *ok(api.CreateVpc(t.Context(), &ec2.CreateVpcInput{CidrBlock: new("10.9.0.0/16")})).Vpc.VpcId}
	for zone := 1; zone <= 2; zone++ {
		vpc.Subnets = append(vpc.Subnets, *ok(api.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{
			VpcId: &vpc.ID, AvailabilityZoneId: new(fmt.Sprint("usw2-az", zone)), CidrBlock: new(fmt.Sprintf("10.9.%d.0/20", 16*zone)),
		})).Subnet.SubnetId)
	}
	kubetest.AddEndpoints(t.Context(), c.AWS, vpc, services...)
	return vpc
}

// withProfile is a shell whose environment leads to another account and region, and whose profile of that name does not.
func (sh shell) withProfile(t *testing.T, c *efatest.Cluster, name string) shell {
	sh.write(t, "aws-config", fmt.Sprintf("[profile %s]\naws_access_key_id = %s\naws_secret_access_key = %s\n",
		name, sh.env["AWS_ACCESS_KEY_ID"], sh.env["AWS_SECRET_ACCESS_KEY"]))
	return sh.with(c.Sandbox.In("444455556666", "eu-west-1").Env()).with(map[string]string{"AWS_CONFIG_FILE": filepath.Join(sh.dir, "aws-config")})
}

// The config is the example's, and every call is held to the policy that iam-policy prints for it.
func TestAWholeLifeInACompanysAccount(t *testing.T) {
	c := staged(t, sandbox.Options{})
	example := filepath.Join(checkout, "examples", "company-account.yaml")
	wanted := ok(spec.Load(example))
	boundary, key := c.Sandbox.AddPolicy("DeveloperBoundary"), wanted.Cluster.SecretsKMSKey
	c.Sandbox.RequireBoundary(boundary)
	require.NoError(t, c.Sandbox.AddKey(key))
	vpc, plugins := addClosedVPC(t, c, kubetest.NodeServices...), readiness.PluginsFor(wanted.Fabric, wanted.Region)
	require.NoError(t, c.Sandbox.AddContainerImage(plugins.EFA))

	sh := shellOf(t, c).withProfile(t, c, "company")
	sh.write(t, "efastack.yaml", strings.NewReplacer(
		wanted.VPC.ID, vpc.ID, wanted.VPC.Subnets[0], vpc.Subnets[0], wanted.VPC.Subnets[1], vpc.Subnets[1], "region: "+wanted.Region, "",
	).Replace(string(ok(os.ReadFile(example))))+"\n")
	efastack := func(code int, args ...string) result {
		return sh.exits(t, code, append([]string{"efastack", args[0], "--stack", c.Stack, "--profile", "company", "--region", wanted.Region}, args[1:]...)...)
	}

	lacking := efastack(2, "check").stdout
	for _, want := range []string{"us-west-2.eks-auth", "us-west-2.ssmmessages", plugins.NVIDIA} {
		assert.Contains(t, lacking, want)
	}
	for _, there := range []string{"us-west-2.ecr.api", plugins.EFA} {
		assert.NotContains(t, lacking, there)
	}
	kubetest.AddEndpoints(t.Context(), c.AWS, vpc, "eks-auth", "ssm", "ssmmessages")
	require.NoError(t, c.Sandbox.AddContainerImage(plugins.NVIDIA))
	before := c.Sandbox.Remaining()

	deploy := decode[iampolicy.Document](t, sh.must(t, "efastack", "iam-policy", "deploy", "-f", "efastack.yaml").stdout)
	var outputs stack.Outputs
	under(t, c, deploy, func() {
		up := efastack(0, "up", "--yes", "--json")
		assert.NotContains(t, up.stderr, "warning")
		outputs = decode[stack.Outputs](t, up.stdout)
		assert.Equal(t, "No changes.\n", efastack(0, "preview").stdout)
	})

	assert.ElementsMatch(t, vpc.Subnets, slices.Collect(maps.Values(outputs.NodeGroupSubnets["system"])))
	roles := served(c, "CreateRole")
	assert.Len(t, roles, 5, "the cluster's, two groups', the add-on's and the service account's")
	for _, call := range roles {
		assert.Equal(t, boundary, aws.ToString(call.Input.(*iam.CreateRoleInput).PermissionsBoundary))
	}
	api := eks.NewFromConfig(c.AWS)
	cluster := ok(api.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &outputs.ClusterName})).Cluster
	require.Len(t, cluster.EncryptionConfig, 1)
	assert.Equal(t, key, aws.ToString(cluster.EncryptionConfig[0].Provider.KeyArn))
	var accounts []string
	for _, a := range ok(api.ListPodIdentityAssociations(t.Context(), &eks.ListPodIdentityAssociationsInput{ClusterName: cluster.Name})).Associations {
		accounts = append(accounts, *a.Namespace+"/"+*a.ServiceAccount)
	}
	assert.ElementsMatch(t, []string{"kube-system/ebs-csi-controller-sa", "training/trainer"}, accounts)
	templates := served(c, "CreateLaunchTemplate")
	assert.Len(t, templates, 2)
	for _, call := range templates {
		assert.Equal(t, key, aws.ToString(call.Input.(*ec2.CreateLaunchTemplateInput).LaunchTemplateData.BlockDeviceMappings[0].Ebs.KmsKeyId))
	}

	// The environment's own credentials would not get into the cluster.
	sh.write(t, "kubeconfig", efastack(0, "kubeconfig").stdout)
	running := sh.must(t, "kubectl", "--kubeconfig", "kubeconfig", "--cache-dir", sh.dir, "get", "daemonsets", "-n", "kube-system", "-o", "wide").stdout
	assert.Contains(t, running, plugins.EFA)
	assert.Contains(t, running, plugins.NVIDIA)
	assert.Contains(t, sh.exits(t, 2, "efastack", "destroy", "--yes", "--stack", c.Stack, "--profile", "company", "--region", "us-east-1").stderr,
		"lives in us-west-2")
	lost := sh.withEmptyBackend(t).must(t, "efastack", "destroy", "--yes", "--stack", c.Stack, "--profile", "company", "--region", "us-east-1")
	assert.Contains(t, lost.stdout, "pass --region us-west-2", "with no state, nothing else says that it looked in the wrong region")

	under(t, c, deploy, func() { destroyedAndPriced(t, efastack(0, "destroy", "--yes", "--json").stdout) })
	assert.NotEmpty(t, deletedENIs(c))
	assert.ElementsMatch(t, before, c.Sandbox.Remaining())
}
