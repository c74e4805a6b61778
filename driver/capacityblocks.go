package driver

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// CapacityBlock is a Capacity Block that is for sale, and would serve a node group.
type CapacityBlock struct {
	NodeGroup    string `json:"nodeGroup"`
	OfferingID   string `json:"offeringId"`
	InstanceType string `json:"instanceType"`
	// Count is the group's, or 64 if that is more than a block has.
	Count int       `json:"count"`
	Zone  string    `json:"zone"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// UpfrontFee is the whole price, as a decimal number.
	UpfrontFee string `json:"upfrontFee"`
	Currency   string `json:"currency"`
}

// CapacityBlocks lists, group by group and soonest first, the Capacity Blocks in zones that the group may use which
// last as long as the ttl, or a day. It buys none. It leaves the mistakes in wanted to [Stack.Check]. With an error,
// it returns those that it could list.
func (s *Stack) CapacityBlocks(ctx context.Context, wanted spec.Spec) ([]CapacityBlock, error) {
	run, err := s.prepare(ctx, wanted)
	if run == nil {
		return nil, err
	}
	if run.args.Survey == nil {
		return nil, nil // Check says why.
	}
	return capacityBlocks(ctx, run.cfg, wanted.WithDefaults(), run.args.Survey)
}

func capacityBlocks(ctx context.Context, cfg aws.Config, wanted spec.Spec, survey *capacity.Survey) (blocks []CapacityBlock, _ error) {
	for _, g := range wanted.NodeGroups[:min(len(wanted.NodeGroups), spec.MaxNodeGroups)] {
		if g.Validate() != nil || len(g.Types()) > 1 {
			continue
		}
		offerings, err := capacity.New(cfg).Offerings(ctx, g.Types()[0], g.Count, wanted.TTL.Std())
		if _, unknownType := errors.AsType[spec.Problems](err); err != nil && !unknownType {
			return blocks, err
		}
		// The survey leaves out a group that it refuses, such as one whose type is sold only in blocks.
		facts, surveyed := survey.Groups[g.Name]
		for _, o := range offerings {
			if zone, _ := capacity.FindZone(facts.Zones, o.Zone); surveyed && !capacity.NewRequest(wanted, g, survey).Allows(zone.ID) {
				continue
			}
			fee := o.UpfrontFee
			if _, cents, _ := strings.Cut(fee, "."); len(cents) == 4 {
				fee = strings.TrimSuffix(fee, "00") // EC2 gives four decimal places.
			}
			blocks = append(blocks, CapacityBlock{
				NodeGroup: g.Name, OfferingID: o.ID, InstanceType: g.Types()[0], Count: o.Count, Zone: o.Zone,
				Start: o.Start, End: o.End, UpfrontFee: fee, Currency: o.Currency,
			})
		}
	}
	return blocks, nil
}
