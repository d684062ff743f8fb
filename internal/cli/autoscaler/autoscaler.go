// Package autoscaler finds Cluster Autoscaler among a cluster's Deployments, and reads its flags.
package autoscaler

import (
	"cmp"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"zonewise.dev/zonewise/internal/cluster"
)

// Autoscaler is one Deployment of Cluster Autoscaler.
type Autoscaler struct {
	// Name is the Deployment's namespace/name.
	Name  string
	flags map[string][]string
}

// Find returns the cluster's Deployments of Cluster Autoscaler, sorted by name. It cannot
// find an autoscaler that the cloud provider runs, as on GKE and AKS.
func Find(view *cluster.View) []Autoscaler {
	var all []Autoscaler
	for _, deployment := range view.Deployments.List() {
		containers := deployment.Spec.Template.Spec.Containers
		if i := slices.IndexFunc(containers, isAutoscaler); i >= 0 {
			all = append(all, Autoscaler{cluster.Key(deployment.Namespace, deployment.Name), parse(slices.Concat(containers[i].Command, containers[i].Args))})
		}
	}
	slices.SortFunc(all, func(a, b Autoscaler) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func isAutoscaler(c v1.Container) bool {
	const program = "cluster-autoscaler"
	image, _, _ := strings.Cut(path.Base(c.Image), ":")
	return image == program || len(c.Command) > 0 && path.Base(c.Command[0]) == program
}

// parse reads --name=value and --name value, also inside the one argument of sh -c.
func parse(args []string) map[string][]string {
	flags := map[string][]string{}
	words := strings.Fields(strings.Join(args, " "))
	for i, word := range words {
		if !strings.HasPrefix(word, "--") {
			continue
		}
		name, value, hasValue := strings.Cut(word[2:], "=")
		if !hasValue && i+1 < len(words) && !strings.HasPrefix(words[i+1], "--") {
			value = words[i+1]
		}
		flags[name] = append(flags[name], strings.Trim(value, `"'`))
	}
	return flags
}

// Flag returns the value of a single-valued flag, or "" if it is not set. If the flag is repeated, the last value wins.
func (a Autoscaler) Flag(name string) string {
	if values := a.flags[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// List returns all values of a flag that may be repeated or comma-separated.
func (a Autoscaler) List(name string) []string {
	return strings.FieldsFunc(strings.Join(a.flags[name], ","), func(r rune) bool { return r == ',' })
}
