package story

// Situations returns the stories in which zonewise must do no harm: it must leave the
// autoscaler its job, and cause no termination. The tests play them, and the demo does not.
func Situations() []*Story {
	return []*Story{
		launchThenOrdinary(), protectedLaunches(), rebalancedGroup(),
		preferredGroup(), preferredGroupInEachZone(), leastWaste(), fallback(), undescribedFallback(), daemonSets(), ordinaryDuringBoot(),
		besideEmptyNode(), besideExpendablePod(),
	}
}
