// Package client finds the running autoscaler, and asks it through the API server.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
)

const (
	defaultTimeout = 2 * time.Minute
	maxMessage     = 4 << 10
)

// Client asks one autoscaler. It is not safe for concurrent use.
type Client struct {
	Config *rest.Config
	// Target, if set, is the autoscaler's namespace, or NAMESPACE/POD.
	Target string
	// DryRun asks only a dry run. Otherwise one is asked only if no Tideline leads.
	DryRun bool

	// Pod and Source are those of the autoscaler that has answered last.
	Pod    string
	Source answer.Source
	tunnel *tunnel
	// hadLeader keeps a watch from moving to a dry run while the leader changes.
	hadLeader bool
}

// Close ends the port-forward. The next question finds the autoscaler anew.
func (c *Client) Close() {
	if c.tunnel != nil {
		_ = c.tunnel.Close()
		c.tunnel = nil
	}
}

// Ask decodes the values of the answer in turn. A body, if not nil, is sent with the question.
func (c *Client) Ask(ctx context.Context, route string, body []byte, values ...any) error {
	timeout := cmp.Or(c.Config.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("there was no answer within %s; --request-timeout changes that", timeout))
	defer cancel()
	if c.tunnel == nil {
		if err := c.connect(ctx); err != nil {
			return err
		}
	}
	err := ask(ctx, c.tunnel, route, body, values...)
	if err != nil {
		c.Close()
	}
	return err
}

// Status asks for the summary that watch shows.
func (c *Client) Status(ctx context.Context) (*answer.Status, error) {
	if c.tunnel != nil {
		// A leader whose node has died closes no connection, and the view must not look current for long.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, probeTimeout, errSlow)
		defer cancel()
	}
	var status answer.Status
	return &status, c.Ask(ctx, answer.StatusRoute+"?nodes=true", nil, &status)
}

var (
	errNotTideline = errors.New("it is not Tideline, is an older release, or has --answer-questions=false")
	errSlow        = errors.New("it did not answer in time")
)

func ask(ctx context.Context, t *tunnel, route string, body []byte, values ...any) error {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	return t.exchange(request, func(response *http.Response) error {
		if response.Header.Get(answer.Header) == "" {
			return errNotTideline
		} else if response.StatusCode != http.StatusOK {
			message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage))
			return errors.New(strings.TrimSpace(string(message)))
		}
		decoder := json.NewDecoder(response.Body)
		for _, value := range values {
			if err := decoder.Decode(value); err != nil {
				return fmt.Errorf("read the autoscaler's answer: %w", err)
			}
		}
		return nil
	})
}
