package affinity

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cluster"
)

// Census counts, per topology domain, the pods that affinity terms match, at one moment of a cluster. A simulation can
// change the counts with Move. It is not safe for concurrent use.
type Census struct {
	view *cluster.View
	// moved has the simulated node of each pod that was passed to Move. It is nil for a pod that was removed.
	moved map[types.UID]*v1.Node
	// targets count the pods that match given terms. The key is idOf those terms. bySelector has the same tallies.
	targets    map[string]*tally
	bySelector cluster.SelectorIndex[*tally]
	// owners count the pods that have a given anti-affinity term. The keys are cluster.AntiAffinityKeyOf the term, and then
	// idOf it.
	owners map[string]map[string]*tally
	// version changes when owners gains a tally.
	version int

	// These cache what AwayFor looks up: the replicas by the terms that match them, and by the StatefulSets
	// and the labels that repel a pod.
	awayByTerms, awayByWorkloads map[string][]*v1.Pod
	awayByLabel                  map[cluster.PodLabel][]*v1.Pod
	places                       map[placeKey]string
}

// NewCensus returns a Census of the view. It counts the pods for a term only when that term is first needed.
func NewCensus(view *cluster.View) *Census {
	return &Census{
		view: view, moved: map[types.UID]*v1.Node{}, targets: map[string]*tally{}, owners: map[string]map[string]*tally{},
		awayByTerms: map[string][]*v1.Pod{}, awayByWorkloads: map[string][]*v1.Pod{},
		awayByLabel: map[cluster.PodLabel][]*v1.Pod{}, places: map[placeKey]string{},
	}
}

// tally counts pods by the value that their node has for a topology key.
type tally struct {
	key    string
	terms  []term
	where  map[types.UID]string
	counts map[string]int
	// askers are the names of the pods with this anti-affinity term that For has resolved.
	askers map[string]bool
}

type term struct {
	namespaces []string
	selector   labels.Selector
}

func (t *tally) matches(pod *v1.Pod) bool {
	return !slices.ContainsFunc(t.terms, func(term term) bool {
		return !slices.Contains(term.namespaces, pod.Namespace) || !term.selector.Matches(labels.Set(pod.Labels))
	})
}

func (t *tally) values() []string { return slices.Collect(maps.Keys(t.counts)) }

func (t *tally) move(pod *v1.Pod, node *v1.Node) {
	if value, ok := t.where[pod.UID]; ok {
		delete(t.where, pod.UID)
		if t.counts[value]--; t.counts[value] == 0 {
			delete(t.counts, value)
		}
	}
	if node == nil {
		return
	}
	if value, ok := node.Labels[t.key]; ok {
		t.where[pod.UID] = value
		t.counts[value]++
	}
}

// Move counts the pod on the node from now on, or takes it off its node if that is nil. The node need not exist.
func (c *Census) Move(pod *v1.Pod, node *v1.Node) {
	c.moved[pod.UID] = node
	for t := range c.bySelector.For(pod) {
		if t.matches(pod) {
			t.move(pod, node)
		}
	}
	for _, stated := range cluster.AntiAffinityOf(pod) {
		if entry := cluster.AntiAffinityKeyOf(pod, &stated); c.owners[entry] != nil {
			c.addOwner(entry, pod, stated)
		}
	}
}

func (c *Census) nodeOf(pod *v1.Pod) *v1.Node {
	if node, moved := c.moved[pod.UID]; moved {
		return node
	}
	return c.view.Nodes.Get(c.view.NodeNameOf(pod))
}

func idOf(key string, owner *v1.Pod, terms ...v1.PodAffinityTerm) string {
	id := key + " " + owner.Namespace
	for _, t := range terms {
		wire, _ := t.Marshal() // It fails only for a buffer that is too small.
		id += " " + string(wire)
	}
	return id
}

func (c *Census) newTally(key string, owner *v1.Pod, terms ...v1.PodAffinityTerm) *tally {
	t := &tally{key: key, where: map[types.UID]string{}, counts: map[string]int{}, askers: map[string]bool{}}
	for _, stated := range terms {
		parsed := term{namespaces: slices.Clone(stated.Namespaces), selector: parse(stated.LabelSelector)}
		if stated.NamespaceSelector != nil {
			selector := parse(stated.NamespaceSelector)
			for _, namespace := range c.view.Namespaces.List() {
				if selector.Matches(labels.Set(namespace.Labels)) {
					parsed.namespaces = append(parsed.namespaces, namespace.Name)
				}
			}
		} else if len(stated.Namespaces) == 0 {
			parsed.namespaces = []string{owner.Namespace}
		}
		t.terms = append(t.terms, parsed)
	}
	return t
}

// parse converts a label selector. An invalid one matches nothing.
func parse(stated *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(stated)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// matching returns the tally of the pods that match all the terms.
func (c *Census) matching(key string, owner *v1.Pod, terms ...v1.PodAffinityTerm) *tally {
	id := idOf(key, owner, terms...)
	if t := c.targets[id]; t != nil {
		return t
	}
	t := c.newTally(key, owner, terms...)
	for _, namespace := range t.terms[0].namespaces {
		c.bySelector.Add(namespace, t.terms[0].selector, t)
		for _, pod := range c.view.PodsMatching(namespace, t.terms[0].selector) {
			if t.matches(pod) {
				t.move(pod, c.nodeOf(pod))
			}
		}
	}
	c.targets[id] = t
	return t
}

// repelling returns the tallies of the pods whose anti-affinity matches this one.
func (c *Census) repelling(pod *v1.Pod) []*tally {
	var found []*tally
	for _, entry := range cluster.AntiAffinityKeysFor(pod) {
		if c.owners[entry] == nil {
			c.owners[entry] = map[string]*tally{}
			for _, owner := range c.view.PodsWithAntiAffinity(entry) {
				for _, stated := range cluster.AntiAffinityOf(owner) {
					if cluster.AntiAffinityKeyOf(owner, &stated) == entry {
						c.addOwner(entry, owner, stated)
					}
				}
			}
		}
		for _, t := range c.owners[entry] {
			if t.matches(pod) {
				found = append(found, t)
			}
		}
	}
	return found
}

func (c *Census) addOwner(entry string, owner *v1.Pod, stated v1.PodAffinityTerm) {
	id := idOf(stated.TopologyKey, owner, stated)
	if c.owners[entry][id] == nil {
		c.owners[entry][id] = c.newTally(stated.TopologyKey, owner, stated)
		c.version++
	}
	c.owners[entry][id].move(owner, c.nodeOf(owner))
}
