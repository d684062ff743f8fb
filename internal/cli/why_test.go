package cli_test

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"zonewise.dev/zonewise/internal/cli"
	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/why"
	fx "zonewise.dev/zonewise/test/fixture"
)

// whyCase is about the pod db. wantWords must be in the diagnosis or its cure.
type whyCase struct {
	cluster   fx.Objects
	want      diagnose.State
	wantWords []string
}

// runWhys also checks that audit reaches the same diagnosis.
func runWhys(t *testing.T, cases map[string]whyCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			input := dump(tc.cluster...)
			r := run(t, input, "why", "db", "-o", "json")
			story := decode[why.Report](t, r)
			expect(t, "the state, because: "+story.Why, tc.want, story.State)
			expectWords(t, story.Why+" "+story.Cure+" "+story.Command, tc.wantWords...)
			expect(t, "whether the status is 1", tc.want.NeedsCure(), r.Status == cli.ExitFindings)
			expect(t, "whether audit finds it", tc.want.NeedsCure(), strings.Contains(run(t, input, "audit").Out, "(PodStuck)"))
		})
	}
}

func young(pod *v1.Pod) { pod.CreationTimestamp = ago(time.Minute) }

func terminating(since time.Duration) func(*v1.Pod) {
	return func(pod *v1.Pod) { pod.DeletionTimestamp = new(ago(since)) }
}

func lost(name, zone string, since time.Duration) *fx.NodeBuilder {
	node := fx.Node(name, zone).Unreachable()
	node.Status.Conditions[0].LastTransitionTime = ago(since)
	return node
}

func TestWhyOnALostNode(t *testing.T) {
	const taint = "kubectl taint node a1 node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
	disk, gone := plainDisk("data"), lost("a1", "a", time.Hour)
	db := func() *fx.PodBuilder { return running(stock("db", "data"), "a1") }
	runWhys(t, map[string]whyCase{
		"terminating, unreachable":       {fx.Objects{gone, disk, db().With(terminating(time.Hour))}, diagnose.Hung, []string{"cannot finish terminating", taint}},
		"terminating, no such node":      {fx.Objects{nodes("b"), disk, db().With(terminating(time.Hour))}, diagnose.Hung, []string{"does not exist", "delete pod -n default db --force"}},
		"terminating, node just removed": {fx.Objects{nodes("b"), disk, db().With(terminating(time.Second))}, diagnose.Ended, nil},
		"terminating, node is well":      {fx.Objects{nodes("a"), disk, db().With(terminating(time.Hour))}, diagnose.Ended, nil},
		"never evicted":                  {fx.Objects{gone, disk, db()}, diagnose.Hung, []string{taint}},
		"node just lost":                 {fx.Objects{lost("a1", "a", time.Minute), disk, db()}, diagnose.Running, nil},
		"no disk, and replaced":          {fx.Objects{gone, running(stock("db"), "a1").With(terminating(time.Hour))}, diagnose.Ended, nil},
		"no disk, but a fixed name":      {fx.Objects{gone, running(stock("db"), "a1").With(terminating(time.Hour)).With(ownedBy("StatefulSet", "d"))}, diagnose.Hung, nil},
		"a daemon":                       {fx.Objects{gone, disk, db().With(ownedBy("DaemonSet", "d"))}, diagnose.Running, nil},
	})
}

func TestWhyADiskDoesNotAttach(t *testing.T) {
	on := func(node string, status storagev1.VolumeAttachmentStatus) fx.Fixture {
		attachment := fx.Attachment("data", node)
		attachment.Status = status
		return attachment
	}
	failure := &storagev1.VolumeError{Message: "VolumeInUse\x1b[2J"}
	failing, attached := on("a1", storagev1.VolumeAttachmentStatus{AttachError: failure}), storagev1.VolumeAttachmentStatus{Attached: true}
	shared := plainDisk("data")
	shared.Volume.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteMany}
	justBound := func(pod *v1.Pod) {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: ago(time.Minute)}}
	}
	db := func() *fx.PodBuilder { return stock("db", "data").OnNode("a1") }
	with := func(more ...fx.Fixture) fx.Objects {
		return append(fx.Objects{nodes("a"), fx.Node("a2", "a"), plainDisk("data"), db()}, more...)
	}
	runWhys(t, map[string]whyCase{
		"attached":              {with(on("a1", attached)), diagnose.Starting, nil},
		"an error":              {with(failing), diagnose.Hung, []string{"claim data does not attach", failure.Message, "volumeattachment va-data"}},
		"an error, just bound":  {with(failing, db().With(justBound)), diagnose.Starting, []string{failure.Message}},
		"no answer":             {with(fx.Attachment("data", "a1")), diagnose.Hung, []string{"not attached yet", "driver ebs.csi.aws.com"}},
		"in use elsewhere":      {with(on("a2", attached), running(stock("old", "data"), "a2")), diagnose.Hung, []string{"node a2, where pod old uses it", "Recreate"}},
		"on a lost node":        {with(on("a2", attached), lost("a2", "a", time.Hour)), diagnose.Hung, []string{"taint node a2"}},
		"it does not detach":    {with(on("a2", storagev1.VolumeAttachmentStatus{Attached: true, DetachError: failure})), diagnose.Hung, []string{"does not detach", failure.Message}},
		"elsewhere, just made":  {with(on("a2", attached), db().With(young)), diagnose.Starting, []string{"still attached to node a2"}},
		"elsewhere, and shared": {with(on("a2", attached), shared), diagnose.Starting, nil},
	})
	expectWords(t, run(t, dump(with(failing)...), "why", "db").Out, `VolumeInUse\u001b[2J`)
}

