package metrics

import "k8s.io/component-base/metrics"

// Series is the samples of a gauge with two labels, as they were last set.
type Series map[[2]string]int

// Replace sets the samples that have changed and deletes those that are gone. It avoids GaugeVec.Reset, after which a
// scrape could find the gauge empty.
func (s *Series) Replace(gauge *metrics.GaugeVec, next Series) {
	for labels := range *s {
		if _, stays := next[labels]; !stays {
			gauge.DeleteLabelValues(labels[:]...)
		}
	}
	for labels, value := range next {
		if last, known := (*s)[labels]; !known || last != value {
			gauge.WithLabelValues(labels[:]...).Set(float64(value))
		}
	}
	*s = next
}
