package limits

import (
	"cmp"
	"slices"
	"unique"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/internal/cluster"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// PoolID identifies a storage pool by its StorageClass and topology. It does not use the name of the
// CSIStorageCapacity object, so that holds on the pool survive if that object is recreated.
type PoolID struct {
	Class, Topology string
	// volume is set, in place of Topology, for an available PV. Such a PV is treated as a pool with room for one
	// claim.
	volume string
}

// pool is a CSIStorageCapacity, parsed.
type pool struct {
	id PoolID
	// key stands for id in a map, and is faster to look up.
	key    unique.Handle[PoolID]
	object *storagev1.CSIStorageCapacity
	// free is resources.Unlimited if the driver states only the largest volume.
	free, largest int64
}

func newPool(object *storagev1.CSIStorageCapacity) *pool {
	p := &pool{id: PoolID{Class: object.StorageClassName}, object: object, free: resources.Unlimited, largest: resources.Unlimited}
	if nodes, err := metav1.LabelSelectorAsSelector(object.NodeTopology); err == nil {
		p.id.Topology = nodes.String()
	}
	p.key = unique.Make(p.id)
	if object.Capacity != nil {
		p.free = resources.Value(v1.ResourceStorage, *object.Capacity)
	}
	if object.MaximumVolumeSize != nil {
		p.largest = resources.Value(v1.ResourceStorage, *object.MaximumVolumeSize)
	} else if object.Capacity == nil {
		p.free = 0
	}
	return p
}

// PoolClaims are the unbound claims of one pod that need room in a storage pool.
type PoolClaims struct {
	ledger *Ledger
	// claims are in the order in which the volume binder handles them: smallest first, and equal ones as the pod lists
	// them.
	claims []poolClaim
}

type poolClaim struct {
	key, class string
	bytes      int64
	pools      cluster.CapacityFinder
	candidates []*v1.PersistentVolume
}

// Take is the room that one claim takes from one pool.
type Take struct {
	Pool  PoolID
	Bytes int64
	claim string
	// published is the free capacity that the pool reported when it was chosen.
	published int64
}

// PoolClaimsOf returns those of the claims that need room in a pool and have no hold yet. It returns nil if there are
// none.
func (l *Ledger) PoolClaimsOf(list volumes.List) *PoolClaims {
	var claims []poolClaim
	for i := range list {
		v := &list[i]
		if !v.Provisions() || v.SelectedNode() != "" || !volumes.TracksCapacity(l.view, v.Class) {
			continue
		}
		if key := cluster.Key(v.Claim.Namespace, v.Claim.Name); !l.isHeld(key) {
			claims = append(claims, poolClaim{key, v.Class.Name, volumes.RequestOf(v.Claim), l.view.CapacitiesOf(v.Class.Name), inBindersOrder(v.AllCandidates(l.view))})
		}
	}
	if len(claims) == 0 {
		return nil
	}
	slices.SortStableFunc(claims, func(a, b poolClaim) int { return cmp.Compare(a.bytes, b.bytes) })
	return &PoolClaims{ledger: l, claims: claims}
}

// On chooses a pool for each claim if the pod were to run on a node with these labels, or returns the limit that is
// exceeded. The largest claim goes first, and gets the pool with the most room. planned is what a simulation has
// already taken from each pool, on top of the ledger's holds. It may be nil.
//
// Set toCome for a node that is planned or still booting. Such a node may bring a pool of its own, so a claim passes
// if the node has no pool yet.
func (c *PoolClaims) On(node labels.Set, planned map[PoolID]int64, toCome bool) ([]Take, *LimitUsage) {
	fromExisting := c.existing(node, planned)
	takes := fromExisting
	for _, claim := range slices.Backward(c.claims) {
		if slices.ContainsFunc(fromExisting, func(t Take) bool { return t.claim == claim.key }) {
			continue
		}
		var best *pool
		bestUsage := LimitUsage{Kind: Pool, Class: claim.class, Needs: claim.bytes}
		for _, object := range claim.pools.On(node) {
			p, held := c.ledger.read(object)
			u := LimitUsage{Kind: Pool, Class: claim.class, Used: resources.Sum(held, planned[p.id]), Needs: claim.bytes, Most: p.free}
			for _, take := range takes {
				if take.Pool == p.id {
					u.Needs = resources.Sum(u.Needs, take.Bytes)
				}
			}
			if claim.bytes > p.largest {
				u.Used, u.Needs, u.Most = 0, claim.bytes, p.largest
			}
			if best == nil || u.Left()-u.Needs > bestUsage.Left()-bestUsage.Needs {
				best, bestUsage = p, u
			}
		}
		switch {
		case best == nil && (toCome || claim.bytes == 0):
		case bestUsage.exceeded():
			return nil, new(bestUsage)
		default:
			takes = append(takes, Take{Pool: best.id, Bytes: claim.bytes, claim: claim.key, published: best.free})
		}
	}
	return takes, nil
}

// existing matches claims to available PVs, as the volume binder would. The view still shows a PV as available for a
// moment after the binder has chosen it. So the PV gets a hold like a pool, or all the claims of a burst would count
// on the same one.
func (c *PoolClaims) existing(node labels.Set, planned map[PoolID]int64) (takes []Take) {
	for _, claim := range c.claims {
		for _, pv := range claim.candidates {
			id := PoolID{Class: claim.class, volume: pv.Name}
			if planned[id] == 0 && !slices.ContainsFunc(takes, func(t Take) bool { return t.Pool == id }) && volume.CheckNodeAffinity(pv, node) == nil && !c.ledger.isTaken(id) {
				takes = append(takes, Take{Pool: id, Bytes: max(claim.bytes, 1), claim: claim.key})
				break
			}
		}
	}
	return takes
}

// inBindersOrder sorts PVs as the volume binder prefers them: first one whose claimRef names the claim, and then the
// smallest.
func inBindersOrder(candidates []*v1.PersistentVolume) []*v1.PersistentVolume {
	rank := func(pv *v1.PersistentVolume) int64 {
		if pv.Spec.ClaimRef != nil {
			return 0
		}
		return resources.Value(v1.ResourceStorage, *pv.Spec.Capacity.Storage())
	}
	return slices.SortedFunc(slices.Values(candidates), func(a, b *v1.PersistentVolume) int { return cmp.Compare(rank(a), rank(b)) })
}

// IsShared reports whether one of the claims' pools serves more than one node, as a zone's pool does. A new node adds
// no room to such a pool.
func (c *PoolClaims) IsShared() bool {
	return slices.ContainsFunc(c.claims, func(claim poolClaim) bool {
		return slices.ContainsFunc(claim.pools.Keys, func(key string) bool { return !volumes.IsHostKey(key) })
	})
}
