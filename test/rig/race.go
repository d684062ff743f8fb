package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// racePrefix begins the name of each file that the race detector writes. It adds the process's ID.
const racePrefix = "race"

// raceOptions makes a program that was built with -race write its reports to a file. Its exit
// status would not show them, because most processes of a test are killed. Other programs ignore it.
func (c *Cluster) raceOptions() string {
	return `GORACE=log_path="` + filepath.Join(c.logs, racePrefix) + `"`
}

// races returns the race detector's reports on all the processes that the cluster has had.
func (c *Cluster) races() error {
	files, err := os.ReadDir(c.logs)
	errs := []error{err}
	for _, file := range files {
		if pid, ok := strings.CutPrefix(file.Name(), racePrefix+"."); ok {
			errs = append(errs, fmt.Errorf("the race detector reports on process %s:\n%.20000s", pid, readLog(filepath.Join(c.logs, file.Name()))))
		}
	}
	return errors.Join(errs...)
}
