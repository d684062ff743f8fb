// Package property holds zonewise to the in-tree plugins, and its indexes to
// plain scans, on random clusters. It is one package so that the scheduler
// framework is linked once.
//
// The seed is fixed. Search further with -rapid.seed=0, which picks one at random, and with -rapid.checks.
package property
