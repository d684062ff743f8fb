// Package preflight decides whether an install of zonewise will work, or does.
// It imports access, the rules, book, plan, autoscaler, screen and snapshot.
package preflight

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/snapshot"
	"zonewise.dev/zonewise/internal/cluster"
)

// Kinds are what Run reads of a snapshot.
func Kinds() []cluster.Kind {
	return []cluster.Kind{cluster.Namespace, cluster.Node, cluster.Class, cluster.Deployment, cluster.NodeGroup}
}

// Status is how a check came out.
type Status string

// The statuses.
const (
	OK Status = "OK"
	// Warn works, but perhaps not as expected. It is also what could not be checked.
	Warn Status = "Warn"
	// Fail keeps zonewise, or its requests for nodes, from working.
	Fail Status = "Fail"
)

// Result is one thing that a check saw.
type Result struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Cure    string `json:"cure,omitempty"`
}

// Report has at least one result for each check.
type Report struct {
	Results []Result `json:"results"`
}

// Count returns the number of results with the status.
func (r *Report) Count(status Status) int {
	return len(slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool { return result.Status != status }))
}

type inspector struct {
	*snapshot.Snapshot
	client kubernetes.Interface
	// scheduler is nil before an install.
	scheduler *appsv1.Deployment

	check   string
	results []Result
}

// Run makes every check. It asks the API server about access, and writes nothing.
func Run(ctx context.Context, client kubernetes.Interface, s *snapshot.Snapshot) (*Report, error) {
	in := &inspector{Snapshot: s, client: client, scheduler: findScheduler(s.View)}
	for _, check := range []struct {
		name string
		run  func(context.Context) error
		// needs are kinds whose absence the check would take for a fact.
		needs []cluster.Kind
	}{
		{"Version", in.version, nil},
		{"CRDs", in.crds, nil},
		{"Scheduler", in.deployment, []cluster.Kind{cluster.Deployment}},
		{"Permissions", in.permissions, []cluster.Kind{cluster.Deployment}},
		{"Quotas", in.quotas, nil},
		{"Autoscaler", in.autoscalers, []cluster.Kind{cluster.Deployment}},
		{"Storage", in.storage, nil},
		{"NodeGroups", in.groups, []cluster.Kind{cluster.NodeGroup}},
	} {
		in.check = check.name
		const cure = "Run this as an administrator."
		if i := slices.IndexFunc(check.needs, func(kind cluster.Kind) bool { return slices.Contains(s.Denied, kind) }); i >= 0 {
			in.say(Warn, fmt.Sprintf("Not checked: you may not list %ss.", check.needs[i]), cure)
		} else if err := check.run(ctx); apierrors.IsForbidden(err) {
			in.say(Warn, screen.Sentence("not checked: "+err.Error()), cure)
		} else if err != nil {
			return nil, fmt.Errorf("checking %s: %w", check.name, err)
		}
	}
	return &Report{in.results}, nil
}

func (in *inspector) say(status Status, message, cure string) {
	in.results = append(in.results, Result{in.check, status, message, cure})
}

// otherwise passes the check, unless it has said something.
func (in *inspector) otherwise(message string) {
	if len(in.results) == 0 || in.results[len(in.results)-1].Check != in.check {
		in.say(OK, message, "")
	}
}

var styles = map[Status]screen.Style{OK: screen.Green, Warn: screen.Yellow, Fail: screen.Red}

// Print writes a row for each result.
func (r *Report) Print(s *screen.Screen) {
	var rows [][]screen.Span
	for _, result := range r.Results {
		rows = append(rows, []screen.Span{styles[result.Status].Of(string(result.Status)), screen.Bold.Of(result.Check), screen.Plain.Of(result.Message)})
		if result.Cure != "" {
			rows = append(rows, screen.Row(screen.Plain, "", "", "Cure: "+result.Cure))
		}
	}
	s.Table(0, 2, rows...)
	s.Blank()
	s.Say(0, screen.Bold.Of(fmt.Sprintf("%s, %s.", screen.Count(r.Count(Fail), "failure"), screen.Count(r.Count(Warn), "warning"))))
}
