package book

import (
	"zonewise.dev/zonewise/internal/fit"
	"zonewise.dev/zonewise/internal/groups"
)

// Drift says where the group's members differ from its spec, as its status would once a controller runs.
func Drift(m *fit.Model, g *groups.Group) []string { return Open(m, g, Memory{}, nil, nil).drift() }
