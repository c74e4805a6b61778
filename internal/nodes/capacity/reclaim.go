package capacity

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Reclaimed is [Reservation.Reclaimed] for a Capacity Block as EC2 describes it.
func Reclaimed(block types.CapacityReservation) time.Time { return newReservation(block).Reclaimed() }
