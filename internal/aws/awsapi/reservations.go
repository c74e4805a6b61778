package awsapi

import "github.com/aws/aws-sdk-go-v2/service/ec2/types"

// ReservationEnded reports whether a Capacity Reservation in this state is over for good. EC2 goes on listing it.
func ReservationEnded(state types.CapacityReservationState) bool {
	switch state {
	case types.CapacityReservationStateCancelled, types.CapacityReservationStateExpired, types.CapacityReservationStateFailed,
		types.CapacityReservationStatePaymentFailed, types.CapacityReservationStateUnsupported:
		return true
	default:
		return false
	}
}
