package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestSpreadStaysWithinEveryLimitHoweverFastItRuns(t *testing.T) {
	traffic := newTraffic(coreCases[0].resolved(1003))
	keys, accounts, writes := make([]int, 1003), make([]int, 1003), make([]int, 1003)
	for n := range traffic.budget() {
		key := traffic.caller(n)
		keys[key]++
		accounts[key/traffic.perAccount]++
		if traffic.isWrite(n) {
			writes[key]++
		}
	}
	most := limits{slices.Max(keys), slices.Max(accounts), slices.Max(writes)}
	if want := (limits{key: 119, account: 595, writes: 24}); most != want {
		t.Errorf("the busiest sent %+v, want %+v", most, want)
	}
}

func TestEachRoundHasAnotherCandidateGoFirst(t *testing.T) {
	b := &bench{settings: settings{Cases: []string{"hot"}, Rounds: 3, Keys: 100}, candidates: append(peers(""), cupo)}
	testkit.Must(t, b.chooseCases())
	var got []string
	for _, s := range b.schedule() {
		got = append(got, strings.TrimPrefix(s.candidate.name, "ratelimit-"))
	}
	if diff := cmp.Diff(strings.Fields("memcached redis cupo  redis cupo memcached  cupo memcached redis"), got); diff != "" {
		t.Error(diff)
	}
}
