package provider

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/poll"
)

// clusterDeletionTime is long, since Auto Mode terminates its instances first.
const clusterDeletionTime = 45 * time.Minute

// awaitClusterDeletion returns once EKS is not deleting the cluster, so that the wait does not use up a drain's timeout.
// It decides nothing: the drain looks at the cluster again.
func awaitClusterDeletion(ctx context.Context, cfg aws.Config, name string, say func(string)) {
	ctx, cancel := context.WithTimeout(ctx, clusterDeletionTime)
	defer cancel()
	api, deleting := awsapi.Client(cfg, eks.NewFromConfig), false
	_ = poll.Until(ctx, poll.Pauses{First: 250 * time.Millisecond, Max: 2 * time.Second}, func() (bool, error) {
		out, err := api.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
		if awsapi.HasCode(err, "ResourceNotFoundException") && deleting {
			say("cluster " + name + " has gone")
		}
		if err != nil || awsapi.OrZero(out.Cluster).Status != ekstypes.ClusterStatusDeleting {
			return true, nil
		}
		if !deleting {
			deleting = true
			say("waiting for cluster " + name + ": EKS is deleting it")
		}
		return false, nil
	})
}
