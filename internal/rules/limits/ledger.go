package limits

import (
	"slices"
	"sync"
	"time"
	"unique"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/clock"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// HoldFor is the longest that a hold on a pool lasts.
const HoldFor = 10 * time.Minute

// uncertainHoldFor is how long an adopted hold lasts if the CSIStorageCapacity was written in the same second as the claim's
// PV was created, so that their order is not known. Usually that write already accounts for the PV. If it does not,
// the external-provisioner's next poll publishes the right figure within this time.
const uncertainHoldFor = time.Minute

// Ledger keeps a burst of pods from overfilling a storage pool. A CSIStorageCapacity shows a new volume only some time
// after the scheduler has chosen its node. For that time the Ledger keeps a hold, which takes the claim's size off the
// pool's published capacity.
//
// A hold exists only in memory until the claim gets its selected-node annotation. From then on it can be derived from
// claims, PVs and CSIStorageCapacity objects. So a new leader arrives at the same holds, and the claims of other
// schedulers count too.
//
// It is safe for concurrent use.
type Ledger struct {
	view    *cluster.View
	clock   clock.PassiveClock
	journal *cluster.Journal

	mu sync.RWMutex
	// holds and ended are keyed by claim. ended remembers the claims whose hold is over, so that they are not adopted
	// again.
	holds   map[string]*hold
	ended   map[string]types.UID
	byPool  map[PoolID]map[string]*hold
	totals  map[unique.Handle[PoolID]]int64
	pools   map[*storagev1.CSIStorageCapacity]*pool
	expires time.Time
}

type hold struct {
	Take
	claimUID types.UID
	node     *v1.Node
	until    time.Time
	// pod is the pod that reserved the claim. It is "" once the claim has its selected-node annotation, or the pod is
	// unreserved.
	pod types.UID
	// expect is the capacity that the pool should publish once this claim and all earlier ones are provisioned. It is
	// negative if unknown.
	expect int64
}

// NewLedger returns a Ledger that reads the view at its first Sync.
func NewLedger(view *cluster.View, clock clock.PassiveClock) *Ledger {
	return &Ledger{
		view: view, clock: clock,
		journal: view.NewJournal(cluster.Claim, cluster.Volume, cluster.Capacity, cluster.CSIDriver, cluster.Class),
		holds:   map[string]*hold{}, ended: map[string]types.UID{},
		byPool: map[PoolID]map[string]*hold{}, totals: map[unique.Handle[PoolID]]int64{}, pools: map[*storagev1.CSIStorageCapacity]*pool{},
	}
}

// Reserve starts a hold for each Take that PoolClaims.On returned for the node.
func (l *Ledger) Reserve(pod types.UID, node *v1.Node, takes []Take) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, take := range takes {
		if claim := l.view.Claims.Get(take.claim); claim != nil {
			expect := take.published - l.totals[unique.Make(take.Pool)] - take.Bytes
			l.put(&hold{Take: take, claimUID: claim.UID, node: node, until: l.clock.Now().Add(HoldFor), pod: pod, expect: expect})
		}
	}
}

// Unreserve drops the pod's holds, except on claims that are already being provisioned, since those will still use the
// room. It is idempotent.
func (l *Ledger) Unreserve(pod types.UID, takes []Take) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, take := range takes {
		if h := l.holds[take.claim]; h != nil && h.pod == pod {
			h.pod = ""
			l.review(take.claim)
		}
	}
}

// Sync brings the holds up to date. It returns their number, and when the first one expires.
func (l *Ledger) Sync() (holds int, expires time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changes, complete := l.journal.Drain()
	for _, change := range changes {
		switch object := change.Object.(type) {
		case *v1.PersistentVolumeClaim:
			l.review(cluster.Key(object.Namespace, object.Name))
		case *v1.PersistentVolume:
			if ref := object.Spec.ClaimRef; ref != nil {
				l.review(cluster.Key(ref.Namespace, ref.Name))
			}
		case *storagev1.CSIStorageCapacity:
			delete(l.pools, object)
			for key := range l.byPool[newPool(object).id] {
				l.review(key)
			}
		default:
			complete = false
		}
	}
	if !complete {
		clear(l.pools)
		for key := range l.ended {
			l.review(key)
		}
		for _, claim := range l.view.Claims.List() {
			l.review(cluster.Key(claim.Namespace, claim.Name))
		}
	}
	if !complete || len(l.holds) > 0 && !l.clock.Now().Before(l.expires) {
		l.expires = time.Time{}
		for key := range l.holds {
			if l.review(key); l.holds[key] != nil {
				l.expireBy(l.holds[key].until)
			}
		}
	}
	return len(l.holds), l.expires
}

// review starts or ends the hold of one claim.
func (l *Ledger) review(key string) {
	claim, h := l.view.Claims.Get(key), l.holds[key]
	if h != nil && (claim == nil || claim.UID != h.claimUID) {
		l.drop(h)
		h = nil
	}
	if claim == nil {
		delete(l.ended, key)
		return
	}
	selected := claim.Annotations[volume.AnnSelectedNode]
	if selected == "" {
		delete(l.ended, key)
		// Drop the hold if it has expired, or if the claim will not use the pool: the provisioner removed the
		// selected-node annotation, the pod was unreserved, or the claim was bound to an existing PV.
		if h != nil && ((h.pod == "" || claim.Spec.VolumeName != "") && !l.looksFree(h, claim) || !l.clock.Now().Before(h.until)) {
			l.drop(h)
		}
		return
	}
	if h != nil && (h.Pool.volume != "" || h.node.Name != selected) {
		// The hold is on the wrong pool. Either the claim is being provisioned though it was expected to get an
		// existing PV, or another scheduler chose a different node first.
		l.drop(h)
		h = nil
	}
	if h == nil {
		if uid, ended := l.ended[key]; ended && uid == claim.UID {
			return
		}
		if h = l.adopt(key, claim, selected); h == nil {
			return
		}
	}
	h.pod = ""
	if h.until = l.endOf(h, claim); l.clock.Now().Before(h.until) {
		l.expireBy(h.until)
		return
	}
	l.drop(h)
	l.ended[key] = claim.UID
}

