package cli

import (
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

// sourceFlags choose what a command reads. Those that hold a secret, such as --token, are not among them.
var sourceFlags = []string{"filename", "kubeconfig", "context", "cluster", "server", "user", "as", "as-group", "limits", "zone-key", "scheduler-name"}

// repeatSource returns the words by which another command would read what this one does.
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

// quote makes one word of the value for a POSIX shell.
func quote(value string) string {
	if plainWord.MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}
