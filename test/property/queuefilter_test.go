package property

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/upstream/queuefilter"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

// madeUp is a plugin with drawn events. Its hint wakes the pod that the event's object names, and it holds the pods in closed.
type madeUp struct {
	name   string
	events []fwk.ClusterEventWithHint
	closed sets.Set[string]
}

func (p *madeUp) Name() string { return p.name }

func (p *madeUp) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return p.events, nil
}

func (p *madeUp) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	if p.closed.Has(pod.Name) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	}
	return nil
}

// wakesFor gives a pod a second name.
const wakesFor = "wakes-for"

func namesThePod(_ klog.Logger, pod *v1.Pod, _, after any) (fwk.QueueingHint, error) {
	switch after.(*v1.Pod).Name {
	case pod.Name, pod.Annotations[wakesFor]:
		return fwk.Queue, nil
	case "error":
		return fwk.QueueSkip, errors.New("no answer")
	default:
		return fwk.QueueSkip, nil
	}
}

// selectiveMadeUp tells the queue filter whom namesThePod would wake.
type selectiveMadeUp struct{ *madeUp }

func (selectiveMadeUp) Subjects(pod *v1.Pod) []types.NamespacedName {
	return []types.NamespacedName{{Name: pod.Name}, {Name: pod.Annotations[wakesFor]}}
}

func (p selectiveMadeUp) Subject(_, after any) (types.NamespacedName, bool) {
	name := after.(*v1.Pod).Name
	wakesAll := slices.ContainsFunc(p.events, func(e fwk.ClusterEventWithHint) bool { return e.QueueingHintFn == nil })
	return types.NamespacedName{Name: name}, name != "error" && !wakesAll
}

// madeUpProfile has its first plugin as a gate. Its third is selective.
type madeUpProfile []*madeUp

func (p madeUpProfile) PreEnqueuePlugins() []fwk.PreEnqueuePlugin {
	return []fwk.PreEnqueuePlugin{p[0]}
}

func (p madeUpProfile) EnqueueExtensions() (all []fwk.EnqueueExtensions) {
	for i, plugin := range p {
		if i == 2 {
			all = append(all, selectiveMadeUp{plugin})
		} else {
			all = append(all, plugin)
		}
	}
	return all
}

// inNameOrder makes two queues give out their pods in one order.
func inNameOrder(a, b fwk.QueuedEntityInfo) bool {
	return a.(*framework.QueuedPodInfo).Pod.Name < b.(*framework.QueuedPodInfo).Pod.Name
}

func (p madeUpProfile) stockQueue(recorder *metrics.MetricAsyncRecorder) queue.SchedulingQueue {
	hints := queue.QueueingHintMap{}
	for _, plugin := range p {
		for _, e := range plugin.events {
			hint := &queue.QueueingHintFunction{PluginName: plugin.name, QueueingHintFn: e.QueueingHintFn}
			if e.QueueingHintFn == nil {
				hint.QueueingHintFn = func(klog.Logger, *v1.Pod, any, any) (fwk.QueueingHint, error) { return fwk.Queue, nil }
			}
			hints[e.Event] = append(hints[e.Event], hint)
		}
	}
	return queue.NewSchedulingQueue(inNameOrder, informers.NewSharedInformerFactory(&kubernetes.Clientset{}, 0),
		queue.WithMetricsRecorder(recorder), queue.WithPodInitialBackoffDuration(0), queue.WithPodMaxBackoffDuration(0),
		queue.WithQueueingHintMapPerProfile(queue.QueueingHintMapPerProfile{v1alpha1.SchedulerName: hints}),
		queue.WithPreEnqueuePluginMap(map[string]map[string]fwk.PreEnqueuePlugin{v1alpha1.SchedulerName: {p[0].name: p[0]}}))
}