func TestWhyAClaimIsNotThereYet(t *testing.T) {
	eager := fx.Class("eager")
	eager.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	claim, binding := fx.Claim("data").WithClass("eager"), plainDisk("data")
	binding.Annotations = nil
	scratch := v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}
	runWhys(t, map[string]whyCase{
		"ephemeral":           {fx.Objects{nodes("a"), stock("db").WithVolume(scratch).With(young)}, diagnose.Waiting, []string{"has not created"}},
		"ephemeral, for long": {fx.Objects{nodes("a"), stock("db").WithVolume(scratch)}, diagnose.Stuck, nil},
		"immediate":           {fx.Objects{nodes("a"), eager, claim, stock("db", "data").With(young)}, diagnose.Waiting, []string{"not bound yet"}},
		"immediate, for long": {fx.Objects{nodes("a"), eager, claim, stock("db", "data")}, diagnose.Stuck, []string{"claim's events"}},
		"half bound":          {fx.Objects{nodes("a"), binding, stock("db", "data").With(young)}, diagnose.Waiting, nil},
		"no such class":       {fx.Objects{nodes("a"), claim, stock("db", "data").With(young)}, diagnose.Stuck, nil},
		"beside a mistake":    {fx.Objects{nodes("a"), eager, claim, stock("db", "data", "typo").With(young)}, diagnose.Stuck, []string{"Claim typo does not exist"}},
	})
}

func TestWhyAnAutoscalerHasSpoken(t *testing.T) {
	triggered := event("db", "TriggeredScaleUp", "pod triggered scale-up: [{db-c 0->1}]", 2*time.Minute)
	edited := func(edit func(*v1.Event)) fx.Fixture {
		e := event("db", "Nominated", "", time.Minute)
		edit(e.Objects()[0].(*v1.Event))
		return e
	}
	with := func(events ...fx.Fixture) fx.Objects {
		return append(fx.Objects{nodes("a"), fx.Disk("data", "c"), stock("db", "data")}, events...)
	}
	runWhys(t, map[string]whyCase{
		"not at all":        {with(), diagnose.Stuck, []string{"schedulerName: zonewise", "delete any pod that is Pending"}},
		"triggered":         {with(triggered), diagnose.Waiting, []string{"2m ago", "db-c 0->1"}},
		"nominated":         {with(event("db", "Nominated", "Pod should schedule on: nodeclaim/x", time.Minute)), diagnose.Waiting, []string{"nodeclaim/x"}},
		"long ago":          {with(event("db", "TriggeredScaleUp", "", 20*time.Minute)), diagnose.Stuck, nil},
		"again and again":   {with(edited(func(e *v1.Event) { e.FirstTimestamp = ago(time.Hour) })), diagnose.Stuck, nil},
		"of an earlier pod": {with(edited(func(e *v1.Event) { e.InvolvedObject.UID = "earlier" })), diagnose.Stuck, nil},
		"declined since":    {with(triggered, event("db", "NotTriggerScaleUp", "", time.Minute)), diagnose.Stuck, nil},
		"declined before":   {with(triggered, event("db", "NotTriggerScaleUp", "", 30*time.Minute)), diagnose.Waiting, nil},
	})
}

// The parser's error has colons of its own. All of it is the cause, and none of it is advice.
func TestWhyASpreadSelectorDoesNotParse(t *testing.T) {
	constraint := fx.HardSpread("db")
	constraint.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "not a label value"}}
	story := decode[why.Report](t, run(t, dump(nodes("a"), fx.Pod("db").WithSpread(constraint)), "why", "db", "-o", "json"))
	expectWords(t, story.Why, "does not parse", "not a label value", "a valid label must be")
	expect(t, "the cure", "No new node would help. Change the pod or its claims.", story.Cure)
}

// Only a disk that belongs to the pod waives its spread. A claim that can get its disk in just one zone does not.
func TestWhyWaivesSpreadOnlyForAnExistingDisk(t *testing.T) {
	static := fx.Class("static").WithDriver(volume.NotSupportedProvisioner)
	free := fx.Disk("free", "a").WithClass("static").Volume
	free.Spec.ClaimRef, free.Status.Phase = nil, v1.VolumeAvailable
	for name, tc := range map[string]struct {
		storage    fx.Objects
		wantWaived bool
	}{
		"a bound disk":          {fx.Objects{fx.Disk("data", "a")}, true},
		"a class with one zone": {fx.Objects{fx.Class("narrow").InZones("a"), fx.Claim("data").WithClass("narrow")}, false},
		"free PVs in one zone":  {fx.Objects{static, fx.Raw{free}, fx.Claim("data").WithClass("static")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			input := dump(append(tc.storage, nodes("a", "b"), spreading(fx.Pod("db", "data")))...)
			report := decode[why.Report](t, run(t, input, "why", "db", "-o", "json"))
			if len(report.Volumes) != 1 || len(report.Spread) != 1 {
				t.Fatalf("want one volume and one constraint in %+v", report)
			}
			expect(t, "the claim's zones", []string{"a"}, report.Volumes[0].Zones)
			expect(t, "waived", tc.wantWaived, report.Spread[0].Waived)
			expect(t, "whether the text says so", tc.wantWaived, strings.Contains(run(t, input, "why", "db").Out, "It does not hold this pod"))
		})
	}
}
