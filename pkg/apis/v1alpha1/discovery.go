package v1alpha1

// Keys that discovery sets on the NodeGroups that it owns.
const (
	// LabelDiscoveredBy names the source from which discovery keeps a NodeGroup up to date. Remove it to manage the
	// group by hand.
	LabelDiscoveredBy = "zonewise.dev/discovered-by"
	// AnnotationDiscovered records, as JSON, what the source last reported. A field of the spec that differs from it
	// counts as the user's override.
	AnnotationDiscovered = "zonewise.dev/discovered"
)

// Keys that users set on what is discovered: annotations on a Kubernetes object, or tags on an Auto Scaling group.
const (
	// AnnotationZones lists the group's zones, with commas or spaces between them, in place of those that discovery would work out.
	AnnotationZones = "zonewise.dev/zones"
	// AnnotationMethod holds the group's Method, in place of the one that discovery would choose.
	AnnotationMethod = "zonewise.dev/method"
)
