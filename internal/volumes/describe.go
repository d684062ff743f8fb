package volumes

import (
	storagev1 "k8s.io/api/storage/v1"

	"zonewise.dev/zonewise/internal/zones"
)

// ZonesOfClass returns the zones in which the class can make a disk. The class may be nil.
func ZonesOfClass(keys zones.Keys, class *storagev1.StorageClass) zones.Set {
	if class == nil {
		return zones.Any()
	}
	return keys.InTerms(allowedTerms(class))
}
