package aws

import (
	"slices"
)

// DesiredCapacity returns how many instances a group should have, and whether the group exists.
func (s *Server) DesiredCapacity(name string) (int, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, found := s.groups[name]
	return s.desired[name], found
}

// SetDesiredCapacity sets a group's size as an absolute number, as Cluster Autoscaler does.
// A group that has more instances terminates the surplus at once, unless it is Protected.
func (s *Server) SetDesiredCapacity(name string, size int) {
	s.change(func() {
		s.desired[name] = size
		s.reconcile(name)
	})
}

// Grow raises a group's desired capacity with no say in the zone, and as far as there are instances to be had.
// It returns the new instances: fewer than asked for at MaxSize, or when no zone has capacity.
func (s *Server) Grow(name string, by int) []Instance {
	return s.change(func() {
		for range min(by, s.groups[name].MaxSize-s.desired[name]) {
			if zone, found := s.emptiestZone(name); found {
				s.add(name, zone)
			}
		}
	})
}

// Rebalance runs the process AZRebalance, which AWS runs by itself at a time of its choosing. While two
// zones of a group differ by more than one instance, it launches in the emptier and terminates in the fuller.
// The model assumes that it leaves a Protected group alone.
func (s *Server) Rebalance() {
	s.change(func() {
		for name, group := range s.groups {
			for !group.RebalanceSuspended && !group.Protected && len(s.members(name)) > 0 {
				zone, found := s.emptiestZone(name)
				surplus, perZone := s.nextToGo(name), s.perZone(name)
				if !found || perZone[surplus.Zone]-perZone[zone] < 2 {
					break
				}
				s.start(name, zone)
				s.terminateUndrained(surplus)
			}
		}
	})
}

// Undrained returns the instances that their groups have terminated on their own, to scale in or
// to rebalance. Nobody chose these instances, or moved their pods first.
func (s *Server) Undrained() []Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.undrained)
}

// reconcile launches or terminates until the group has its desired capacity, or can get no nearer.
func (s *Server) reconcile(name string) {
	for len(s.members(name)) > s.desired[name] && !s.groups[name].Protected {
		s.terminateUndrained(s.nextToGo(name))
	}
	for len(s.members(name)) < s.desired[name] {
		zone, found := s.emptiestZone(name)
		if !found {
			return
		}
		s.start(name, zone)
	}
}

// emptiestZone is where a group launches: among its zones that have capacity, and on a tie in the one listed first.
func (s *Server) emptiestZone(name string) (zone string, found bool) {
	open := slices.DeleteFunc(slices.Clone(s.groups[name].Zones), func(zone string) bool { return s.exhausted[zone] })
	if len(open) == 0 {
		return "", false
	}
	perZone := s.perZone(name)
	return slices.MinFunc(open, func(a, b string) int { return perZone[a] - perZone[b] }), true
}

// nextToGo is the oldest instance in the fullest zone of a group that has instances.
func (s *Server) nextToGo(name string) Instance {
	perZone := s.perZone(name)
	return slices.MaxFunc(s.members(name), func(a, b Instance) int { return perZone[a.Zone] - perZone[b.Zone] })
}

func (s *Server) terminateUndrained(instance Instance) {
	s.instances = slices.DeleteFunc(s.instances, func(i Instance) bool { return i == instance })
	s.undrained = append(s.undrained, instance)
}

func (s *Server) perZone(name string) map[string]int {
	counts := map[string]int{}
	for _, member := range s.members(name) {
		counts[member.Zone]++
	}
	return counts
}

// change makes a change under the lock, and then calls the hooks. It returns the instances that the change started.
func (s *Server) change(apply func()) (started []Instance) {
	s.mu.Lock()
	before := slices.Clone(s.instances)
	apply()
	started, ended, onTerminate := without(s.instances, before), without(before, s.instances), s.onTerminate
	s.mu.Unlock()

	s.announce(started)
	for _, instance := range ended {
		onTerminate(instance)
	}
	return started
}

func without(all, some []Instance) []Instance {
	return slices.DeleteFunc(slices.Clone(all), func(i Instance) bool { return slices.Contains(some, i) })
}
