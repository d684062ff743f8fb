package preflight

import "testing"

func TestVersions(t *testing.T) {
	for stated, want := range map[string]Status{
		"v1.33.9": Fail, "v1.34.0-eks-4f2d1a3": OK, "v1.37.2+k3s1": OK, "v1.38.0-gke.100": Warn, "unknown": Warn,
	} {
		c := &checker{}
		if c.checkVersion(stated); c.results[0].Status != want {
			t.Errorf("%s: want %s, got %+v", stated, want, c.results)
		}
	}
}
