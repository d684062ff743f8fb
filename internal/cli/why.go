package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/cli/why"
)

func (a *app) whyCommand() *cobra.Command {
	var from source
	cmd := &cobra.Command{
		Use:        "why POD",
		SuggestFor: []string{"explain", "describe"},
		Short:      "Explain what holds a pod, and what to do next",
		Long: `Explain what holds a pod: the chain from each claim to its zone, the spread
counts, each node's and NodeGroup's answer, and the request for a node. It works
on any scheduler's pods. If the pod is stuck, the status is 1.`,
		Example: `  kubectl zonewise why db-0 -n shop
  kubectl zonewise why shop/db-0 -f dump.yaml`,
		Args:              takes(1, 1, "the name of one pod"),
		ValidArgsFunction: a.completeObject(&from, map[schema.GroupVersionResource]string{v1.SchemeGroupVersion.WithResource("pods"): ""}),
		RunE: func(cmd *cobra.Command, args []string) error {
			namespace, err := a.namespace(&from)
			if err != nil {
				return err
			}
			if from.Subject = parsePod(args[0], namespace); from.Subject.Name == "" {
				return usageError(cmd, "why takes the name of one pod")
			}
			s, err := a.read(cmd.Context(), &from)
			if err != nil {
				return err
			}
			pod, err := choose(s.Subjects, (*v1.Pod).GetNamespace, fmt.Sprintf("pod %q", from.Subject.Name), from.Subject.Namespace)
			if err != nil {
				return err
			}
			explanation := analyse(a, func() *why.Report { return why.Explain(s, pod) })
			return a.print(explanation, explanation.State.NeedsCure())
		},
	}
	from.addFlags(cmd)
	return cmd
}

// parsePod accepts NAME, pod/NAME as kubectl prints it, or NAMESPACE/NAME as audit prints it.
func parsePod(arg, namespace string) types.NamespacedName {
	prefix, name, found := strings.Cut(strings.TrimSpace(arg), "/")
	switch {
	case !found:
		name = prefix
	case !slices.Contains([]string{"", "po", "pod", "pods"}, strings.ToLower(prefix)):
		namespace = prefix
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// choose picks one of the objects that match a name. If there are several, it takes the one
// in the namespace that was asked for, or else the one in "default".
func choose[T any](matches []T, namespaceOf func(T) string, what, asked string) (chosen T, err error) {
	var namespaces []string
	for _, match := range matches {
		if namespaces = append(namespaces, namespaceOf(match)); len(matches) == 1 || namespaceOf(match) == cmp.Or(asked, metav1.NamespaceDefault) {
			return match, nil
		}
	}
	switch {
	case len(matches) > 0:
		slices.Sort(namespaces)
		return chosen, fmt.Errorf("there is a %s in each of the namespaces %s: choose one with -n", what, screen.Some(namespaces))
	case asked == "":
		return chosen, fmt.Errorf("the dump has no %s: check the name", what)
	default:
		return chosen, fmt.Errorf("there is no %s in namespace %q: check the name, and -n", what, asked)
	}
}
