package armsim

import (
	"net/http"
	"time"
)

// Error is an error as Azure words it.
type Error struct {
	// Status is the HTTP status. The failure of an operation has none.
	Status     int
	Code       string
	Message    string
	RetryAfter time.Duration
	// Bucket names the Compute bucket that ran out.
	Bucket string
	// Subcode is AKS's finer code, and Detail the cause that a general error wraps.
	Subcode string
	Detail  *Error
}

// Errors that refuse a request.
var (
	NotFound           = Error{Status: 404, Code: "ResourceNotFound", Message: "The resource was not found."}
	Forbidden          = Error{Status: 403, Code: "AuthorizationFailed", Message: "The client has no authorization to perform this action."}
	Conflict           = Error{Status: 409, Code: "Conflict", Message: "The request conflicts with a concurrent request."}
	PoolBusy           = Error{Status: 409, Code: "OperationNotAllowed", Message: "Another operation is in progress on the agent pool."}
	PreconditionFailed = Error{Status: 412, Code: "PreconditionFailed", Message: "The ETag in If-Match is not the resource's."}
	SKUNotAvailable    = Error{Status: 409, Code: "SkuNotAvailable", Message: "The requested size is not available in this location."}
	ForceDeleteRefused = Error{Status: 409, Code: "OperationNotAllowed", Message: "ForceDelete is not supported for these virtual machines."}
	ServerError        = Error{Status: 500, Code: "InternalServerError", Message: "An internal error occurred."}
)

// Errors that end an operation that was accepted.
var (
	AllocationFailed      = Error{Code: "AllocationFailed", Message: "There is not enough capacity for the requested size in this region."}
	ZonalAllocationFailed = Error{Code: "ZonalAllocationFailed", Message: "There is not enough capacity for the requested size in this zone."}
	ExtensionFailed       = Error{Code: "VMExtensionProvisioningFailed", Message: "Extension vmssCSE ended with exit status 50."}
	BootTimedOut          = Error{Code: "OSProvisioningTimedOut", Message: "OS provisioning did not finish in time."}
	NetworkFailed         = Error{Code: "NetworkingInternalOperationError", Message: "A network resource could not be processed."}
	SubnetFull            = Error{Status: 400, Code: "SubnetIsFull", Message: "The subnet has no free address."}
	Preempted             = Error{Code: "OperationPreempted", Message: "The operation was preempted by a more recent operation."}
	PoolPreempted         = Error{Code: "AKSOperationPreempted", Message: "This operation has been preempted by another operation with ID 1234."}
)

// Throttled is ARM's refusal of a client that calls too often.
func Throttled(retryAfter time.Duration) Error {
	return Error{Status: 429, Code: "SubscriptionRequestsThrottled", Message: "Too many requests for this subscription.", RetryAfter: retryAfter}
}

func invalid(message string) Error {
	return Error{Status: http.StatusBadRequest, Code: "InvalidParameter", Message: message}
}

func (e *Error) leavesPowerOn() bool {
	return e.Code == ExtensionFailed.Code || e.Code == BootTimedOut.Code
}

func (e *Error) document() object {
	doc := object{"code": e.Code, "message": e.Message}
	if e.Bucket != "" {
		doc["details"] = []object{{"code": "TooManyRequests", "target": e.Bucket, "message": "The bucket is empty."}}
	}
	if e.Subcode != "" {
		doc["subcode"] = e.Subcode
	}
	if e.Detail != nil {
		doc["details"] = []object{e.Detail.document()}
	}
	return doc
}
