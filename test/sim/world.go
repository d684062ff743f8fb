// Package sim is the world around a control plane: a cloud that boots machines,
// their kubelets, and a CSI driver that provisions and attaches disks. It acts
// only through the API server, and knows the true limits of a node, so a pod
// that a scheduler puts past them hangs in ContainerCreating.
//
// It decides nothing about placement, and shares no code with zonewise's rules.
package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// The true costs and limits. Nothing but the simulation reads them. A node's true slots are its CSINode's count.
const (
	// AnnotationMaxBytes, on a node, caps the total size of its attached disks.
	AnnotationMaxBytes = "sim.zonewise.dev/max-bytes"
	// ParameterSlots, on a StorageClass, is how many slots each of its disks takes, if not one.
	ParameterSlots = "sim.zonewise.dev/slots"
)

const tick = 50 * time.Millisecond

// Faults are what is wrong with the world. The zero value is a healthy one.
type Faults struct {
	// NoCapacity are the zones in which the cloud launches nothing.
	NoCapacity []string
	// NeverReady makes the machines launched meanwhile register, and stay NotReady for good.
	NeverReady bool
	// HoldBoot keeps machines NotReady, once they have registered, for as long as it is set.
	HoldBoot bool
	// DriverDelay is how long after turning Ready the machines launched meanwhile register their CSI driver.
	DriverDelay time.Duration
	// StuckDetach keeps attachments that no pod needs any more.
	StuckDetach bool
	// FailProvisioning hands each claim back to the scheduler, as a provisioner does when a zone refuses a disk.
	FailProvisioning bool
}

// World is a running simulation. Its methods are safe for concurrent use.
//
// One goroutine compares the whole cluster with what should be, whenever something has changed.
// Each write is harmless if it is repeated or based on a stale cache, and is tried again
// if it fails, so the simulation rides out an API server's restart.
type World struct {
	Cloud *Cloud

	kube      kubernetes.Interface
	informers informers.SharedInformerFactory
	changed   atomic.Bool
	cancel    context.CancelFunc
	running   sync.WaitGroup

	// attached are the attachments that were granted, which the cache may not show yet. Only the loop uses it.
	attached sets.Set[types.UID]

	mu      sync.Mutex
	faults  Faults
	lastErr error
}

// Start simulates every node, claim and bound pod of the cluster, until Stop or the end of the context.
func Start(ctx context.Context, kube kubernetes.Interface, groups ...Group) (*World, error) {
	w := &World{kube: kube, informers: informers.NewSharedInformerFactory(kube, 0), attached: sets.New[types.UID]()}
	w.Cloud = newCloud(w, groups)
	ctx, w.cancel = context.WithCancel(ctx)

	core, storage := w.informers.Core().V1(), w.informers.Storage().V1()
	var synced []cache.DoneChecker
	for _, informer := range []cache.SharedIndexInformer{
		core.Pods().Informer(), core.Nodes().Informer(), core.PersistentVolumes().Informer(), core.PersistentVolumeClaims().Informer(),
		storage.StorageClasses().Informer(), storage.CSINodes().Informer(), storage.VolumeAttachments().Informer(),
	} {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { w.wake() },
			UpdateFunc: func(_, _ any) { w.wake() },
			DeleteFunc: func(any) { w.wake() },
		}); err != nil {
			w.Stop()
			return nil, err
		}
		synced = append(synced, informer.HasSyncedChecker())
	}
	w.informers.Start(ctx.Done())
	if !cache.WaitFor(ctx, "", synced...) {
		w.Stop()
		return nil, fmt.Errorf("starting the simulation: %w", context.Cause(ctx))
	}
	w.running.Go(func() { w.run(ctx) })
	return w, nil
}

// Stop returns once the simulation makes no more requests.
func (w *World) Stop() {
	w.cancel()
	w.running.Wait()
	w.informers.Shutdown()
}

// SetFaults replaces the faults.
func (w *World) SetFaults(faults Faults) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = faults
	w.wake()
}

// Faults returns what SetFaults last set.
func (w *World) Faults() Faults {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faults
}

// Err returns what failed in the latest round, for the report of a test that has waited in vain.
func (w *World) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastErr
}

func (w *World) wake() { w.changed.Store(true) }

func (w *World) run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !w.changed.Swap(false) {
			continue
		}
		r := w.newRound()
		w.Cloud.boot(ctx, r)
		r.provision(ctx)
		r.attach(ctx)
		r.runPods(ctx)
		if len(r.errs) > 0 {
			w.wake()
		}
		w.mu.Lock()
		w.lastErr = errors.Join(r.errs...)
		w.mu.Unlock()
	}
}

// A round is one look at the cluster. Its objects are the caches' own: copy one before changing it.
type round struct {
	*World
	faults Faults
	errs   []error

	// Each is keyed by "namespace/name", or by the name alone.
	pods        map[string]*v1.Pod
	nodes       map[string]*v1.Node
	claims      map[string]*v1.PersistentVolumeClaim
	volumes     map[string]*v1.PersistentVolume
	classes     map[string]*storagev1.StorageClass
	csiNodes    map[string]*storagev1.CSINode
	attachments map[string]*storagev1.VolumeAttachment
}

func (w *World) newRound() *round {
	core, storage := w.informers.Core().V1(), w.informers.Storage().V1()
	return &round{
		World:       w,
		faults:      w.Faults(),
		pods:        byKey[*v1.Pod](core.Pods().Informer()),
		nodes:       byKey[*v1.Node](core.Nodes().Informer()),
		claims:      byKey[*v1.PersistentVolumeClaim](core.PersistentVolumeClaims().Informer()),
		volumes:     byKey[*v1.PersistentVolume](core.PersistentVolumes().Informer()),
		classes:     byKey[*storagev1.StorageClass](storage.StorageClasses().Informer()),
		csiNodes:    byKey[*storagev1.CSINode](storage.CSINodes().Informer()),
		attachments: byKey[*storagev1.VolumeAttachment](storage.VolumeAttachments().Informer()),
	}
}

func byKey[T metav1.Object](informer cache.SharedIndexInformer) map[string]T {
	objects := map[string]T{}
	for _, item := range informer.GetStore().List() {
		object := item.(T)
		objects[cache.MetaObjectToName(object).String()] = object
	}
	return objects
}

// check notes a failure, so that another round follows. An object that
// already exists or has already gone is no failure: the cache is behind.
func (r *round) check(err error) {
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		r.errs = append(r.errs, err)
	}
}

// wrote is check for a call that also returns the object.
func (r *round) wrote(_ metav1.Object, err error) { r.check(err) }

// gone tells from the outcome of a Get whether an object that the cache lacks is really absent.
func (r *round) gone(_ metav1.Object, err error) bool {
	r.check(err)
	return apierrors.IsNotFound(err)
}

// warn reports an event, once for each object and reason.
func (r *round) warn(ctx context.Context, kind string, object metav1.Object, reason, message string) {
	now := metav1.Now()
	r.wrote(r.kube.CoreV1().Events(object.GetNamespace()).Create(ctx, &v1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: string(object.GetUID()) + "." + strings.ToLower(reason)},
		InvolvedObject: v1.ObjectReference{
			APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: v1.EventTypeWarning, Reason: reason, Message: message,
		Source: v1.EventSource{Component: "simulation"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}, metav1.CreateOptions{}))
}

// atOnce deletes just that incarnation of an object, with no grace period.
func atOnce(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(object.GetUID()))}
}
