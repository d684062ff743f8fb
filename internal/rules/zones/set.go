// Package zones has what all the other rules use to talk about zones: sets of zones, the node labels that name a zone,
// and the zones that a node selector allows.
package zones

import (
	"slices"
	"strings"
)

// Set is an immutable set of zones. It either lists its members, or has every zone except those that it lists, so it
// can include zones that nobody has named yet. The zero value has every zone.
type Set struct {
	// names is sorted, and lists the members if finite is set, else the exceptions.
	names  []string
	finite bool
}

// Any returns the set that restricts nothing.
func Any() Set { return Set{} }

// Only returns the set of the named zones. With no name it is empty.
func Only(names ...string) Set { return Set{names: sorted(names), finite: true} }

// AllBut returns the set of all zones but the named ones.
func AllBut(names ...string) Set { return Set{names: sorted(names)} }

func sorted(names []string) []string {
	names = append([]string(nil), names...)
	slices.Sort(names)
	return slices.Compact(names)
}

// IsAny reports whether the set restricts nothing.
func (s Set) IsAny() bool { return !s.finite && len(s.names) == 0 }

// IsEmpty reports whether no zone is in the set.
func (s Set) IsEmpty() bool { return s.finite && len(s.names) == 0 }

// Has reports whether the zone is in the set.
func (s Set) Has(zone string) bool {
	_, listed := slices.BinarySearch(s.names, zone)
	return listed == s.finite
}

// Single returns the zone of a set that has exactly one.
func (s Set) Single() (string, bool) {
	if s.finite && len(s.names) == 1 {
		return s.names[0], true
	}
	return "", false
}

// Names returns the members, sorted. It returns false for a set from Any or AllBut, whose members cannot be listed.
func (s Set) Names() ([]string, bool) {
	if !s.finite {
		return nil, false
	}
	return s.names, true
}

// Among returns those of the zones that are in the set, in their order.
func (s Set) Among(zones []string) []string {
	return slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return !s.Has(zone) })
}

// Intersect returns the zones that are in both sets.
func (s Set) Intersect(other Set) Set {
	switch {
	case other.IsAny():
		return s
	case s.IsAny():
		return other
	case s.finite:
		return Set{names: other.Among(s.names), finite: true}
	case other.finite:
		return Set{names: s.Among(other.names), finite: true}
	default:
		return AllBut(slices.Concat(s.names, other.names)...)
	}
}

// Union returns the zones that are in either set.
func (s Set) Union(other Set) Set {
	if s.IsAny() || other.finite && !slices.ContainsFunc(other.names, func(zone string) bool { return !s.Has(zone) }) {
		return s
	}
	return s.complement().Intersect(other.complement()).complement()
}

func (s Set) complement() Set { return Set{names: s.names, finite: !s.finite} }

// String describes the set for use in a sentence.
func (s Set) String() string {
	switch list := strings.Join(s.names, ", "); {
	case s.IsAny():
		return "any zone"
	case s.IsEmpty():
		return "no zone"
	case !s.finite:
		return "any zone but " + list
	case len(s.names) == 1:
		return "zone " + list
	default:
		return "one of the zones " + list
	}
}
