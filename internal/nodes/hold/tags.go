package hold

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/internal/aws/tagkey"
	"github.com/efastack/efastack/spec"
)

// tags returns those of a group's reservation or placement group. self is its ID or name.
func (req Request) tags(group, self string) map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, req.Tags)
	maps.Copy(tags, req.Groups[group].Tags)
	tags[spec.TagNodeGroup], tags[tagkey.Hold] = group, self
	return tags
}

// firstTags have the time as well, so that a stack of which nothing else exists has an expiry.
func (a *acquisition) firstTags(kind types.ResourceType, group, self string) []types.TagSpecification {
	tags := a.req.tags(group, self)
	tags[tagkey.UpBegan] = time.Now().UTC().Format(time.RFC3339Nano)
	return []types.TagSpecification{{ResourceType: kind, Tags: toEC2(tags)}}
}

func toEC2(tags map[string]string) (list []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

func (c *Client) tag(ctx context.Context, id string, tags map[string]string) error {
	if _, err := c.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: toEC2(tags)}); err != nil {
		return fmt.Errorf("tag %s: %w", id, err)
	}
	return nil
}

// retag gives a resource the wanted tags, and removes those that were wanted before. It leaves other people's.
func (c *Client) retag(ctx context.Context, id string, has, before, wanted map[string]string) error {
	var dropped []types.Tag
	for key := range before {
		if _, stays := wanted[key]; !stays {
			dropped = append(dropped, types.Tag{Key: &key})
		}
	}
	if len(dropped) > 0 {
		if _, err := c.ec2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: []string{id}, Tags: dropped}); err != nil {
			return fmt.Errorf("untag %s: %w", id, err)
		}
	}
	maps.DeleteFunc(wanted, func(key, value string) bool {
		now, ok := has[key]
		return ok && now == value
	})
	if len(wanted) == 0 {
		return nil
	}
	return c.tag(ctx, id, wanted)
}
