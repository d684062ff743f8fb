package cli

import (
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

// sourceFlags are the flags that select the cluster or dump to read. Their values get
// printed, so flags that hold a secret, such as --token, must not be added.
var sourceFlags = []string{"filename", "kubeconfig", "context", "cluster", "server", "user", "as", "as-group", "limits", "zone-key", "scheduler-name"}

// repeatSource returns the sourceFlags that the user set, quoted for a shell. audit appends
// them to the `why` command that it suggests, so that it reads the same cluster or dump.
func repeatSource(flags *pflag.FlagSet) (words []string) {
	for _, name := range sourceFlags {
		flag := flags.Lookup(name)
		if flag == nil || !flag.Changed {
			continue
		}
		spelt, values := "--"+name, []string{flag.Value.String()}
		if flag.Shorthand != "" {
			spelt = "-" + flag.Shorthand
		}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			words = append(words, spelt, quote(value))
		}
	}
	return words
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote quotes the value, if necessary, so that a POSIX shell reads it as one word.
func quote(value string) string {
	if plainWord.MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}
