package plan

// DefaultCaps returns the caps of a controller whose arguments state none.
func DefaultCaps() Caps {
	return Caps{Requests: 100, RequestsPerNamespace: 25, PriorityCutoff: -10}
}
