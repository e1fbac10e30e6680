// Command azure is the suite behind `make test-azure`. It scales one node group of a real cluster
// up and down. It is a program and not a test, so that `go test` cannot start it by accident.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
	fmt.Println("PASS")
}

func run() error {
	// Ctrl-C also ends a `tee` behind this program, which must not cut the clean-up short.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	s, err := newSuite()
	if err == nil {
		err = s.agree(ctx)
	}
	if err == nil {
		err = s.createNamespace(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w\nNothing was created", err)
	}

	stopTainting := s.keepTaintingNewNodes()
	err = s.runCases(ctx)
	if err != nil {
		fmt.Println("Stopped:", err)
	}
	// SIGTERM can come twice, because make passes it on.
	again, stopAgain := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stopAgain()
	err = errors.Join(err, s.removeNewNodes(again))
	stopTainting()
	return errors.Join(err, s.restoreCluster())
}

// agree returns nil once the user has confirmed a run that is safe.
func (s *suite) agree(ctx context.Context) (err error) {
	if s.before, err = s.inspect(ctx); err != nil {
		return err
	}
	size := s.before.group.Target
	fmt.Printf(`Cluster:     context %s, at %s
Node group:  %s in resource group %s, with %d VMs of size %s

This run will:
  - add at most %d VMs at a time, which Azure bills, and delete them again
  - create the namespace %s, with 3 pods of %s and a PodDisruptionBudget
  - annotate the node group's %d present nodes so that they are kept, and taint the new ones
  - run the autoscaler on this computer with --nodes=%d:%d:%[3]s

Type the name of the node group to go on: `,
		s.context, s.rest.Host, s.nodeGroup, s.azure.ResourceGroup, size, s.before.group.VMSize,
		newNodeCount, namespace, s.image, size, size, size+newNodeCount)

	answer := make(chan string, 1)
	go func() {
		// A read that fails gives no name, which is a refusal.
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case line := <-answer:
		fmt.Println()
		if !strings.EqualFold(line, s.nodeGroup) {
			return fmt.Errorf("not confirmed: the answer was not %q", s.nodeGroup)
		}
	}
	// The question may have stood for hours.
	if s.before, err = s.inspect(ctx); err == nil && s.before.group.Target != size {
		err = fmt.Errorf("the size of %s changed from %d to %d meanwhile", s.nodeGroup, size, s.before.group.Target)
	}
	return err
}
