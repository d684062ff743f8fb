package binder

import (
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"zonewise.dev/zonewise/internal/cluster"
)

// unlisted is a PV informer whose indexes are empty, so that the stock binder does not list a whole class for each pod.
// It can still get a PV by name.
type unlisted struct {
	coreinformers.PersistentVolumeInformer
}

func (u unlisted) Informer() cache.SharedIndexInformer {
	return unlistedStore{u.PersistentVolumeInformer.Informer()}
}

type unlistedStore struct{ cache.SharedIndexInformer }

func (u unlistedStore) GetIndexer() cache.Indexer {
	return unlistedIndexer{u.SharedIndexInformer.GetIndexer()}
}

type unlistedIndexer struct{ cache.Indexer }

func (unlistedIndexer) ByIndex(string, string) ([]any, error) { return nil, nil }

// assumedVolumes finds the PVs that the stock binder has chosen for a claim, while the view still shows them as free.
// The stock binder's cache decides whether a PV is assumed. This adds only an index by claim.
type assumedVolumes struct {
	cache volumebinding.PVAssumeCache

	mu sync.RWMutex
	// byClaim has the PVs' names. It keeps some that are assumed no longer, until it has grown to sweepAt claims.
	byClaim map[string][]string
	sweepAt int
	// names has the same PVs, so that a claim can pass over all others without a look into the cache.
	names sets.Set[string]
}

func (a *assumedVolumes) add(pv *v1.PersistentVolume) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.byClaim) >= a.sweepAt {
		maps.DeleteFunc(a.byClaim, func(_ string, names []string) bool { return !slices.ContainsFunc(names, a.isAssumed) })
		a.sweepAt, a.names = 2*len(a.byClaim), sets.New[string]()
		for _, names := range a.byClaim {
			a.names.Insert(names...)
		}
	}
	a.names.Insert(pv.Name)
	if key := cluster.Key(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name); !slices.Contains(a.byClaim[key], pv.Name) {
		a.byClaim[key] = append(a.byClaim[key], pv.Name)
	}
}

func (a *assumedVolumes) isAssumed(name string) bool {
	stored, _ := a.cache.GetAPIObj(name) // Both return nil for a PV that is gone.
	current, _ := a.cache.Get(name)
	return current != stored
}

// isTaken reports whether a PV that the view showed as free in this cycle has been chosen for a claim.
func (a *assumedVolumes) isTaken(pv *v1.PersistentVolume) bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if !a.names.Has(pv.Name) {
		return false
	}
	current, err := a.cache.Get(pv.Name)
	return err != nil || current.Spec.ClaimRef != nil
}

// promisedTo returns the PVs of the claim's class whose claimRef names it, in the API or by assumption.
func (a *assumedVolumes) promisedTo(view *cluster.View, claim *v1.PersistentVolumeClaim) (promised []*v1.PersistentVolume) {
	a.mu.Lock()
	names := slices.Clone(a.byClaim[cluster.Key(claim.Namespace, claim.Name)])
	a.mu.Unlock()
	for _, pv := range view.VolumesPromisedTo(claim.Namespace, claim.Name) {
		names = append(names, pv.Name)
	}
	for _, name := range names {
		if pv, err := a.cache.Get(name); err == nil && volume.IsVolumeBoundToClaim(pv, claim) && volume.GetPersistentVolumeClass(pv) == volume.GetPersistentVolumeClaimClass(claim) {
			promised = append(promised, pv)
		}
	}
	return promised
}
