package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fx "zonewise.dev/zonewise/test/fixture"
)

// Main runs a package's tests on one cluster, and returns the status for os.Exit.
func Main(m *testing.M, cluster **Cluster, opts Options) int {
	var err error
	status := 1
	if *cluster, err = Start(context.Background(), opts); err == nil {
		status = m.Run()
		err = (*cluster).Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		return 1
	}
	return status
}

// StartFor starts a cluster for one test alone, and stops it when that ends.
func StartFor(t testing.TB, opts Options) *Cluster {
	t.Helper()
	cluster, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

// Case is one test's use of a cluster. Its methods fail the test in place of returning errors,
// and take a pod as Key reads it. Cases on one cluster cannot run in parallel.
type Case struct {
	testing.TB
	Cluster *Cluster

	schedulers []*Process
}

// Case starts a test. When that ends, its schedulers are killed and the cluster is reset.
func (c *Cluster) Case(t testing.TB) *Case {
	tc := &Case{TB: t, Cluster: c}
	t.Cleanup(func() {
		for _, p := range tc.schedulers {
			p.Kill()
			if t.Failed() {
				t.Logf("the end of %s:\n%s", filepath.Base(p.Log), p.Tail(25))
			}
		}
		ctx := context.Background()
		if t.Failed() {
			state, err := c.Kubectl(ctx, "get", "nodes,pods,events", "--all-namespaces", "--output=wide")
			t.Logf("the cluster (%v):\n%.8000s", err, state)
		}
		if err := c.Reset(ctx); err != nil {
			t.Errorf("resetting the cluster: %v", err)
		}
	})
	return tc
}

// Must fails the test if there is an error.
func (c *Case) Must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// Run starts a scheduler that ends with the test.
func (c *Case) Run(s Scheduler) *Process {
	c.Helper()
	p, err := c.Cluster.StartScheduler(c.Context(), s)
	c.Must(err)
	c.schedulers = append(c.schedulers, p)
	return p
}

// Create creates the fixtures' objects in order.
func (c *Case) Create(fixtures ...fx.Fixture) {
	c.Helper()
	c.Must(c.Cluster.Create(c.Context(), fixtures...))
}

// Delete deletes the fixtures' objects at once. Only their names matter.
func (c *Case) Delete(fixtures ...fx.Fixture) {
	c.Helper()
	for _, object := range fx.Objects(fixtures).Objects() {
		c.Must(c.Cluster.Client.Delete(c.Context(), object, client.GracePeriodSeconds(0)))
	}
}

// Kubectl returns what kubectl printed.
func (c *Case) Kubectl(args ...string) string {
	c.Helper()
	out, err := c.Cluster.Kubectl(c.Context(), args...)
	c.Must(err)
	return out
}

// A Pointer is a pointer to an API object of the type T.
type Pointer[T any] interface {
	*T
	client.Object
}

// Get reads an object, as in Get[v1.Node](c, "a1").
func Get[T any, P Pointer[T]](c *Case, ref string) P {
	c.Helper()
	object := P(new(T))
	c.Must(c.Cluster.Client.Get(c.Context(), Key(ref), object))
	return object
}

// Edit changes an object, but not its status, and tries again after a conflict.
func Edit[T any, P Pointer[T]](c *Case, ref string, edit func(P)) {
	c.Helper()
	c.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		object := Get[T, P](c, ref)
		edit(object)
		return c.Cluster.Client.Update(c.Context(), object)
	}))
}

// Eventually waits until the condition holds. It gives up at once if every scheduler of the case has crashed.
func (c *Case) Eventually(condition Condition) {
	c.Helper()
	c.Must(Eventually(c.Context(), func() error {
		err := condition()
		if err != nil && c.crashed() {
			return Final(errors.Join(errors.New("the scheduler has exited"), err))
		}
		return err
	}))
}

func (c *Case) crashed() bool {
	for _, p := range c.schedulers {
		if status, exited := p.Exited(); !exited || status <= 0 {
			return false
		}
	}
	return len(c.schedulers) > 0
}

// Stays waits until the condition holds, and requires that it goes on holding for Settle.
func (c *Case) Stays(condition Condition) {
	c.Helper()
	c.Eventually(condition)
	c.Must(Consistently(c.Context(), Settle, condition))
}
