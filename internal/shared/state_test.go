package shared_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"

	"zonewise.dev/zonewise/internal/shared"
	"zonewise.dev/zonewise/pkg/apis/v1alpha1"
	fx "zonewise.dev/zonewise/test/fixture"
)

func TestDecodeArgs(t *testing.T) {
	type args = v1alpha1.ZoneSpreadArgs
	for name, tc := range map[string]struct {
		raw     string
		want    args
		wantErr string
	}{
		"none":             {},
		"null":             {raw: "null"},
		"a field":          {raw: `{"zoneKeys": ["example.com/zone"]}`, want: args{ZoneKeys: []string{"example.com/zone"}}},
		"with a kind":      {raw: `{"apiVersion": "v1", "kind": "ZoneSpreadArgs", "defaultingType": "List"}`, want: args{DefaultingType: "List"}},
		"a misspelt field": {raw: `{"zoneKey": []}`, wantErr: `unknown field "zoneKey"; the fields are zoneKeys, defaultingType, defaultConstraints`},
		"the wrong case":   {raw: `{"ZoneKeys": []}`, wantErr: `unknown field "ZoneKeys"`},
		"a nested one":     {raw: `{"defaultConstraints": [{"skew": 1}]}`, wantErr: `unknown field "defaultConstraints[0].skew"`},
		"the wrong type":   {raw: `{"zoneKeys": "example.com/zone"}`, wantErr: "zoneKeys of type []string"},
		"a list":           {raw: `["zoneKeys"]`, wantErr: "args must be a map with the fields zoneKeys"},
	} {
		t.Run(name, func(t *testing.T) {
			var object runtime.Object
			if tc.raw != "" {
				object = &runtime.Unknown{Raw: []byte(tc.raw)}
			}
			got, err := shared.DecodeArgs[args](object)
			fx.Says(t, "the error", fx.ErrorText(err), tc.wantErr)
			if diff := cmp.Diff(tc.want, got); err == nil && diff != "" {
				t.Errorf("args (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAddZoneKeys(t *testing.T) {
	for key, wantErr := range map[string]string{"example.com/zone": "", "two words": `args.zoneKeys[0]: Invalid value: "two words"`, fx.HostKey: "names a node, not a zone"} {
		t.Run(key, func(t *testing.T) {
			s := shared.New()
			err := s.AddZoneKeys([]string{key})
			if fx.Says(t, "the error", fx.ErrorText(err), wantErr); err == nil && (!s.Keys.Has(key) || !s.Keys.Has(fx.ZoneKey)) {
				t.Errorf("the keys are %v, want the new one beside the built-in ones", s.Keys)
			}
		})
	}
}
