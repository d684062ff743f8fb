package groupstatus

// maxDetour limits the cost of a walk. A walk is not made if it must buy more nodes than this in other zones.
const maxDetour = 10

// balance counts a group's nodes in each of its zones. The cloud puts a new node in a zone that has the fewest.
type balance map[string]int32

// detour returns how many nodes the cloud's balancing adds to other zones before it adds one to the target. The result
// is least if the target wins every tie, and most if it loses them all. For example, with 1, 1 and 2 nodes in zones a,
// b and c, the detour to c is at least 2 and at most 4.
func (b balance) detour(target string) (least, most int32) {
	for zone, nodes := range b {
		if zone != target {
			least += max(0, b[target]-nodes)
			most += max(0, b[target]+1-nodes)
		}
	}
	return least, most
}

// strays reports whether the zone's newest node is somewhere that balancing would not have put it. Nodes register in
// any order, so the nodes that are underway are assumed to fill the emptier zones.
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
