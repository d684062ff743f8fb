package aws

import (
	"fmt"
	"slices"
)

// Group is an Auto Scaling group. Its desired capacity is always the number of its instances.
type Group struct {
	Name    string
	Zones   []string
	MaxSize int
	Tags    map[string]string
	// WarmPool gives the group one, which rules out LaunchInstances.
	WarmPool bool
	// Protected protects all its instances, also new ones, from scale-in.
	Protected bool
	// RebalanceSuspended suspends the process AZRebalance.
	RebalanceSuspended bool
}

// Instance is a machine of a group.
type Instance struct {
	ID, Group, Zone string
}

// ProviderID is the spec.providerID of the instance's node.
func (i Instance) ProviderID() string {
	return "aws:///" + i.Zone + "/" + i.ID
}

// SetGroup creates or replaces a group. Its instances stay.
func (s *Server) SetGroup(group Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[group.Name] = group
}

// DeleteGroup removes a group and its instances.
func (s *Server) DeleteGroup(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.groups, name)
	s.instances = slices.DeleteFunc(s.instances, func(i Instance) bool { return i.Group == name })
}

// SetCapacity says whether a zone has machines to give. At first every zone has.
func (s *Server) SetCapacity(zone string, available bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exhausted[zone] = !available
}

// Instances returns the running instances of all groups, oldest first.
func (s *Server) Instances() []Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.instances)
}

// AddInstance records a machine that was there before. It does not call the launch hook.
func (s *Server) AddInstance(group, zone string) Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.start(group, zone)
}

// Terminate removes an instance, and lowers its group's desired capacity with it.
func (s *Server) Terminate(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instances = slices.DeleteFunc(s.instances, func(i Instance) bool { return i.ID == id })
}

// Grow raises a group's desired capacity as Cluster Autoscaler does, with no say in the zone.
// Each instance goes to the emptiest zone that has capacity, and on a tie to the one listed first.
// It returns the new instances: fewer than asked for at MaxSize, or when no zone has capacity.
func (s *Server) Grow(name string, by int) []Instance {
	s.mu.Lock()
	group := s.groups[name]
	open := slices.DeleteFunc(slices.Clone(group.Zones), func(zone string) bool { return s.exhausted[zone] })
	var started []Instance
	for len(started) < by && len(open) > 0 && len(s.members(name)) < group.MaxSize {
		perZone := map[string]int{}
		for _, member := range s.members(name) {
			perZone[member.Zone]++
		}
		emptiest := slices.MinFunc(open, func(a, b string) int { return perZone[a] - perZone[b] })
		started = append(started, s.start(name, emptiest))
	}
	s.mu.Unlock()

	s.announce(started)
	return started
}

func (s *Server) start(group, zone string) Instance {
	s.launched++
	instance := Instance{ID: fmt.Sprintf("i-%017x", s.launched), Group: group, Zone: zone}
	s.instances = append(s.instances, instance)
	return instance
}

func (s *Server) members(group string) []Instance {
	return slices.DeleteFunc(slices.Clone(s.instances), func(i Instance) bool { return i.Group != group })
}
