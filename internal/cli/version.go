package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"zonewise.dev/zonewise/internal/cli/screen"
	"zonewise.dev/zonewise/internal/version"
)

type release struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
}

func (r release) Print(s *screen.Screen) {
	s.Text(0, fmt.Sprintf("kubectl zonewise version %s %s", r.Version, r.Platform))
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this program's version", Args: takesNothing, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			return a.print(release{version.Version, runtime.GOOS + "/" + runtime.GOARCH}, false)
		},
	}
}