// looksFree reports whether the claim is bound to the PV that is held for it, while the view still shows that PV as
// available. The hold must stay until the PV informer catches up.
func (l *Ledger) looksFree(h *hold, claim *v1.PersistentVolumeClaim) bool {
	pv := l.view.Volumes.Get(claim.Spec.VolumeName)
	return pv != nil && pv.Name == h.Pool.volume && pv.Spec.ClaimRef == nil
}

// adopt starts a hold for a claim that got its selected-node annotation from another scheduler, or from an earlier
// leader.
func (l *Ledger) adopt(key string, claim *v1.PersistentVolumeClaim, selected string) *hold {
	class, node := l.view.Classes.Get(volume.GetPersistentVolumeClaimClass(claim)), l.view.Nodes.Get(selected)
	if node == nil || !volumes.TracksCapacity(l.view, class) {
		return nil
	}
	since := writtenAt(claim)
	if pv := l.view.Volumes.Get(claim.Spec.VolumeName); pv != nil {
		since = pv.CreationTimestamp.Time
	}
	var best *pool
	for _, p := range l.reachedFrom(class.Name, node.Labels) {
		if best == nil || p.free-l.totals[p.key] > best.free-l.totals[best.key] {
			best = p
		}
	}
	if best == nil {
		return nil
	}
	h := &hold{Take: Take{Pool: best.id, Bytes: volumes.RequestOf(claim), claim: key}, claimUID: claim.UID, node: node, until: since.Add(HoldFor), expect: -1}
	l.put(h)
	return h
}

// endOf returns when the hold ends. That is in the past if the CSIStorageCapacity was written after the claim's PV was
// created, because the published capacity then accounts for the PV.
func (l *Ledger) endOf(h *hold, claim *v1.PersistentVolumeClaim) time.Time {
	pv := l.view.Volumes.Get(claim.Spec.VolumeName)
	for _, offered := range l.view.VolumesPromisedTo(claim.Namespace, claim.Name) {
		if pv == nil && volume.IsVolumeBoundToClaim(offered, claim) {
			pv = offered
		}
	}
	if pv == nil {
		return h.until
	}
	reached := l.reachedFrom(h.Pool.Class, h.node.Labels)
	i := slices.IndexFunc(reached, func(p *pool) bool { return p.id == h.Pool })
	if i < 0 {
		return h.until
	}
	p, made := reached[i], pv.CreationTimestamp.Time
	// Timestamps have a resolution of one second. If they are equal, the pool counts as republished if it has the
	// higher resourceVersion, or if its capacity has already fallen by the claim's size.
	stored, err := resourceversion.CompareResourceVersion(p.object.ResourceVersion, pv.ResourceVersion)
	switch written := writtenAt(p.object); {
	case written.Before(made):
		return h.until
	case written.After(made), err == nil && stored > 0, p.free <= h.expect:
		return time.Time{}
	case h.expect < 0 && made.Add(uncertainHoldFor).Before(h.until):
		return made.Add(uncertainHoldFor)
	default:
		return h.until
	}
}

func writtenAt(object metav1.Object) time.Time {
	at := object.GetCreationTimestamp().Time
	for _, entry := range object.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(at) {
			at = entry.Time.Time
		}
	}
	return at
}

func (l *Ledger) reachedFrom(class string, node labels.Set) []*pool {
	var reached []*pool
	for _, object := range l.view.CapacitiesOf(class).On(node) {
		reached = append(reached, newPool(object))
	}
	return reached
}

func (l *Ledger) put(h *hold) {
	if old := l.holds[h.claim]; old != nil {
		l.drop(old)
	}
	if l.byPool[h.Pool] == nil {
		l.byPool[h.Pool] = map[string]*hold{}
	}
	l.holds[h.claim], l.byPool[h.Pool][h.claim] = h, h
	pool := unique.Make(h.Pool)
	l.totals[pool] = resources.Sum(l.totals[pool], h.Bytes)
	l.expireBy(h.until)
}

func (l *Ledger) drop(h *hold) {
	delete(l.holds, h.claim)
	delete(l.byPool[h.Pool], h.claim)
	pool := unique.Make(h.Pool)
	delete(l.totals, pool)
	for _, other := range l.byPool[h.Pool] {
		l.totals[pool] = resources.Sum(l.totals[pool], other.Bytes)
	}
	if len(l.byPool[h.Pool]) == 0 {
		delete(l.byPool, h.Pool)
	}
	if len(l.holds) == 0 {
		l.expires = time.Time{}
	}
}

func (l *Ledger) expireBy(until time.Time) {
	if l.expires.IsZero() || until.Before(l.expires) {
		l.expires = until
	}
}

func (l *Ledger) isHeld(claim string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.holds[claim] != nil
}

func (l *Ledger) isTaken(pool PoolID) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.byPool[pool]) > 0
}

// read returns the parsed pool, and what is held against it.
func (l *Ledger) read(object *storagev1.CSIStorageCapacity) (*pool, int64) {
	l.mu.RLock()
	if p := l.pools[object]; p != nil {
		defer l.mu.RUnlock()
		return p, l.totals[p.key]
	}
	l.mu.RUnlock()

	p := newPool(object)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pools[object] = p
	return p, l.totals[p.key]
}
