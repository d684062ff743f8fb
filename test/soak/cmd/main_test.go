package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseSeeds(t *testing.T) {
	for list, want := range map[string][]uint64{
		"7": {7}, "1-3": {1, 2, 3}, "3, 8-9": {3, 8, 9}, "0": {0},
		"": nil, "x": nil, "-1": nil, "3-1": nil, "1-": nil, "1-99999999999": nil,
	} {
		got, err := parseSeeds(list)
		if diff := cmp.Diff(want, got); diff != "" || (err != nil) != (want == nil) {
			t.Errorf("parseSeeds(%q): error %v, seeds (-want +got):\n%s", list, err, diff)
		}
	}
}
