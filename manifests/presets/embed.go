// Package presets embeds the manifests beside it, since go:embed cannot reach
// out of a package's folder. internal/install/presets decodes them. It imports nothing from this module.
package presets

import "embed"

// Files holds one YAML file of VolumeLimits per cloud.
//
//go:embed *.yaml
var Files embed.FS
