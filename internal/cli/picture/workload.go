package picture

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/internal/rules/volumes"
)

// Absent is the state of a replica that has claims and no pod.
const Absent diagnose.State = "Absent"

// Workload is one workload's replicas and disks, by zone.
type Workload struct {
	Workload workloads.Ref `json:"workload"`
	Size     int           `json:"size"`
	// Zones has what no node or disk ties to one zone under the name "".
	Zones []*Spot `json:"zones"`
}

// Spot is a workload in one zone.
type Spot struct {
	Name     string    `json:"name"`
	Replicas []Replica `json:"replicas"`
	Disks    int       `json:"disks"`
	Bytes    int64     `json:"bytes"`
}

// Replica is in its node's zone, or else in its disks'.
type Replica struct {
	Name  string         `json:"name"`
	State diagnose.State `json:"state"`
}

// OfWorkload draws one of the snapshot's workloads. The zones that it misses are there too.
func OfWorkload(s *snapshot.Snapshot, w *workloads.Workload) *Workload {
	spots, doctor, seen := map[string]*Spot{}, diagnose.New(s), map[string]bool{}
	spot := func(zone string) *Spot {
		if spots[zone] == nil {
			spots[zone] = &Spot{Name: zone, Replicas: []Replica{}}
		}
		return spots[zone]
	}
	for _, zone := range s.KnownZones() {
		spot(zone)
	}
	for i := range w.Replicas {
		r := &w.Replicas[i]
		state := Absent
		zone, _ := r.DiskZones().Single()
		if r.Pod != nil {
			state = doctor.Judge(r.Pod).State
			if node := s.View.Nodes.Get(r.Pod.Spec.NodeName); node != nil {
				zone = s.View.Keys.Of(node)
			}
		}
		spot(zone).Replicas = append(spot(zone).Replicas, Replica{r.Name, state})
		for j := range r.Volumes {
			if v := &r.Volumes[j]; v.PV != nil && !seen[v.ClaimName] {
				seen[v.ClaimName] = true
				zone, _ := v.Zones.Single()
				spot(zone).Disks++
				spot(zone).Bytes = resources.Sum(spot(zone).Bytes, volumes.DiskOfClaim(s.View, v.Claim).Bytes)
			}
		}
	}
	picture := &Workload{Workload: w.Ref, Size: w.Size, Zones: []*Spot{}}
	for _, zone := range slices.Sorted(maps.Keys(spots)) {
		picture.Zones = append(picture.Zones, spots[zone])
	}
	return picture
}

// Print writes a line for each zone.
func (w *Workload) Print(s *screen.Screen) {
	s.Say(0, screen.Bold.Of(fmt.Sprintf("%s wants %s", w.Workload, screen.Count(w.Size, "replica"))))
	total := 0
	for _, spot := range w.Zones {
		total += len(spot.Replicas)
	}
	rows := [][]screen.Span{screen.Row(screen.Faint, "ZONE", "REPLICAS", "DISKS", "BYTES", "PODS")}
	for _, spot := range w.Zones {
		// Those that do not run come first, so that a long list does not hide them.
		var others, running []string
		for _, r := range spot.Replicas {
			if r.State == diagnose.Running {
				running = append(running, r.Name)
			} else {
				others = append(others, fmt.Sprintf("%s (%s)", r.Name, r.State))
			}
		}
		replicas := len(spot.Replicas)
		rows = append(rows, screen.Row(screen.Plain, cmp.Or(spot.Name, noZone), fmt.Sprintf("%s %d", screen.Bar(int64(replicas), int64(total)), replicas),
			fmt.Sprint(spot.Disks), screen.Bytes(spot.Bytes), screen.Some(append(others, running...))))
	}
	s.Blank()
	s.Table(0, 2, rows...)
}
