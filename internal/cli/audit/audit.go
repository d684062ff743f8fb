// Package audit implements `kubectl zonewise audit`. It finds stuck pods, badly placed disks
// and nodes near or past a volume limit, whether or not zonewise is installed.
package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"zonewise.dev/zonewise/internal/cli/diagnose"
	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/cli/workloads"
	"zonewise.dev/zonewise/internal/cluster"
)

// Check is a kind of finding.
type Check string

// The checks.
const (
	PodStuck          Check = "PodStuck"
	NodePastLimit     Check = "NodePastLimit"
	DiskWithoutNode   Check = "DiskWithoutNode"
	DisksInOneZone    Check = "DisksInOneZone"
	DisksUneven       Check = "DisksUneven"
	MajorityInOneZone Check = "MajorityInOneZone"
	NodeNearLimit     Check = "NodeNearLimit"
)

// Checks returns all checks, the most urgent first. Findings are printed in this order.
func Checks() []Check {
	return []Check{PodStuck, NodePastLimit, DiskWithoutNode, DisksInOneZone, DisksUneven, MajorityInOneZone, NodeNearLimit}
}

var titles = map[Check]screen.Span{
	PodStuck:          screen.Red.Of("Pods that are stuck"),
	NodePastLimit:     screen.Red.Of("Nodes past a limit"),
	DiskWithoutNode:   screen.Yellow.Of("Disks in a zone with no node"),
	DisksInOneZone:    screen.Yellow.Of("Workloads with all their disks in one zone"),
	DisksUneven:       screen.Yellow.Of("Workloads whose disks break their spread"),
	MajorityInOneZone: screen.Yellow.Of("Workloads that would lose their majority with one zone"),
	NodeNearLimit:     screen.Yellow.Of("Nodes near a limit"),
}

// Finding is one thing that is wrong.
type Finding struct {
	Check   Check         `json:"check"`
	Object  workloads.Ref `json:"object"`
	Message string        `json:"message"`
	Cure    string        `json:"cure"`
	// Command, if set, is the command that the cure ends with.
	Command string `json:"command,omitempty"`
}

// Report is an audit's result.
type Report struct {
	Nodes    int       `json:"nodes"`
	Pods     int       `json:"pods"`
	Claims   int       `json:"claims"`
	Findings []Finding `json:"findings"`
	// Unread lists the resources that could not be read. Gaps has a warning for each part of the
	// audit that is therefore, or for another reason, incomplete.
	Unread []string `json:"unread,omitempty"`
	Gaps   []string `json:"gaps,omitempty"`

	most   int
	source []string
}

// Options narrow an audit.
type Options struct {
	// Namespace, if set, limits the audit to that namespace and to the nodes that run its pods.
	Namespace string
	Ignore    []Check
	// SingleZone accepts disks that are all in one zone, as long as the cluster shows no other.
	SingleZone bool
	// NearPercent is the usage of a limit, in percent, from which NodeNearLimit is reported.
	NearPercent int
	// OlderThan is the age below which a pod is not called stuck.
	OlderThan time.Duration
	// Most is how many findings of one check Print shows. Zero means all.
	Most int
	// Source holds the flags that select the cluster or dump. They are appended to the commands that the report suggests.
	Source []string
}

type auditor struct {
	*diagnose.Diagnoser
	Options
	findings []Finding
}

// Run audits the snapshot.
func Run(s *snapshot.Snapshot, opts Options) *Report {
	a := &auditor{Diagnoser: diagnose.New(s), Options: opts, findings: []Finding{}}
	for _, w := range workloads.All(s.View) {
		if a.covers(w.Namespace) {
			a.checkPods(w)
			a.checkReach(w)
			a.checkPlacement(w)
		}
	}
	a.checkNodes()
	order := Checks()
	slices.SortStableFunc(a.findings, func(x, y Finding) int {
		return cmp.Compare(slices.Index(order, x.Check), slices.Index(order, y.Check))
	})
	return &Report{
		Nodes: len(s.Layout.Nodes), Pods: len(s.View.Pods.List()), Claims: len(s.View.Claims.List()),
		Findings: a.findings, Unread: s.Unread, Gaps: s.Gaps, most: opts.Most, source: opts.Source,
	}
}

