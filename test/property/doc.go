// Package property holds zonewise to the in-tree plugins, and its indexes to
// plain scans, on random clusters. It is one package so that the scheduler
// framework is linked once.
//
// A failure prints its seed. Replay it with -rapid.seed, and search longer with -rapid.checks.
package property
