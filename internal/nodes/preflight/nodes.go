package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/efastack/efastack/internal/aws/awsapi"
	"github.com/efastack/efastack/internal/nodes/capacity"
	"github.com/efastack/efastack/spec"
)

// bookings is which reservation each group would draw on.
type bookings struct {
	byGroup map[string]capacity.Reservation
	found   Findings
}

func (p *preflight) checkReservations(context.Context) Findings { return p.bookings().found }

func (p *preflight) book(ctx context.Context) bookings {
	b := bookings{byGroup: map[string]capacity.Reservation{}}
	booked := map[string]int{} // free instances that earlier groups will take
	type query struct{ id, instanceType string }
	known := map[query][]capacity.Reservation{}
	for _, g := range p.groups {
		if g.CapacityReservation == "" || g.isHeld() {
			continue
		}
		nodes, err := p.running(g)
		q := query{g.CapacityReservation, g.request.InstanceType}
		if _, asked := known[q]; !asked && err == nil {
			known[q], err = p.capacity.Reservations(ctx, q.id, q.instanceType)
		}
		if err != nil {
			return bookings{found: unchecked("capacity reservations", err)}
		}
		ours := map[string]int{}
		for _, node := range nodes {
			ours[aws.ToString(node.CapacityReservationId)]++
		}
		candidates := known[q]
		// A group stays on the reservation that it is running in.
		if i := slices.IndexFunc(candidates, func(r capacity.Reservation) bool { return ours[r.ID] > 0 }); i >= 0 {
			candidates = candidates[i : i+1]
		}
		req := g.request
		req.Count = g.size(len(nodes))
		r, refused := p.capacity.Choose(req, candidates, ours)
		room := r.Free + ours[r.ID] - booked[r.ID]
		if refused == nil && req.Count > room {
			refused = &capacity.Refusal{
				Why: fmt.Sprintf("would share %s with an earlier group, which leaves room for %d of the %d nodes", r.ID, room, req.Count),
				Fix: "lower count, or give each group the ID of its own reservation", Full: true,
			}
		}
		if refused != nil {
			b.found = append(b.found, refusalFinding(refused, g))
			continue
		}
		if g.largest() > max(room, req.Count) {
			b.found = append(b.found, g.blameMax(fmt.Sprintf("is more than the %d nodes that %s has room for", room, r.ID), "lower it, or reserve more"))
		}
		booked[r.ID] += max(req.Count-ours[r.ID], 0)
		b.byGroup[g.Name] = r
		b.found = append(b.found, p.timeLeft(g, r)...)
	}
	return b
}

func refusalFinding(r *capacity.Refusal, g plannedGroup) Finding {
	f := finding(Error, g.key("capacityReservation"), g.CapacityReservation, r.Why, r.Fix)
	if r.Full {
		f.cause = g.request.NoCapacity(f.String())
	}
	return f
}

// timeLeft warns of a reservation that ends within a day, or before the stack does.
func (p *preflight) timeLeft(g plannedGroup, r capacity.Reservation) Findings {
	left := time.Until(r.End)
	if g.Paused || r.End.IsZero() || left > max(24*time.Hour, p.spec.TTL.Std()) {
		return nil
	}
	then := "after which no node can be launched or replaced"
	if r.Block {
		then = "and EC2 terminates its instances from " + capacity.FormatTime(r.Reclaimed())
	}
	message := fmt.Sprintf("ends at %s, in %s, %s", capacity.FormatTime(r.End), capacity.RoundMinutes(left), then)
	return Findings{finding(Warning, g.key("capacityReservation"), r.ID, message, "")}
}

func (p *preflight) checkImages(ctx context.Context) Findings {
	return together(p.groups, func(g plannedGroup) Findings {
		image, err := p.capacity.Image(ctx, g.request.Image)
		if missing, ok := errors.AsType[spec.Problems](err); ok {
			f := Finding{Severity: Error, Problem: missing[0]}
			if f.Key == "image" && p.isGuest() { // The version is the cluster's.
				f.Fix = "choose another image.family, or set image.id"
			}
			f.Key = g.key(f.Key)
			// Running nodes keep working after their image is withdrawn.
			nodes, _ := p.running(g)
			if len(nodes) > 0 && aws.ToString(nodes[0].ImageId) == g.Image.ID {
				f.Severity = Warning
			}
			return Findings{f}
		}
		if err != nil {
			return unchecked("images", err)
		}
		var found Findings
		if arch := string(image.Architecture); arch != g.facts.Arch {
			found = append(found, finding(Error, g.key("image.id"), aws.ToString(image.ImageId),
				"is for "+arch+", and "+g.request.InstanceType+" is "+g.facts.Arch, "use an image for "+g.facts.Arch))
		}
		for _, volume := range image.BlockDeviceMappings {
			isRoot := aws.ToString(volume.DeviceName) == aws.ToString(image.RootDeviceName)
			if size := awsapi.Int(awsapi.OrZero(volume.Ebs).VolumeSize); isRoot && size > g.VolumeSize {
				found = append(found, finding(Error, g.key("volumeSize"), strconv.Itoa(g.VolumeSize),
					"is smaller than the image", fmt.Sprintf("use at least %d", size)))
			}
		}
		return found
	})
}