func (a *auditor) covers(namespace string) bool { return a.Namespace == "" || a.Namespace == namespace }

func (a *auditor) find(check Check, object workloads.Ref, message, cure string) {
	a.add(Finding{Check: check, Object: object, Message: message, Cure: cure})
}

func (a *auditor) add(f Finding) {
	if !slices.Contains(a.Ignore, f.Check) {
		a.findings = append(a.findings, f)
	}
}

// commandLine returns a command of the plugin about an object, which reads the same cluster or dump as the audit.
func commandLine(command, namespace, name string, source []string) string {
	return strings.Join(append([]string{"kubectl zonewise", command, "-n", screen.Quote(namespace), screen.Quote(name)}, source...), " ")
}

func (a *auditor) checkPods(w *workloads.Workload) {
	for _, r := range w.Replicas {
		if r.Pod == nil || a.OlderThan > 0 && a.Now.Sub(r.Pod.CreationTimestamp.Time) < a.OlderThan {
			continue
		}
		if diagnosis := a.Diagnose(r.Pod); diagnosis.State.NeedsCure() {
			a.add(Finding{Check: PodStuck, Object: workloads.RefTo(cluster.Pod, r.Pod), Message: diagnosis.Why, Cure: diagnosis.Cure, Command: diagnosis.Command})
		}
	}
}

// Print writes the findings, followed by a note if some resources could not be read.
func (r *Report) Print(s *screen.Screen) {
	r.printFindings(s)
	if len(r.Unread) > 0 {
		s.Say(0, screen.Yellow.Of(fmt.Sprintf("Not all was checked, for lack of %s: see the warnings.", screen.Some(r.Unread))))
	}
}

// printFindings groups the findings by check. If consecutive findings have the same cure, it prints the cure once.
func (r *Report) printFindings(s *screen.Screen) {
	read := fmt.Sprintf("%s, %s and %s", screen.Count(r.Nodes, "node"), screen.Count(r.Pods, "pod"), screen.Count(r.Claims, "claim"))
	if len(r.Findings) == 0 {
		s.Say(0, screen.Green.Of(fmt.Sprintf("No findings in a cluster of %s.", read)))
		return
	}
	for _, check := range Checks() {
		all := slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Check != check })
		if len(all) == 0 {
			continue
		}
		title := titles[check]
		s.Say(0, title.Style.Of(fmt.Sprintf("%s (%s)", title.Text, check)))
		shown := all[:min(len(all), cmp.Or(r.most, len(all)))]
		var commands []string
		for i, f := range shown {
			s.Say(2, screen.Bold.Of(f.Object.String()))
			s.Text(4, f.Message)
			if f.Command != "" && !slices.Contains(commands, f.Command) {
				commands = append(commands, f.Command)
			}
			if i+1 == len(shown) || shown[i+1].Cure != f.Cure {
				s.Item(2, screen.Green.Of("Cure:"), f.Cure)
				for _, command := range commands {
					s.Script(4, []string{command})
				}
				commands = nil
				s.Blank()
			}
		}
		if more := len(all) - len(shown); more > 0 {
			s.Text(2, fmt.Sprintf("And %d more. --all shows them.", more))
			s.Blank()
		}
	}
	s.Say(0, screen.Bold.Of(fmt.Sprintf("%s in a cluster of %s.", screen.Count(len(r.Findings), "finding"), read)))
	if first := r.Findings[0]; first.Check == PodStuck {
		s.Text(0, "For a pod's whole story:")
		s.Command(2, commandLine("why", first.Object.Namespace, first.Object.Name, r.source))
	}
}
