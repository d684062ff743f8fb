package autoscaler

import (
	"maps"
	"slices"

	"zonewise.dev/zonewise/test/sim"
)

// An inventory is what the autoscaler believes of the cloud.
type inventory struct {
	// machines are oldest first.
	machines []sim.Machine
	// sizes are by group, and count the machines that are still to come.
	sizes map[string]int
}

// refresh reads the cloud. Like the aws provider, it reads an Auto Scaling group only once in refreshInterval.
func (m *Model) refresh() inventory {
	due := m.now >= m.refreshAt
	if due {
		m.refreshAt = m.now + refreshInterval
	}
	fresh, stale := inventory{machines: m.cloud.Machines(), sizes: map[string]int{}}, map[string]bool{}
	for _, machine := range fresh.machines {
		fresh.sizes[machine.Group]++
	}
	for _, group := range m.cloud.Groups() {
		if size, found := m.desiredCapacity(group.Name); found && due {
			fresh.sizes[group.Name] = size
		} else if found {
			fresh.sizes[group.Name], stale[group.Name] = m.believed.sizes[group.Name], true
		}
	}
	fresh.machines = slices.DeleteFunc(fresh.machines, func(machine sim.Machine) bool {
		return stale[machine.Group] && !slices.ContainsFunc(m.believed.machines, func(known sim.Machine) bool { return known.ID == machine.ID })
	})
	m.believed = inventory{machines: fresh.machines, sizes: maps.Clone(fresh.sizes)}
	return fresh
}

func (m *Model) desiredCapacity(group string) (size int, isAutoScalingGroup bool) {
	if m.AutoScaling == nil {
		return 0, false
	}
	return m.AutoScaling.DesiredCapacity(group)
}

// increaseSize adds machines to a group. An Auto Scaling group is told its new size instead,
// which undoes whatever others have launched since the last refresh.
func (m *Model) increaseSize(group string, by int) error {
	if _, found := m.desiredCapacity(group); found {
		m.believed.sizes[group] += by
		m.AutoScaling.SetDesiredCapacity(group, m.believed.sizes[group])
		return nil
	}
	for range by {
		if _, err := m.cloud.Grow(group); err != nil {
			return err
		}
	}
	return nil
}

// terminate ends a node's machine. The aws provider then refreshes in its next loop.
func (m *Model) terminate(node string) {
	for _, machine := range m.believed.machines {
		if _, found := m.desiredCapacity(machine.Group); found && machine.Node == node {
			m.AutoScaling.Terminate(machine.ID)
			m.refreshAt = m.now
		}
	}
	m.cloud.Terminate(node)
}
