// Package autoscaler is a small model of Cluster Autoscaler 1.36 with its default
// flags. It decides when a simulated cloud's groups grow and shrink, with the
// in-tree scheduler plugins and on a clock of its own.
//
// It leaves out disruption budgets and minimum sizes. It also gives a new pod no grace, as the
// real one does not while an older pod waits. It shares no code with zonewise's rules.
package autoscaler

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"zonewise.dev/zonewise/test/sim"
	"zonewise.dev/zonewise/test/sim/aws"
)

// The real autoscaler's names.
const (
	AnnotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	AnnotationSafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	TaintToBeDeleted            = "ToBeDeletedByClusterAutoscaler"

	EventTriggeredScaleUp  = "TriggeredScaleUp"
	EventNotTriggerScaleUp = "NotTriggerScaleUp"

	component = "cluster-autoscaler"
)

// The real autoscaler's defaults.
const (
	// ScanInterval is the time between two of its loops.
	ScanInterval = 10 * time.Second

	priorityCutoff       = -10
	maxProvisionTime     = 15 * time.Minute
	backoffTime          = 5 * time.Minute
	unneededTime         = 10 * time.Minute
	unreadyTime          = 20 * time.Minute
	delayAfterAdd        = 10 * time.Minute
	refreshInterval      = time.Minute
	eventInterval        = 5 * time.Minute
	utilizationThreshold = 0.5
	maxRemovals          = 10
	maxDrains            = 1
)

// Model is one autoscaler. Only one goroutine may use it at a time.
type Model struct {
	// ScaleDown lets it remove nodes.
	ScaleDown bool
	// Priorities turns the priority expander on. Each is the start of some groups' names, and the first is preferred.
	Priorities []string
	// AutoScaling gives it the aws provider for the groups that this server has: it sets their size
	// as an absolute number, from a count that is up to a minute old. The server's hooks must keep the cloud in step.
	AutoScaling *aws.Server

	kube  kubernetes.Interface
	cloud *sim.Cloud
	rules *rules

	// The model's clock starts at zero, and these are readings of it.
	now, addedUntil, refreshAt time.Duration
	expectedUntil              map[string]time.Duration // by group, while a scale-up is under way
	backoffUntil               map[string]time.Duration // by group
	unreadySince               map[string]time.Duration // by node
	unneededSince              map[string]time.Duration // by node

	lastLive map[string]*v1.Node // by group; it is the template also after it has gone
	believed inventory
	told     map[subject]sentEvent
}

// New returns a model that watches volumes until the context ends. It acts only in Scan.
func New(ctx context.Context, kube kubernetes.Interface, cloud *sim.Cloud) (*Model, error) {
	rules, err := newRules(ctx, kube)
	if err != nil {
		return nil, err
	}
	return &Model{
		kube: kube, cloud: cloud, rules: rules,
		expectedUntil: map[string]time.Duration{}, backoffUntil: map[string]time.Duration{},
		lastLive: map[string]*v1.Node{}, told: map[subject]sentEvent{},
	}, nil
}

// Run scans once in each period of real time until the context ends, and moves the clock
// on by ScanInterval each time. A scan that fails is reported, and the next one starts afresh.
func (m *Model) Run(ctx context.Context, period time.Duration, failed func(error)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if _, err := m.Scan(ctx, ScanInterval); err != nil && ctx.Err() == nil {
			failed(err)
		}
	}
}

// Scan moves the clock on and runs one loop. It is idle if it neither added nor removed a node, nor tried to.
func (m *Model) Scan(ctx context.Context, elapsed time.Duration) (idle bool, err error) {
	m.now += elapsed
	s, err := m.look(ctx)
	if err != nil {
		return false, err
	}
	// Pods that fit somewhere are the scheduler's business, and take up room for the rest of the scan.
	unhelped := slices.DeleteFunc(s.waiting, func(pod *v1.Pod) bool {
		return m.rules.place(ctx, &s.layout, pod, s.nodes) == nil
	})
	if grew, err := m.scaleUp(ctx, s, unhelped); grew || err != nil || !m.ScaleDown {
		return !grew, err
	}
	shrank, err := m.scaleDown(ctx, s)
	return !shrank, err
}

// Unneeded returns the nodes that the last scan would remove, were they to stay as they are.
func (m *Model) Unneeded() []string { return slices.Sorted(maps.Keys(m.unneededSince)) }
