package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/client-go/tools/clientcmd"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/plugin/client"
	"tideline.internal/cluster-autoscaler/internal/plugin/live"
)

var errQuit = errors.New("the user has quit")

// connect returns the plugin's client once the autoscaler answers it, or nil if that is not Tideline.
func (c *cluster) connect(ctx context.Context) (*client.Client, error) {
	answers := true
	err := c.WaitFor(ctx, phaseTimeout, "the autoscaler to answer", func() error {
		_, err := c.autoscaler.Get(ctx, answer.SourceRoute)
		if answers = err == nil; answers || !c.autoscaler.Running() || strings.Contains(err.Error(), ": 404 ") {
			return nil
		}
		return err
	})
	if err != nil || !answers {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	return &client.Client{Config: config}, err
}

// showLive plays the scenario under the view of kubectl tideline watch, if there is a terminal and an autoscaler that answers.
// The plain lines follow once the view has closed.
func (c *cluster) showLive(ctx context.Context, scenario func(context.Context) error) error {
	if !live.IsTerminal(os.Stdout) {
		return scenario(ctx)
	}
	autoscaler, err := c.connect(ctx)
	if err != nil {
		return err
	} else if autoscaler == nil {
		return scenario(ctx)
	}
	defer autoscaler.Close()
	var story bytes.Buffer
	c.screen.out, c.screen.width = &story, 0

	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		err := live.Watch{
			Ask: autoscaler.Status, Interval: 300 * time.Millisecond, In: os.Stdin, Out: os.Stdout,
			Caption: func() string { return lo.FromPtr(c.screen.caption.Load()) },
		}.Run(ctx)
		cancel(lo.CoalesceOrEmpty(err, errQuit))
		close(watched)
	}()
	if err = scenario(ctx); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	<-watched
	c.screen.out = os.Stdout
	c.screen.write(story.String())
	return err
}
