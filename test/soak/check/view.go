package check

import (
	"slices"
	"sort"
	"time"

	"zonewise.dev/zonewise/test/soak/history"
)

type stream struct {
	replica  history.Replica
	resource history.Resource
}

// A view is all that a replica may have known when it took a decision. Each resource has its
// own watch, so each has its own span. A decision is wrong only if it is wrong for every cache within them.
type view struct {
	*Checker
	// replica is "" for the view of the store as it is now, which leaves no doubt.
	replica history.Replica
	// from and to bound the deliveries: it had taken in those before from, and had not been sent those after to.
	from, to time.Time
	spans    map[history.Resource]span
}

func (c *Checker) now() *view { return &view{Checker: c} }

// viewOf returns the view behind a decision whose first request came at began, and which took effect by a request at done.
func (c *Checker) viewOf(replica history.Replica, began, done time.Time) *view {
	from := began.Add(-c.config.Lag)
	// A paused replica takes nothing in, and sends nothing.
	for _, spell := range slices.Backward(c.h.Spells) {
		if spell.Replica == replica && spell.From.Before(began) && spell.To.After(from) {
			from = from.Add(-spell.To.Sub(spell.From))
		}
	}
	return &view{Checker: c, replica: replica, from: from, to: done, spans: map[history.Resource]span{}}
}

func (v *view) of(resource history.Resource) span {
	if v.replica == "" {
		return span{latest, latest}
	}
	if s, ok := v.spans[resource]; ok {
		return s
	}
	var s span
	if all := v.deliveries[stream{v.replica, resource}]; len(all) > 0 {
		// A replica decides nothing before it has listed everything once.
		by := func(t time.Time) history.Revision {
			return all[max(0, sort.Search(len(all), func(i int) bool { return all[i].At.After(t) })-1)].Revision
		}
		s = span{by(v.from), by(v.to)}
	}
	if resource == history.NodeGroups {
		// It may also go by the answers to its own writes.
		for i := range v.h.Calls {
			if call := &v.h.Calls[i]; call.Replica == v.replica && call.Resource == resource && call.At.Before(v.to) {
				s.to = max(s.to, call.Revision)
			}
		}
	}
	s.to = max(s.from, s.to)
	v.spans[resource] = s
	return s
}

// interrupted reports whether the replica was paused or killed so soon after the view's end that a decision may never have shown.
func (v *view) interrupted() bool {
	return slices.ContainsFunc(v.h.Spells, func(s history.Spell) bool {
		return s.Replica == v.replica && s.From.Before(v.to.Add(v.config.Lag)) && (s.To.IsZero() || s.To.After(v.to))
	})
}
