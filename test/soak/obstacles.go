package soak

import (
	"fmt"
	"slices"

	"zonewise.dev/zonewise/test/soak/history"
)

// An obstacle stands in the way of new nodes from some beat on, and is still there when the faults have stopped.
// Stock would go on placing pods around it, so this is where rule 6 is tried.
type obstacle struct {
	beat int
	name string
	// zone loses its machines when the obstacle goes up. Stock and zonewise differ most over a zone that has no nodes.
	zone  string
	apply func(*troubles)
}

// drawObstacles returns one or two, for one zone.
func (r *run) drawObstacles(beats int) []obstacle {
	zone := pick(r.random, zones...)
	full := r.drawCloudGroups(zone)
	all := []obstacle{
		{name: "the zone has no capacity", apply: func(t *troubles) { t.NoCapacity = append(t.NoCapacity, zone) }},
		{name: fmt.Sprintf("the cloud groups %v are at their maximum", full), apply: func(t *troubles) { t.full = append(t.full, full...) }},
		{name: "a quota refuses placeholders", apply: func(t *troubles) { t.quota = true }},
	}
	r.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for i := range all {
		all[i].zone, all[i].beat = zone, pick(r.random, beats/2, beats*3/4, beats)
	}
	return all[:1+r.random.IntN(2)]
}

// drawCloudGroups names most of the cloud groups that reach the zone. So a pod may lose all its eligible groups there, or only some.
func (r *run) drawCloudGroups(zone string) (names []string) {
	for _, g := range groups {
		for _, cloudGroup := range g.cloudGroups() {
			if slices.Contains(cloudGroup.Zones, zone) && r.random.IntN(4) > 0 {
				names = append(names, cloudGroup.Name)
			}
		}
	}
	return names
}

// raise puts up the obstacles of one beat.
func (r *run) raise(obstacles []obstacle, beat int) {
	for _, o := range obstacles {
		if o.beat != beat {
			continue
		}
		r.log.Note(history.Obstacle, fmt.Sprintf("zone %s loses its machines, and %s", o.zone, o.name))
		for _, machine := range r.world.Cloud.Machines() {
			if machine.Zone == o.zone {
				r.world.Cloud.Terminate(machine.Node)
			}
		}
		r.world.setObstacles(append(r.world.obstacles, o.apply))
	}
}

// setObstacles is for the main goroutine alone.
func (w *world) setObstacles(obstacles []func(*troubles)) {
	w.mu.Lock()
	w.obstacles = obstacles
	w.mu.Unlock()
	w.spoil(0, nil)
}
