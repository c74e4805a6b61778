package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/readiness"
	"github.com/efastack/efastack/internal/poll"
)

// propagationTime is how long IAM gets to make a new role or instance profile known, and Auto Scaling to try a
// group's other zones.
const propagationTime = 4 * time.Minute

// launchFailure is a scaling activity that failed. The zero value is none.
type launchFailure struct {
	message string
	began   time.Time
}

// patience decides which failures Auto Scaling is left to retry.
type patience struct {
	// spread says that the group has other zones to try when one has no capacity.
	spread           bool
	firstPropagating time.Time
}

func (p *patience) waitsOut(f launchFailure) bool {
	if mayPass := propagating.MatchString(f.message) || (p.spread && noCapacity.MatchString(f.message)); !mayPass {
		return transient.MatchString(f.message) && !unusableKey.MatchString(f.message)
	}
	if p.firstPropagating.IsZero() {
		p.firstPropagating = f.began
	}
	// Auto Scaling backs off, so only a launch that began after the time was up shows that waiting will not help.
	return f.began.Sub(p.firstPropagating) <= propagationTime
}

// awaitInstances counts the group's instances once all are in service, and fails as soon as a launch does for good.
func awaitInstances(ctx context.Context, cfg aws.Config, in fabricInputs, say func(string)) (int, error) {
	api := awsapi.Client(cfg, autoscaling.NewFromConfig)
	// A failure from an earlier up says nothing about this one; the slack covers the launch that
	// began with the group's creation, and a clock that is off.
	since := time.Now().Add(-2 * time.Minute)
	status, answered := "no instance is in service", time.Now()
	var (
		inService int
		last      launchFailure
		retries   = patience{spread: in.Spread}
		wanted    = in.group()
	)
	err := poll.Until(ctx, poll.Pauses{First: 500 * time.Millisecond, Max: 2 * time.Second}, func() (bool, error) {
		ready, desired, err := readiness.Instances(ctx, api, in.AutoScalingGroup)
		if err == nil {
			inService, wanted = len(ready), wanted.Within(desired)
			if now := fmt.Sprintf("%d of %d instances are in service", inService, wanted.Count); now != status {
				status = now
				say(status)
			}
			if inService >= wanted.Count {
				return true, nil
			}
			last, err = failedLaunch(ctx, api, in.AutoScalingGroup, since)
		}
		// Tolerate errors for a while: a new group can read as missing, and a throttled call must not fail the
		// whole up.
		if err == nil {
			answered = time.Now()
		} else if time.Since(answered) > 5*time.Minute {
			return false, err
		}
		if last.message != "" && !retries.waitsOut(last) {
			failed := &LaunchError{NodeGroup: in.NodeGroup, ZoneID: in.ZoneID, Reason: last.message, autoScalingGroup: in.AutoScalingGroup}
			failed.nameKey(ctx, cfg)
			return false, failed
		}
		return false, nil
	})
	if !errors.Is(err, poll.ErrStopped) {
		return inService, err
	}
	if last.message != "" {
		status += "; the last launch failed: " + last.message
	}
	return inService, fmt.Errorf("node group %s: %w: %s; see the activity of Auto Scaling group %s", in.NodeGroup, err, status, in.AutoScalingGroup)
}

// failedLaunch returns the newest finished launch, if that is a recent failure.
// Activities come unfinished first, then newest first.
func failedLaunch(ctx context.Context, api *autoscaling.Client, group string, since time.Time) (launchFailure, error) {
	out, err := api.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group})
	if err != nil {
		return launchFailure{}, fmt.Errorf("read the activity of Auto Scaling group %s: %w", group, err)
	}
	for _, activity := range out.Activities {
		// The termination of an instance that failed to start is newer than its launch, and succeeds.
		if strings.HasPrefix(aws.ToString(activity.Description), "Terminating") {
			continue
		}
		switch activity.StatusCode {
		case types.ScalingActivityStatusCodeFailed, types.ScalingActivityStatusCodeCancelled:
			if began := aws.ToTime(activity.StartTime); began.After(since) {
				return launchFailure{message: aws.ToString(activity.StatusMessage), began: began}, nil
			}
			return launchFailure{}, nil
		case types.ScalingActivityStatusCodeSuccessful:
			return launchFailure{}, nil
		}
	}
	return launchFailure{}, nil
}
