// Package plugins_test tests the four plugins together, so that the scheduler framework is linked once.
package plugins_test

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"zonewise.dev/zonewise/internal/upstream/queuefilter"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
	"zonewise.dev/zonewise/test/fixture/stage"
)

// hintCase is one change to the cluster. For an addition before is nil, and for a deletion after is.
type hintCase struct {
	resource      fwk.EventResource
	action        fwk.ActionType
	before, after runtime.Object
	wantWake      bool
}

const (
	claims  = fwk.PersistentVolumeClaim
	volumes = fwk.PersistentVolume
)

func testHints(t *testing.T, plugin string, pod *v1.Pod, objects fx.Objects, cases map[string]hintCase) {
	built := stage.New(objects...).Profile(plugin).Plugins[plugin]
	events, err := built.(fwk.EnqueueExtensions).EventsToRegister(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			woken := slices.ContainsFunc(events, func(event fwk.ClusterEventWithHint) bool {
				if matches := framework.MatchClusterEvents(event.Event, fwk.ClusterEvent{Resource: tc.resource, ActionType: tc.action}); !matches || event.QueueingHintFn == nil {
					return matches
				}
				hint, err := event.QueueingHintFn(klog.Background(), pod, tc.before, tc.after)
				if err != nil {
					t.Error(err)
				}
				return hint == fwk.Queue
			})
			if woken != tc.wantWake {
				t.Errorf("the pod is woken: %t, want %t", woken, tc.wantWake)
			}
			if selective, ok := built.(queuefilter.Selective); ok && woken && !asksAbout(selective, pod, tc) {
				t.Error("the queue filter would not ask about the pod")
			}
		})
	}
}

func asksAbout(plugin queuefilter.Selective, pod *v1.Pod, at hintCase) bool {
	subject, ok := plugin.Subject(at.before, at.after)
	return !ok || slices.Contains(plugin.Subjects(pod), subject)
}

func elsewhere(s *fx.Storage) { s.Claim.Namespace = "other" }

func TestVolumeTopologyHints(t *testing.T) {
	objects := fx.Objects{fx.Class(fx.GP3, fx.Allowing(fx.Zone, "a")), fx.Claim("data")}
	testHints(t, v1alpha1.PluginVolumeTopology, fx.Pod("new", fx.Mounts("data")), objects, map[string]hintCase{
		"a node in its zone":        {fwk.Node, fwk.Add, nil, fx.Node("n", "a"), true},
		"a node in another":         {fwk.Node, fwk.Add, nil, fx.Node("n", "b"), false},
		"a node with no zone":       {fwk.Node, fwk.Add, nil, fx.Node("n", ""), true},
		"a node is relabelled":      {fwk.Node, fwk.UpdateNodeLabel, fx.Node("n", "b"), fx.Node("n", "a"), true},
		"its claim is bound":        {claims, fwk.Update, fx.Claim("data"), fx.Claim("data", fx.Bound), true},
		"another claim":             {claims, fwk.Add, nil, fx.Claim("logs"), false},
		"another namespace's claim": {claims, fwk.Add, nil, fx.Claim("data", elsewhere), false},
		"its PV":                    {volumes, fwk.Add, nil, fx.Volume("data", fx.Bound), true},
		"an available PV":           {volumes, fwk.Add, nil, fx.Volume("spare"), true},
		"a PV is freed":             {volumes, fwk.Update, fx.Volume("logs", fx.Bound), fx.Volume("logs"), true},
		"another claim's PV":        {volumes, fwk.Add, nil, fx.Volume("logs", fx.Bound), false},
		"a class":                   {fwk.StorageClass, fwk.Add, nil, fx.Class(fx.GP3), true},
	})
}

func TestVolumeTopologyIsNotAskedAboutOtherPodsDisks(t *testing.T) {
	plugin := stage.New().Profile(v1alpha1.PluginVolumeTopology).Plugins[v1alpha1.PluginVolumeTopology].(queuefilter.Selective)
	pod := fx.Pod("new", fx.Mounts("data"))
	for _, added := range []runtime.Object{fx.Claim("logs"), fx.Claim("data", elsewhere), fx.Volume("logs", fx.Bound)} {
		if asksAbout(plugin, pod, hintCase{after: added}) {
			t.Errorf("the queue filter would ask about the pod at the addition of %v", added)
		}
	}
}