func TestTheQueueFilterWakesThePodsThatTheStockQueueWakes(t *testing.T) {
	metrics.Register()
	ctx, logger := t.Context(), klog.Logger{}
	recorder := metrics.NewMetricsAsyncRecorder(1000, time.Second, ctx.Done())
	names, plugins := []string{"p0", "p1", "p2", "p3"}, []string{"gate", "one", "two"}
	resource := rapid.SampledFrom([]fwk.EventResource{fwk.AssignedPod, fwk.PersistentVolumeClaim, fwk.Node})
	seeded.Check(t, func(t *rapid.T) (reached bool) {
		var profile madeUpProfile
		for _, name := range plugins {
			profile = append(profile, &madeUp{name: name, closed: sets.New[string](), events: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) fwk.ClusterEventWithHint {
				return fwk.ClusterEventWithHint{
					Event:          fwk.ClusterEvent{Resource: resource.Draw(t, "resource"), ActionType: rapid.SampledFrom([]fwk.ActionType{fwk.Add, fwk.Add | fwk.Delete, fwk.Update}).Draw(t, "actions")},
					QueueingHintFn: rapid.SampledFrom([]fwk.QueueingHintFn{namesThePod, nil}).Draw(t, "hint"),
				}
			}), 0, 3).Draw(t, "events")})
		}
		filtered, err := queuefilter.New(ctx, profile.stockQueue(recorder), map[string]madeUpProfile{v1alpha1.SchedulerName: profile})
		if err != nil {
			t.Fatal(err)
		}
		both, present := []queue.SchedulingQueue{profile.stockQueue(recorder), filtered}, sets.New[string]()
		podOf := func(t *rapid.T, more ...string) *v1.Pod {
			return fx.Pod(rapid.SampledFrom(slices.Concat(names, more)).Draw(t, "pod")).Stored()
		}
		event := func(t *rapid.T) {
			e := fwk.ClusterEvent{Resource: resource.Draw(t, "resource"), ActionType: rapid.SampledFrom([]fwk.ActionType{fwk.Add, fwk.Delete, fwk.UpdateNodeLabel}).Draw(t, "action")}
			about := podOf(t, "other", "error")
			reached = reached || len(sleeping(both[0])) > 0
			for _, q := range both {
				q.MoveAllToActiveOrBackoffQueue(logger, e, nil, about, nil)
			}
		}
		attempt := func(t *rapid.T) {
			if len(both[0].PodsInActiveQ()) == 0 {
				t.Skip()
			}
			var flights []*framework.QueuedPodInfo
			for _, q := range both {
				entity, err := q.Pop(logger)
				if err != nil {
					t.Fatal(err)
				}
				flights = append(flights, entity.(*framework.QueuedPodInfo))
			}
			for range rapid.IntRange(0, 3).Draw(t, "events in flight") {
				event(t)
			}
			refusers := rapid.SliceOfNDistinct(rapid.SampledFrom(plugins), 1, 2, rapid.ID).Draw(t, "refusers")
			for i, q := range both {
				flights[i].UnschedulablePlugins = sets.New(refusers...)
				if err := q.AddUnschedulablePodIfNotPresent(logger, flights[i], q.SchedulingCycle()); err != nil {
					t.Fatal(err)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"an event": event, "another event": event,
			"a pod comes or goes": func(t *rapid.T) {
				pod := podOf(t)
				for _, q := range both {
					if present.Has(pod.Name) {
						q.Delete(logger, pod)
					} else {
						q.Add(ctx, pod)
					}
				}
				present = present.SymmetricDifference(sets.New(pod.Name))
			},
			"the gate turns": func(t *rapid.T) { profile[0].closed = profile[0].closed.SymmetricDifference(sets.New(podOf(t).Name)) },
			"a pod changes": func(t *rapid.T) {
				pod := podOf(t)
				if !present.Has(pod.Name) {
					t.Skip()
				}
				changed := pod.DeepCopy()
				changed.Annotations = map[string]string{wakesFor: podOf(t, "other").Name}
				for _, q := range both {
					q.Update(ctx, pod, changed)
				}
			},
			"an attempt fails": attempt, "another attempt fails": attempt,
			"": func(t *rapid.T) {
				if diff := cmp.Diff(sleeping(both[0]), sleeping(both[1])); diff != "" {
					t.Fatalf("the pods that are not woken (-stock +filtered):\n%s", diff)
				}
			},
		})
		return reached
	})
}

func TestTheQueueFilterForgetsAPodThatWasMadeAnew(t *testing.T) {
	metrics.Register()
	ctx, logger := t.Context(), klog.Logger{}
	old := fx.Pod("kv-1").Stored()
	anew := old.DeepCopy()
	anew.UID = "another"
	nodeAdded := fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add}

	for name, play := range map[string]func(q *queuefilter.Queue, refuse func()){
		"in a gap of the watch":    func(q *queuefilter.Queue, refuse func()) { refuse(); q.Update(ctx, old, anew) },
		"after a late refusal":     func(q *queuefilter.Queue, refuse func()) { q.Delete(logger, old); refuse(); q.Add(ctx, anew) },
		"before the attempt's end": func(q *queuefilter.Queue, refuse func()) { q.Delete(logger, old); q.Add(ctx, anew); refuse() },
	} {
		t.Run(name, func(t *testing.T) {
			hint := func(_ klog.Logger, pod *v1.Pod, _, _ any) (fwk.QueueingHint, error) {
				t.Errorf("a hint was asked about the pod with UID %s, which has gone", pod.UID)
				return fwk.QueueSkip, nil
			}
			profile := madeUpProfile{{name: "gate"}, {name: "one", events: []fwk.ClusterEventWithHint{{Event: nodeAdded, QueueingHintFn: hint}}}}
			stock := profile.stockQueue(metrics.NewMetricsAsyncRecorder(1000, time.Second, ctx.Done()))
			q, err := queuefilter.New(ctx, stock, map[string]madeUpProfile{v1alpha1.SchedulerName: profile})
			if err != nil {
				t.Fatal(err)
			}
			q.Add(ctx, old)
			entity, err := q.Pop(logger)
			if err != nil {
				t.Fatal(err)
			}
			play(q, func() {
				info := entity.(*framework.QueuedPodInfo)
				info.UnschedulablePlugins = sets.New("one")
				_ = q.AddUnschedulablePodIfNotPresent(logger, info, q.SchedulingCycle()) // It fails if the name is taken.
			})
			q.Delete(logger, anew)
			q.MoveAllToActiveOrBackoffQueue(logger, nodeAdded, nil, fx.BareNode("n", "a").Stored(), nil)
		})
	}
}

func sleeping(q queue.SchedulingQueue) []string {
	var names []string
	for _, pod := range q.UnschedulablePods() {
		names = append(names, pod.Name)
	}
	slices.Sort(names)
	return names
}
