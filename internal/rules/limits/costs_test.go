package limits_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/rules/limits"
	"zonewise.dev/zonewise/internal/rules/resources"
	fx "zonewise.dev/zonewise/test/fixture"
)

const designExample = `- {name: attachable-volumes-aws-ebs, quantity: 2}   # slots
- {name: memory, quantity: 100M}
- {name: memory, quantity: 1Gi, per: node}
`

const asJSON = `[{"name":"attachable-volumes-aws-ebs","quantity":2},{"name":"memory","quantity":"100M"},{"name":"memory","quantity":"1Gi","per":"node"}]`

// spellings all say what designExample does.
var spellings = map[string]string{
	"YAML":               designExample,
	"CRLF":               strings.ReplaceAll(designExample, "\n", "\r\n"),
	"a byte order mark":  "\uFEFF" + designExample,
	"blank lines":        "\n\n" + strings.ReplaceAll(designExample, "\n", "\n  \n"),
	"comments":           "# what a volume costs\n" + designExample + "# the end",
	"indented":           "  " + strings.ReplaceAll(designExample, "\n", "\n  "),
	"document markers":   "---\n" + designExample + "---\n",
	"JSON":               asJSON,
	"JSON with tabs":     strings.ReplaceAll(asJSON, "{", "\n\t{") + "\n",
	"a trailing comma":   strings.Replace(asJSON, "}]", "},]", 1),
	"quoted numbers":     strings.NewReplacer(": 2", `: "2"`, "100M", `'100M'`).Replace(designExample),
	"bare numbers":       strings.NewReplacer(": 2", ": 2.0", "100M", "1e8", "1Gi", "1073741824").Replace(designExample),
	"per in other words": strings.NewReplacer("node", "Node", "100M", "100M, per: volume").Replace(designExample),
	"blocks":             "- name: attachable-volumes-x\n  quantity: 2\n- name: memory\n  quantity: 100M\n- per: node\n  name: memory\n  quantity: 1Gi",
}

