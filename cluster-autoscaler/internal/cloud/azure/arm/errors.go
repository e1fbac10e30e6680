package arm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	messageLimit      = 1000
	defaultRetryAfter = 10 * time.Second
	// LongestRetryAfter caps every wait before a retry.
	LongestRetryAfter = time.Hour
)

// Errorf returns an error of the class.
func Errorf(class cloud.Class, format string, args ...any) *cloud.Error {
	return &cloud.Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// armError is an error body. Compute nests it under "error", and AKS does not.
type armError struct {
	Code, Message string
	Details       []armError
	Error         *armError
}

// classify turns what the SDK returned into a cloud error.
func classify(err error, now time.Time) *cloud.Error {
	if classified, ok := errors.AsType[*cloud.Error](err); ok {
		return classified
	}
	if login, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok {
		return classifyLogin(login)
	}
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok || answer.RawResponse == nil {
		// The URL of a poll carries a signature, which does not belong in a log.
		if transport, ok := errors.AsType[*url.Error](err); ok {
			err = transport.Err
		}
		return Errorf(cloud.Unreachable, "no answer from Azure: %s", OneLine(err.Error()))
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
	for _, detail := range body.Details {
		// A failed operation often wraps its cause in a general error.
		if class := ClassOf(0, detail.Code, detail.Message); e.Class == cloud.Other && class != cloud.Other {
			e.Class, e.Code, e.Message = class, detail.Code, OneLine(detail.Message)
		}
	}
	e.RetryAfter = retryAfter(answer.RawResponse, now)
	if answer.StatusCode == http.StatusTooManyRequests {
		e.RetryAfter = cmp.Or(e.RetryAfter, defaultRetryAfter)
	}
	return e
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
		code == "subnetisfull", code == "insufficientsubnetsize":
		return cloud.NoCapacity
	case code == "operationpreempted", strings.Contains(message, "preempted by a more recent operation"):
		return cloud.Preempted
	case status == http.StatusPreconditionFailed, code == "conflict", code == "etagmismatch",
		status == http.StatusConflict && (strings.Contains(message, "in progress") || strings.Contains(message, "in-progress")):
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

var quotaFigures = regexp.MustCompile(`(?i)Current Limit: (\d+).*Current Usage: (\d+).*Additional Required: (\d+)`)

// QuotaRoom reads from a quota error how many cores are left and how many the request took.
func QuotaRoom(e *cloud.Error) (left, asked int, known bool) {
	match := quotaFigures.FindStringSubmatch(e.Message)
	if e.Class != cloud.Quota || match == nil {
		return 0, 0, false
	}
	limit, _ := strconv.Atoi(match[1])
	used, _ := strconv.Atoi(match[2])
	asked, _ = strconv.Atoi(match[3])
	return max(limit-used, 0), asked, asked > 0 && limit-used < asked
}