func TestZoneSpreadHints(t *testing.T) {
	pod := fx.Replica("kv", 0)
	annotated := func(key string) *v1.Pod { return fx.Replica("kv", 0, fx.Annotated(key, "Ignore")) }
	testHints(t, v1alpha1.PluginZoneSpread, pod, nil, map[string]hintCase{
		"a replica is bound":          {fwk.AssignedPod, fwk.Add, nil, fx.Replica("kv", 1, fx.On("n")), true},
		"another app's pod is bound":  {fwk.AssignedPod, fwk.Add, nil, fx.Pod("web", fx.On("n")), false},
		"a node goes":                 {fwk.Node, fwk.Delete, fx.Node("n", "a"), nil, true},
		"a replica's claim goes":      {claims, fwk.Delete, fx.Claim("data-kv-1", fx.Bound), nil, true},
		"it is being deleted":         {claims, fwk.Update, fx.Claim("data-kv-1", fx.Bound), fx.Claim("data-kv-1", fx.Bound, fx.Deleting), true},
		"it gets a node":              {claims, fwk.Update, fx.Claim("data-kv-1"), fx.Claim("data-kv-1", fx.SelectedNode("n")), true},
		"it only grows":               {claims, fwk.Update, fx.Claim("data-kv-1", fx.Bound), fx.Claim("data-kv-1", fx.Bound, fx.Sized("1Ti")), false},
		"a new claim":                 {claims, fwk.Add, nil, fx.Claim("data-kv-1"), false},
		"another namespace's claim":   {claims, fwk.Delete, fx.Claim("data-kv-1", elsewhere), nil, false},
		"a deletion that was missed":  {claims, fwk.Delete, nil, nil, true},
		"a PV is seen late":           {volumes, fwk.Add, nil, fx.Volume("data-kv-1", fx.Bound), true},
		"the user changes the policy": {fwk.TargetPod, fwk.Update, pod, annotated(v1alpha1.AnnotationWhenZoneUnavailable), true},
		"zonewise annotates the pod":  {fwk.TargetPod, fwk.Update, pod, annotated(v1alpha1.AnnotationNeededZones), false},
	})
}

func TestAttachLimitHints(t *testing.T) {
	small, large := fx.Sized("1Gi"), fx.Sized("1Ti")
	testHints(t, v1alpha1.PluginAttachLimit, fx.Pod("new", fx.Ephemeral), nil, map[string]hintCase{
		"a pod leaves":               {fwk.AssignedPod, fwk.Delete, fx.Pod("old", fx.On("n")), nil, true},
		"a pod is bound":             {fwk.AssignedPod, fwk.Add, nil, fx.Pod("old", fx.On("n")), false},
		"a disk detaches":            {fwk.VolumeAttachment, fwk.Delete, fx.Attachment("old", "n"), nil, true},
		"a driver registers":         {fwk.CSINode, fwk.Update, fx.Slots("n", 0), fx.Slots("n", 1), true},
		"a CSIDriver goes":           {fwk.CSIDriver, fwk.Delete, fx.Driver(fx.EBS, true), nil, true},
		"a class's costs change":     {fwk.StorageClass, fwk.Update, fx.Class(fx.GP3, fx.Costing("?")), fx.Class(fx.GP3), true},
		"a pool is republished":      {fwk.CSIStorageCapacity, fwk.Update, fx.Pool(fx.Zone, "a", "0"), fx.Pool(fx.Zone, "a", "1Ti"), true},
		"its ephemeral claim":        {claims, fwk.Add, nil, fx.Claim("new-v0"), true},
		"another claim is made":      {claims, fwk.Add, nil, fx.Claim("old"), false},
		"it grows":                   {claims, fwk.Update, fx.Claim("old", small), fx.Claim("old", large), false},
		"an expansion is taken back": {claims, fwk.Update, fx.Claim("old", large), fx.Claim("old", small), true},
		"a hold is given back":       {claims, fwk.Update, fx.Claim("old", fx.SelectedNode("n")), fx.Claim("old"), true},
		"an available PV":            {volumes, fwk.Add, nil, fx.Volume("spare"), true},
		"a PV grows":                 {volumes, fwk.Update, fx.Volume("old", fx.Bound, small), fx.Volume("old", fx.Bound, large), false},
		"a PV goes":                  {volumes, fwk.Delete, fx.Volume("old", fx.Bound), nil, true},
	})
}
