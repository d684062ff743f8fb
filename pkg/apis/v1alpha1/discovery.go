package v1alpha1

// Keys that discovery sets on the NodeGroups that it owns.
const (
	// LabelDiscoveredBy names the source that keeps a NodeGroup in step. Removing it makes the group hand-written.
	LabelDiscoveredBy = "zonewise.dev/discovered-by"
	// AnnotationDiscovered records, as JSON, what the source said last. A field of the spec that differs from it is an override.
	AnnotationDiscovered = "zonewise.dev/discovered"
)

// Keys that users set on what is discovered: annotations on a Kubernetes object, or tags on an Auto Scaling group.
const (
	// AnnotationZones lists the group's zones, with commas or spaces between them, in place of those that discovery would work out.
	AnnotationZones = "zonewise.dev/zones"
	// AnnotationMethod holds the group's Method, in place of the one that discovery would choose.
	AnnotationMethod = "zonewise.dev/method"
)
