package groupstatus

// maxDetour is the most nodes that a walk may certainly have to buy in other zones.
const maxDetour = 10

// balance is a group's nodes in each of its zones. A cloud puts a new one where there are fewest.
type balance map[string]int32

// detour returns how many nodes balancing puts into other zones before one into the target: if it wins every tie, and if it loses them.
func (b balance) detour(target string) (least, most int32) {
	for zone, nodes := range b {
		if zone != target {
			least += max(0, b[target]-nodes)
			most += max(0, b[target]+1-nodes)
		}
	}
	return least, most
}

// strays reports whether balancing would not have put the zone's newest node there.
// Nodes that are on their way may register in any order, so they count as landed where they are due.
func (b balance) strays(zone string, underway int32) bool {
	if _, balanced := b[zone]; !balanced {
		return true
	}
	var due int32
	for _, nodes := range b {
		due += max(0, b[zone]-1-nodes)
	}
	return due > underway
}
