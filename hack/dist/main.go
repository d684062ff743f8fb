// Command dist packs built binaries into what a release consists of: archives,
// the Helm chart, an OCI image and checksums. It needs no Docker daemon and no
// base image, and the same input gives the same bytes. It is a module of its
// own, so that the scheduler does not depend on a registry client.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

const usage = `usage: dist pack -version VERSION -platforms 'OS/ARCH ...' -binaries DIR -source DIR -out DIR
       dist push -version VERSION -registry HOST/PATH -out DIR`

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout io.Writer) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	var r release
	flags := flag.NewFlagSet("dist", flag.ContinueOnError)
	flags.SetOutput(io.Discard) // main prints the error.
	flags.Func("version", "the release's version", r.setVersion)
	flags.Func("platforms", "OS/ARCH pairs, separated by spaces or commas", r.setPlatforms)
	flags.StringVar(&r.binaries, "binaries", "", "the folder that holds OS/ARCH/PROGRAM")
	flags.StringVar(&r.source, "source", "", "the checkout")
	flags.StringVar(&r.out, "out", "", "the folder of the release")
	registry := flags.String("registry", "", "where to push, such as registry.example.com/platform")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	switch {
	case r.version == "" || r.out == "":
		return errors.New(usage)
	case args[0] == "pack" && len(r.platforms) > 0:
		return r.pack(stdout)
	case args[0] == "push":
		return r.push(*registry, stdout)
	default:
		return errors.New(usage)
	}
}
