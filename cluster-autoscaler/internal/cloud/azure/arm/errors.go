package arm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	messageLimit      = 1000
	defaultRetryAfter = 10 * time.Second
	// busyRetryAfter spares the small bucket of writes while another operation runs.
	busyRetryAfter = 30 * time.Second
	// LongestRetryAfter caps every wait before a retry.
	LongestRetryAfter = time.Hour
)

// Errorf returns an error of the class.
func Errorf(class cloud.Class, format string, args ...any) *cloud.Error {
	return &cloud.Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// armError is an error body. Compute nests it under "error", and AKS does not.
type armError struct {
	Code, Subcode, Message, Target string
	Details                        []armError
	Error, InnerError              *armError
}

// generalClasses are those of the errors that may only wrap their cause, the most general first.
var generalClasses = []cloud.Class{cloud.Other, cloud.Invalid, cloud.Conflict}

// refine lets the most specific of the nested codes stand for the error.
func (body *armError) refine(e *cloud.Error) {
	nested := append([]armError{{Code: body.Subcode, Message: body.Message}, lo.FromPtr(body.InnerError)}, body.Details...)
	for _, cause := range nested {
		if cause.Code == "" {
			continue
		}
		class := ClassOf(0, cause.Code, cause.Message)
		if rank := slices.Index(generalClasses, e.Class); rank >= 0 && !slices.Contains(generalClasses[:rank+1], class) {
			e.Class, e.Code, e.Message = class, cause.Code, OneLine(cmp.Or(cause.Message, e.Message))
		}
		cause.refine(e)
	}
}

// classify turns what the SDK returned into a cloud error. bucket is the one that ran out, if Azure names it.
func classify(err error, now time.Time) (_ *cloud.Error, bucket string) {
	if classified, ok := errors.AsType[*cloud.Error](err); ok {
		return classified, ""
	}
	if login, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok {
		return classifyLogin(login), ""
	}
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok || answer.RawResponse == nil {
		// The URL of a poll carries a signature, which does not belong in a log.
		if transport, ok := errors.AsType[*url.Error](err); ok {
			err = transport.Err
		}
		return Errorf(cloud.Unreachable, "no answer from Azure: %s", OneLine(err.Error())), ""
	}

	var body armError
	// A gateway may answer in HTML. The status then says all that is known.
	_ = runtime.UnmarshalAsJSON(answer.RawResponse, &body)
	if body.Error != nil {
		body = *body.Error
	}
	e := &cloud.Error{
		Code:    cmp.Or(body.Code, answer.ErrorCode),
		Message: OneLine(cmp.Or(body.Message, "Azure answered with HTTP status "+strconv.Itoa(answer.StatusCode))),
	}
	e.Class = ClassOf(answer.StatusCode, e.Code, body.Message)
	body.refine(e)
	e.RetryAfter = retryAfter(answer.RawResponse, now)
	switch {
	case answer.StatusCode == http.StatusTooManyRequests:
		e.RetryAfter = cmp.Or(e.RetryAfter, defaultRetryAfter)
	case answer.StatusCode == http.StatusPreconditionFailed && !IsStaleETag(e):
		e.Class, e.Code = cloud.Conflict, staleETagCodes[0]
	case e.Class == cloud.Conflict && !IsStaleETag(e):
		e.RetryAfter = max(e.RetryAfter, busyRetryAfter)
	}
	return e, lo.FirstOrEmpty(body.Details).Target
}

var (
	staleETagCodes = []string{"PreconditionFailed", "EtagMismatch"}
	busyTexts      = regexp.MustCompile(`in[ -]progress|provisioning state ?\(\w+ing|deletion was issued on`)
	closedSizeText = regexp.MustCompile(`is not supported for subscription|is not allowed in your subscription`)
)

// IsStaleETag reports whether a write was refused only because the resource has changed since it was read.
func IsStaleETag(e *cloud.Error) bool {
	return e.Class == cloud.Conflict && Is(&e.Code, staleETagCodes...)
}

// ClassOf needs the message as well as the code: OperationNotAllowed alone has four meanings.
func ClassOf(status int, code, message string) cloud.Class {
	code, message = strings.ToLower(code), strings.ToLower(message)
	switch {
	case status == http.StatusTooManyRequests, code == "toomanyrequests":
		return cloud.Throttled
	case strings.Contains(code, "quota"), code == "operationnotallowed" && (strings.Contains(message, "quota") || strings.Contains(message, "lowprioritycores")):
		return cloud.Quota
	case strings.HasSuffix(code, "allocationfailed"), strings.HasPrefix(code, "overconstrained"), code == "skunotavailable",
		code == "subnetisfull", code == "insufficientsubnetsize", code == "vmsizenotsupported", closedSizeText.MatchString(message):
		return cloud.NoCapacity
	case strings.Contains(code, "preempted"), strings.Contains(message, "preempted by"):
		return cloud.Preempted
	case status == http.StatusPreconditionFailed, code == "conflict", code == "etagmismatch", busyTexts.MatchString(message):
		return cloud.Conflict
	case status == http.StatusNotFound:
		return cloud.NotFound
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return cloud.Forbidden
	case status >= 500, status == http.StatusRequestTimeout:
		return cloud.Unreachable
	case status == http.StatusBadRequest, code == "operationnotallowed":
		return cloud.Invalid
	}
	return cloud.Other
}

func retryAfter(answer *http.Response, now time.Time) time.Duration {
	text := answer.Header.Get("Retry-After")
	if count, err := strconv.ParseInt(text, 10, 32); err == nil {
		return min(max(time.Duration(count)*time.Second, 0), LongestRetryAfter)
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(max(at.Sub(now), 0), LongestRetryAfter)
	}
	return 0
}

// OneLine makes a message from Azure fit for a log or an event.
func OneLine(text string) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > messageLimit {
		text = strings.ToValidUTF8(text[:messageLimit], "") + "..."
	}
	return text
}
