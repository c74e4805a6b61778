package usage

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	nodeutil "k8s.io/component-helpers/node/util"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/internal/nodes/readiness"
)

// kubernetesTimeout is short, because a private endpoint drops packets rather than refusing them.
const kubernetesTimeout = 8 * time.Second

// Connect returns the way to a cluster's Kubernetes API.
type Connect func(context.Context) (*rest.Config, error)

// AddDevices asks EC2 which devices the nodes have, and Kubernetes which they offer. With no nodes it asks neither.
func (u *Usage) AddDevices(ctx context.Context, cfg aws.Config, connect Connect) {
	var nodes []*Node
	for _, g := range u.Groups {
		for i := range g.Nodes {
			nodes = append(nodes, &g.Nodes[i])
		}
	}
	if len(nodes) == 0 {
		return
	}
	var asked sync.WaitGroup
	asked.Go(func() { u.Unknown.Hardware = Why(addExpected(ctx, cfg, nodes)) })
	asked.Go(func() { u.Unknown.Kubernetes = Why(addOffered(ctx, connect, nodes)) })
	asked.Wait()
}

func addExpected(ctx context.Context, cfg aws.Config, nodes []*Node) error {
	client, types := capacity.New(cfg), map[string]capacity.InstanceType{}
	for _, n := range nodes {
		t, known := types[n.InstanceType]
		if !known {
			var err error
			if t, err = client.InstanceType(ctx, n.InstanceType); err != nil {
				return err
			}
			types[n.InstanceType] = t
		}
		n.GPUs.Expected, n.NeuronDevices.Expected = &t.GPUs, &t.NeuronDevices
	}
	return nil
}

func addOffered(ctx context.Context, connect Connect, nodes []*Node) error {
	ctx, cancel := context.WithTimeout(ctx, kubernetesTimeout)
	defer cancel()
	config, err := connect(ctx)
	if err != nil {
		return err
	}
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return err
	}
	// No label selector: a node that lacks our label has still joined.
	listed, err := client.Nodes().List(ctx, metav1.ListOptions{})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the Kubernetes API did not answer within %s", kubernetesTimeout)
	}
	if err != nil {
		return fmt.Errorf("list the Kubernetes nodes: %w", err)
	}
	byInstance := map[string]corev1.Node{}
	for _, object := range listed.Items {
		byInstance[path.Base(object.Spec.ProviderID)] = object
	}
	for _, n := range nodes {
		object := byInstance[n.InstanceID] // One that has not joined is not Ready, and offers nothing.
		offered := func(name corev1.ResourceName) *int { return new(int(readiness.Offered(&object, name))) }
		_, ready := nodeutil.GetNodeCondition(&object.Status, corev1.NodeReady)
		n.Name, n.Ready = object.Name, new(awsapi.OrZero(ready).Status == corev1.ConditionTrue)
		n.GPUs.Offered, n.NeuronDevices.Offered, n.EFAs.Offered = offered(readiness.GPU), offered(readiness.Neuron), offered(readiness.EFA)
	}
	return nil
}
