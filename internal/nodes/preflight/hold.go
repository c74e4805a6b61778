package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/efastack/efastack/spec"
)

func (g plannedGroup) isHeld() bool { return g.CapacityReservation == spec.HoldReservation }

// checkHolds says what a hold costs, and that a new one replaces running nodes, which cannot move into it.
func (p *preflight) checkHolds(context.Context) (found Findings) {
	for _, g := range p.groupsWithNodes() {
		if !g.isHeld() {
			continue
		}
		warn := func(message, fix string) {
			found = append(found, finding(Warning, g.key("capacityReservation"), g.CapacityReservation, message, fix))
		}
		bills := fmt.Sprintf("bills for %d %s from the moment that up reserves them, whether or not nodes run", g.Count, g.request.InstanceType)
		if p.spec.TTL == 0 {
			warn(bills+", and has no end date", "set ttl, so that it ends even if the stack is forgotten")
		} else {
			warn(bills+", until the stack is destroyed or its ttl of "+p.spec.TTL.String()+" is over", "")
		}
		nodes, _ := p.running(g) // If they cannot be listed, a preview still shows the replacement.
		reserved := func(i types.Instance) bool { return i.CapacityReservationId != nil }
		if len(nodes) > 0 && !slices.ContainsFunc(nodes, reserved) {
			warn("has ended, or is new to this group: up reserves anew, then replaces the running nodes, which cannot move into a reservation", "")
		}
	}
	return found
}
