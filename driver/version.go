package driver

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/events"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optrefresh"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/spec"
)

// storedCluster is the stack's cluster as its state has it. It is zero if the state has none.
type storedCluster struct{ urn, version string }

func (st stored) storedCluster() (c storedCluster) {
	for _, r := range st.deployment.Resources {
		if r.Type == eksClusterType && !r.Delete {
			c.urn = string(r.URN)
			c.version, _ = r.Outputs["version"].(string)
		}
	}
	return c
}

// followOutsideUpgrade refreshes the cluster if it already runs the wanted version but the state has another, as after
// an upgrade by EKS, by hand, or by an up that was killed. The AWS provider would ask for that version again, which EKS
// refuses.
func (s *Stack) followOutsideUpgrade(ctx context.Context, run *prepared) error {
	cluster, wanted := run.storedCluster(), run.args.Spec.WithDefaults().KubernetesVersion
	if cluster.version == "" || cluster.version == wanted {
		return nil
	}
	out, err := awsapi.Client(run.cfg, eks.NewFromConfig).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: new(spec.ClusterName(s.Name()))})
	if awsapi.HasCode(err, "ResourceNotFoundException") {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the cluster's version: %w", err)
	}
	if aws.ToString(out.Cluster.Version) != wanted {
		return nil
	}
	_, err = s.operate(run.stack, nil, func(stream chan<- events.EngineEvent) error {
		_, err := run.stack.Refresh(ctx, optrefresh.Target([]string{cluster.urn}), optrefresh.EventStreams(stream))
		return err
	})
	return err
}
