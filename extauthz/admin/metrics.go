package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/cupo-ratelimit/cupo/extauthz/lookup"
)

// A collector exports the figures that other packages keep, read at each scrape.
type collector struct{ *server }

// Describe is empty, which has the registry check the metrics as they are gathered.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name string, value float64, labels prometheus.Labels, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
	}
	counter := func(name string, value uint64, help string) {
		emit(prometheus.CounterValue, name, float64(value), nil, help)
	}
	gauge := func(name string, value int64, labels prometheus.Labels, help string) {
		emit(prometheus.GaugeValue, name, float64(value), labels, help)
	}

	gauge("cupo_build_info", 1, prometheus.Labels{"version": c.Version}, "Always 1.")
	for _, node := range c.Nodes() {
		var up int64
		if node.Up {
			up = 1
		}
		gauge("cupo_memcached_up", up, prometheus.Labels{"address": node.Name}, "1 while this replica can use the node.")
	}

	stats := c.Limiter.Stats()
	counter("cupo_commits_total", stats.Commits, "Writes that memcached accepted.")
	counter("cupo_conflicts_total", stats.Conflicts, "Writes that another replica's got ahead of.")
	counter("cupo_appends_total", stats.Appends, "Commits that were appended to a contended item.")
	counter("cupo_local_decisions_total", stats.LocalDecisions, "Requests decided without memcached, as no node was left.")
	counter("cupo_refills_total", stats.Refills, "Items that a node lacked, written from this replica's copy.")
	counter("cupo_bad_items_total", stats.BadItems, "Reads of an item that is damaged, or of a newer format.")
	counter("cupo_clock_skews_total", stats.ClockSkews, "Items found written more than 5 s in the future.")
	counter("cupo_evictions_total", stats.Evictions, "Items that this replica forgot, to stay within --counter-memory.")
	gauge("cupo_items", stats.Items, nil, "Items of which this replica holds a copy.")
	gauge("cupo_item_bytes", stats.Bytes, nil, "The memory that those copies take.")

	_, directory := c.Current()
	if directory.Set != nil {
		gauge("cupo_keys", int64(directory.Set.Len()), nil, "Entries in the keys file in force.")
	}
	if client, ok := directory.Lookup.(*lookup.Client); ok {
		stats := client.Stats()
		for result, count := range map[string]uint64{"found": stats.Found, "unknown": stats.NotFound, "failed": stats.Failed} {
			emit(prometheus.CounterValue, "cupo_lookups_total", float64(count), prometheus.Labels{"result": result}, "Questions put to the lookup backend.")
		}
		counter("cupo_lookups_late_total", stats.Late, "Answers that came after the lookup's timeout, and were kept for the next request.")
		counter("cupo_lookups_mismatched_total", stats.Mismatched, "Answers with a setting that can't apply, such as a plan, limit or policy that does not exist.")
		counter("cupo_lookups_turned_away_total", stats.TurnedAway, "Requests with an unseen key that were refused to spare the backend.")
		counter("cupo_lookups_stale_total", stats.ServedStale, "Requests let in on an answer older than the lookup's ttl.")
		gauge("cupo_lookups_cached", int64(stats.Cached), nil, "Looked-up keys that this replica remembers.")
	}
}
