package retailprices

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

const (
	host         = "prices.azure.com"
	maxPages     = 100
	maxPageBytes = 16 << 20
	pageTimeout  = 30 * time.Second
	// The API's rate limit is undocumented. A minute is the wait that it has been seen to ask for.
	retryAfterHeader = "x-ms-ratelimit-retailprices-retry-after"
	usualRetryAfter  = time.Minute
)

// Client calls the API, which takes no token.
type Client struct {
	// Transport is optional.
	Transport policy.Transporter
	// Sleep waits out the rate limit, and reports whether it slept to the end.
	Sleep func(context.Context, time.Duration) bool
}

type page struct {
	Items        []Item
	NextPageLink string
}

// Fetch returns all of a region's rows, or none: a part would pass for the whole. Only ctx bounds the waits for the rate limit.
func (c Client) Fetch(ctx context.Context, region, currency string) (items []Item, _ error) {
	query := url.Values{
		"api-version":  {"2023-01-01-preview"},
		"$filter":      {"serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '" + region + "'"},
		"currencyCode": {"'" + currency + "'"},
	}
	link := "https://" + host + "/api/retail/prices?" + query.Encode()
	for pages := 0; link != ""; {
		if pages == maxPages {
			return nil, fmt.Errorf("the list has more than %d pages", maxPages)
		}
		got, retryAfter, err := c.get(ctx, link)
		switch {
		case retryAfter > 0 && c.Sleep(ctx, retryAfter):
		case err != nil:
			return nil, fmt.Errorf("page %d: %w", pages+1, err)
		default:
			items, link, pages = append(items, got.Items...), got.NextPageLink, pages+1
		}
	}
	return items, nil
}

// get returns a wait with its error if the request was throttled.
func (c Client) get(ctx context.Context, link string) (got page, retryAfter time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.ReplaceAll(link, " ", "%20"), nil)
	if err != nil {
		return got, 0, err
	}
	if to := request.URL; to.Scheme != "https" || !strings.EqualFold(to.Hostname(), host) || cmp.Or(to.Port(), "443") != "443" {
		return got, 0, fmt.Errorf("its link leads to %s://%s", to.Scheme, to.Host)
	}
	noRedirects := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answer, err := cmp.Or[policy.Transporter](c.Transport, noRedirects).Do(request)
	if err != nil {
		return got, 0, err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.ParseUint(cmp.Or(answer.Header.Get(retryAfterHeader), answer.Header.Get("Retry-After")), 10, 16)
		retryAfter = cmp.Or(time.Duration(seconds)*time.Second, usualRetryAfter)
	}
	if answer.StatusCode != http.StatusOK {
		return got, retryAfter, fmt.Errorf("HTTP status %d", answer.StatusCode)
	}
	if err = json.NewDecoder(io.LimitReader(answer.Body, maxPageBytes)).Decode(&got); err == nil && got.Items == nil {
		err = errors.New("the answer has no Items")
	}
	return got, 0, err
}
