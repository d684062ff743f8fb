package resources_test

import (
	"math/big"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"zonewise.dev/zonewise/internal/rules/resources"
	"zonewise.dev/zonewise/test/fixture/seeded"
)

func TestValueAndBack(t *testing.T) {
	for text, tc := range map[string]struct {
		name     v1.ResourceName
		want     int64
		wantText string
	}{
		"1.5":   {v1.ResourceCPU, 1500, "1500m"},
		"100u":  {v1.ResourceCPU, 1, "1m"},
		"1e16":  {v1.ResourceCPU, resources.Unlimited, "4611686018427387903m"},
		"1.5Gi": {v1.ResourceMemory, 3 << 29, "1536Mi"},
		"128M":  {v1.ResourceMemory, 128e6, "128M"},
		"1e30":  {v1.ResourceMemory, resources.Unlimited, "4611686018427387903"},
	} {
		t.Run(text, func(t *testing.T) {
			got := resources.Value(tc.name, resource.MustParse(text))
			if back := resources.Quantity(tc.name, got).String(); got != tc.want || back != tc.wantText {
				t.Errorf("got %d, written %s; want %d, written %s", got, back, tc.want, tc.wantText)
			}
		})
	}
}

func TestArithmeticStopsAtUnlimited(t *testing.T) {
	// Left to itself, rapid draws mostly small numbers.
	amount := rapid.OneOf(rapid.Int64Range(0, resources.Unlimited), rapid.Int64Range(resources.Unlimited/2, resources.Unlimited))
	seeded.Check(t, func(t *rapid.T) bool {
		a, b := amount.Draw(t, "a"), amount.Draw(t, "b")
		capped := func(exact *big.Int) int64 {
			if exact.Cmp(big.NewInt(resources.Unlimited)) > 0 {
				return resources.Unlimited
			}
			return exact.Int64()
		}
		sum, product := capped(new(big.Int).Add(big.NewInt(a), big.NewInt(b))), capped(new(big.Int).Mul(big.NewInt(a), big.NewInt(b)))
		if resources.Sum(a, b) != sum || resources.Times(a, b) != product {
			t.Fatalf("sum, product = %d, %d, want %d, %d", resources.Sum(a, b), resources.Times(a, b), sum, product)
		}
		return product == resources.Unlimited
	})
}