func TestParseCostsReadsEverySpelling(t *testing.T) {
	want := limits.Costs{Slots: 2, PerVolume: resources.Amounts{v1.ResourceMemory: 100e6}, PerNode: resources.Amounts{v1.ResourceMemory: 1 << 30}}
	for name, text := range spellings {
		t.Run(name, func(t *testing.T) {
			got, err := limits.ParseCosts(text)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("error %v, costs (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestParseCosts(t *testing.T) {
	for name, tc := range map[string]struct {
		text string
		want limits.Costs
	}{
		"nothing":              {"", limits.Costs{Slots: 1}},
		"only a comment":       {"# none yet", limits.Costs{Slots: 1}},
		"an empty list":        {"[]", limits.Costs{Slots: 1}},
		"no slot":              {"- {name: attachable-volumes-x, quantity: 0}", limits.Costs{}},
		"one slot for all":     {"- {name: attachable-volumes-x, quantity: 1, per: node}", limits.Costs{NodeSlots: 1}},
		"entries add up":       {"[{name: cpu, quantity: 0.25}, {name: cpu, quantity: 50m}]", limits.Costs{Slots: 1, PerVolume: resources.Amounts{v1.ResourceCPU: 300}}},
		"an extended resource": {`[{"name": "example.com\/dongle", "quantity": 3}]`, limits.Costs{Slots: 1, PerVolume: resources.Amounts{"example.com/dongle": 3}}},
		"a fraction of a unit": {"- {name: memory, quantity: 0.5Ki}", limits.Costs{Slots: 1, PerVolume: resources.Amounts{v1.ResourceMemory: 512}}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := limits.ParseCosts(tc.text)
			if diff := cmp.Diff(tc.want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
				t.Errorf("error %v, costs (-want +got):\n%s", err, diff)
			}
		})
	}
}

var refusals = map[string]struct{ text, want string }{
	"an unknown field":       {"- {name: cpu, amount: 1}", `unknown field "amount"`},
	"a field twice":          {"- {name: cpu, quantity: 1, quantity: 2}", `key "quantity" already set`},
	"a map":                  {"memory: 100Mi", "it has the wrong shape): write a list of name, quantity and per"},
	"broken syntax":          {"- {name: cpu", `"- {name: cpu" does not parse`},
	"a dedented entry":       {"  - {name: cpu, quantity: 1}\n- {name: memory, quantity: 1Gi}", "more follows the list"},
	"two lists":              {"[{name: cpu, quantity: 1}]\n[{name: memory, quantity: 1Gi}]", "more follows the list"},
	"two documents":          {"- {name: cpu, quantity: 1}\n---\n- {name: memory, quantity: 1Gi}", "more follows the list"},
	"an unknown name":        {"- {name: cpu, quantity: 1}\n- {name: ram, quantity: 1}", `entry 2: name "ram" is unknown: use cpu, memory`},
	"no name":                {"- {quantity: 1}", `name "" is unknown`},
	"an unknown per":         {"- {name: cpu, quantity: 1, per: pod}", `per "pod" is unknown: use volume or node`},
	"no quantity":            {"- {name: cpu}", `quantity "" is not a quantity`},
	"a unit alone":           {"- {name: memory, quantity: Mi}", `quantity "Mi" is not a quantity`},
	"an unknown unit":        {"- {name: memory, quantity: 100MB}", `quantity "100MB" is not a quantity: write a number with an optional unit`},
	"thousandths of a byte":  {"- {name: memory, quantity: 100m}", `quantity "100m" is in thousandths of a byte: write M or Mi`},
	"negative slots":         {"- {name: attachable-volumes-x, quantity: -1}", `quantity "-1" is negative: write zero or more`},
	"a fraction of a slot":   {"- {name: attachable-volumes-x, quantity: 1.5}", `quantity "1.5" is a fraction: write a whole number`},
	"a fraction of a device": {"- {name: example.com/dongle, quantity: 500m}", "is a fraction"},
	"too many slots":         {"- {name: attachable-volumes-x, quantity: 1025}", "a volume takes at most 1024 slots"},
	"too many slots in all":  {strings.Repeat("- {name: attachable-volumes-x, quantity: 600}\n", 2), "entry 2: quantity \"600\" is too large"},
	"an overflow":            {"- {name: memory, quantity: 99999999999999999999}", "is out of range"},
	"an overflow by unit":    {"- {name: cpu, quantity: 9Ei}", `quantity "9Ei" is out of range`},
	"an endless exponent":    {`- {name: memory, quantity: "1e999999999"}`, "is out of range"},
	"too many entries":       {strings.Repeat("- {name: cpu, quantity: 1}\n", 17), "it has 17 entries: keep at most 16"},
	"too long":               {strings.Repeat("#", 4097), "it has 4097 bytes: keep it under 4096"},
}

func TestParseCostsRefuses(t *testing.T) {
	for name, tc := range refusals {
		t.Run(name, func(t *testing.T) {
			_, err := limits.ParseCosts(tc.text)
			fx.Says(t, "the error", fx.ErrorText(err), tc.want)
		})
	}
}

func FuzzParseCosts(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	for _, tc := range refusals {
		f.Add(tc.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		costs, err := limits.ParseCosts(text)
		if err != nil {
			// The error goes into an event, and the class's running volumes still count.
			if message := err.Error(); len(message) > 1200 || strings.ContainsAny(message, "\r\n") || !utf8.ValidString(message) {
				t.Errorf("the error is unfit for an event: %q", message)
			}
			if diff := cmp.Diff(limits.Costs{Slots: 1}, costs); diff != "" {
				t.Errorf("costs beside an error (-want +got):\n%s", diff)
			}
			return
		}
		if min(costs.Slots, costs.NodeSlots) < 0 || max(costs.Slots, costs.NodeSlots) > limits.MaxSlots {
			t.Errorf("slots are out of range: %+v", costs)
		}
		for _, amounts := range []resources.Amounts{costs.PerVolume, costs.PerNode} {
			for name, value := range amounts {
				if value < 0 || value > resources.Unlimited || name != v1.ResourceCPU && name != v1.ResourceMemory && !limits.IsExtended(name) {
					t.Errorf("accepted %d of %q", value, name)
				}
			}
		}
	})
}
