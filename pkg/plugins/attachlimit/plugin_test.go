package attachlimit

import (
	"testing"

	v1 "k8s.io/api/core/v1"
)

func TestOnlyAPodWithoutVolumesJoinsABatch(t *testing.T) {
	ephemeral := []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}}}
	for want, volumes := range map[bool][]v1.Volume{true: nil, false: ephemeral} {
		if _, status := new(plugin).SignPod(t.Context(), &v1.Pod{Spec: v1.PodSpec{Volumes: volumes}}); status.IsSuccess() != want {
			t.Errorf("a pod with %d volumes is signed: %t, want %t", len(volumes), !want, want)
		}
	}
}
