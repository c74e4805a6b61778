package cleanup

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func placementGroupRow() *kindRow {
	return &kindRow{
		kind: PlacementGroup, place: inRegion, stage: stageLast, inGuest: true, deletedByName: true, arn: "ec2:placement-group/.*",
		idIsName:   true,
		listTagged: byTag((*Cleaner).listPlacementGroups),
		decideTagged: func(e *stackEvaluation, r listed) decision {
			return e.afterBlockers(e.removal(), e.reservationsIn(r.base().id))
		},
		remove: func(c *Cleaner, ctx context.Context, r *resource) error {
			return done(c.ec2.DeletePlacementGroup(ctx, &ec2.DeletePlacementGroupInput{GroupName: &r.id}))
		},
		actions: actions{listTagged: []string{"ec2:DescribePlacementGroups"}, removeTagged: []string{"ec2:DeletePlacementGroup"}},
		fix:     command("ec2 delete-placement-group --group-name %s"),
	}
}

func (c *Cleaner) listPlacementGroups(ctx context.Context, filters []ec2types.Filter) (list[*resource], error) {
	out, err := c.ec2.DescribePlacementGroups(ctx, &ec2.DescribePlacementGroupsInput{Filters: filters})
	if err != nil {
		return nil, err
	}
	var found list[*resource]
	for _, g := range out.PlacementGroups {
		if g.State != ec2types.PlacementGroupStateDeleted {
			found = append(found, markedResource(PlacementGroup, g.GroupName, g.Tags))
		}
	}
	return found, nil
}
