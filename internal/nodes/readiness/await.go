package readiness

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/aws/smithy-go"
	"github.com/efastack/efastack/internal/poll"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// Give up on an API that has refused or ignored us for this long. A new endpoint's DNS name and a new
	// access entry propagate much sooner.
	failureLimit = 5 * time.Minute
	// A healthy node joins in a few minutes. After this long, tell the user what looks wrong.
	slowAfter = 8 * time.Minute
	// The search for causes needs its own timeout, because it starts after the caller's deadline.
	explainTimeout = 30 * time.Second
)

// TimeoutError means that the nodes were not ready in time.
type TimeoutError struct {
	// Status is the last that was seen, with causes.
	Status Status
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("node group %s: timed out: %s", e.Status.Group.Name, e.Status)
}

// Establish installs the plugins and waits until the group is complete, reporting progress to say. When
// ctx reaches its deadline, the error is a [*TimeoutError].
func (c *Cluster) Establish(ctx context.Context, group Group, say func(string)) (Status, error) {
	if c.guest != nil {
		group.ofGuest = true
		// Which plugins a node lacks depends on its labels and taints, so they come after the node.
		return await(ctx, group, func(ctx context.Context) (Status, error) {
			status, err := c.Check(ctx, group)
			if err == nil {
				err = c.reconcile(ctx, status, say)
			}
			return status, err
		}, c.Explain, say)
	}
	installed := false
	return await(ctx, group, func(ctx context.Context) (Status, error) {
		if !installed {
			if err := c.install(ctx); err != nil {
				return Status{}, err
			}
			installed = true
		}
		return c.Check(ctx, group)
	}, c.Explain, say)
}

func await(
	ctx context.Context, group Group,
	check func(context.Context) (Status, error), explain func(context.Context, Status) Status, say func(string),
) (Status, error) {
	var last Status
	var failure error
	said, began, answered, explained := "", time.Now(), time.Now(), false
	err := poll.Until(ctx, poll.Pauses{First: 250 * time.Millisecond, Max: 3 * time.Second}, func() (bool, error) {
		status, err := check(ctx)
		news := said
		switch {
		case err == nil:
			last, failure, answered, news = status, nil, time.Now(), status.Summary()
		case ctx.Err() != nil && (said != "" || errors.Is(ctx.Err(), context.Canceled)):
			// The check was cut short, which says nothing new.
		case apierrors.IsInvalid(err) || time.Since(answered) >= failureLimit:
			return false, accessError(group, err)
		default:
			failure, news = err, "trying again: "+err.Error()
		}
		if news != said {
			said = news
			say(news)
		}
		complete := err == nil && status.Complete()
		if err == nil && !complete && !explained && time.Since(began) >= slowAfter {
			explained = true
			say("this is slow: " + explain(ctx, last).String())
		}
		return complete, nil
	})
	switch {
	case !errors.Is(err, poll.ErrStopped):
		return last, err
	case errors.Is(ctx.Err(), context.Canceled) || said == "":
		return last, fmt.Errorf("node group %s: stopped waiting for its nodes: %w", group.Name, ctx.Err())
	case failure != nil && len(last.Nodes) == 0:
		return last, accessError(group, failure)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), explainTimeout)
	defer cancel()
	last = explain(ctx, last)
	if failure != nil {
		return last, errors.Join(&TimeoutError{Status: last}, accessError(group, failure))
	}
	return last, &TimeoutError{Status: last}
}

// accessError adds the fix to a failure to use the Kubernetes API.
func accessError(group Group, err error) error {
	const optOut = "set fabric.kubernetes to false to wait for the instances alone"
	admit, open := "add their role to cluster.adminRoles", "check cluster.endpointAccess and cluster.allowedCidrs"
	if group.ofGuest {
		admit, open = "give their role an access entry with AmazonEKSClusterAdminPolicy", "check the cluster's endpoint access and public access CIDRs"
	}
	_, fromAWS := errors.AsType[*smithy.OperationError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
		return fmt.Errorf("node group %s: the Kubernetes API refuses these credentials (%w): %s, or %s", group.Name, err, admit, optOut)
	case unanswered && !fromAWS:
		return fmt.Errorf("node group %s: the Kubernetes API cannot be reached from here (%w): %s, or %s", group.Name, err, open, optOut)
	default:
		return fmt.Errorf("node group %s: %w", group.Name, err)
	}
}
