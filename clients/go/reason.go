package memoryd

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	pb "memoryd/v1"
)

// Reason says why a call failed. It is ERROR_REASON_UNSPECIFIED where the server gave no
// reason, or one that is newer than this package.
func Reason(err error) pb.ErrorReason {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return pb.ErrorReason(pb.ErrorReason_value["ERROR_REASON_"+info.Reason])
		}
	}
	return pb.ErrorReason_ERROR_REASON_UNSPECIFIED
}
