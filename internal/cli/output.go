package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"sigs.k8s.io/yaml"

	"zonewise.dev/zonewise/internal/cli/screen"
)

// format is the value of --output. The zero value is text.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if *f = format(strings.ToLower(value)); *f != formatJSON && *f != formatYAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// report is a command's answer. Its exported fields are what JSON and YAML show.
type report interface{ Print(*screen.Screen) }

// print writes the report in the chosen format. If hasFindings is set and the write succeeded, it returns errFindings.
func (a *app) print(r report, hasFindings bool) error {
	var err error
	if a.format == "" {
		s := screen.New(a.Out)
		r.Print(s)
		err = s.Flush()
	} else {
		err = a.encode(r)
	}
	if err == nil && hasFindings {
		return errFindings
	}
	return err
}

func (a *app) encode(value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// Escape before converting to YAML, because the YAML parser rejects some control characters that JSON allows.
	text = []byte(screen.EscapeLines(string(text)) + "\n")
	if a.format == formatYAML {
		if text, err = yaml.JSONToYAML(text); err != nil {
			return err
		}
	}
	_, err = io.WriteString(a.Out, screen.EscapeLines(string(text)))
	return err
}

// warn writes each warning to standard error as one unwrapped line, so that a command in it can be copied.
func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		_, _ = io.WriteString(a.ErrOut, "warning: "+screen.OneLine(warning)+"\n") // There is nowhere to report a failure.
	}
}
