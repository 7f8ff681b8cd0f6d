package main

import (
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestARatioIsOfMediansAndToThePeersBest(t *testing.T) {
	var r results
	for _, rate := range []float64{900, 10, 5000} {
		r.record("spread", "cupo", roleCupo, sample{perSecond: rate, cpu: 10}, nil)
	}
	r.record("spread", "fast", rolePeer, sample{perSecond: 300, cpu: 50}, nil)
	r.record("spread", "frugal", rolePeer, sample{perSecond: 100, cpu: 20}, nil)
	// With one set-up spoilt, the peer's best is unknown.
	r.record("hot", "cupo", roleCupo, sample{perSecond: 900, cpu: 10}, nil)
	r.record("hot", "frugal", rolePeer, sample{perSecond: 100, cpu: 20}, nil)
	r.record("hot", "fast", rolePeer, nil, io.ErrUnexpectedEOF)
	r.record("hot", "fast", rolePeer, sample{perSecond: 300, cpu: 50}, nil)
	r.record("e2e", "cupo", roleCupo, sample{cpu: 150}, nil)
	r.record("e2e", "fast", rolePeer, sample{cpu: 200}, nil)
	r.record("e2e", "no-filter", roleNoFilter, sample{cpu: 100}, nil)
	r.compare()
	if diff := cmp.Diff([]ratio{
		{Role: roleCupo, Case: "spread", Metric: perSecond, Target: 3, Value: 3, Peer: "fast", Met: true},
		{Role: roleCupo, Case: "spread", Metric: cpu, Target: 1.0 / 3, Value: 0.5, Peer: "frugal"},
		{Role: roleCupo, Case: "e2e", Metric: addedCPU, Target: 0.75, Value: 0.5, Peer: "fast", Met: true},
	}, r.Ratios); diff != "" {
		t.Error(diff)
	}
}

func TestARatioToTheBaselineNeedsFiguresFromBoth(t *testing.T) {
	var r results
	r.record("spread", "cupo", roleCupo, sample{perSecond: 900, cpu: 10}, nil)
	r.record("spread", "baseline", roleBaseline, sample{perSecond: 600, cpu: 20}, nil)
	r.record("hot", "cupo", roleCupo, sample{perSecond: 900, cpu: 10}, nil)
	r.record("hot", "baseline", roleBaseline, nil, io.ErrUnexpectedEOF)
	r.record("serial", "baseline", roleBaseline, sample{perSecond: 600, cpu: 20}, nil)
	r.compare()
	if diff := cmp.Diff([]baselineRatio{{"spread", sample{perSecond: 1.5, cpu: 0.5}}}, r.BaselineRatios); diff != "" {
		t.Error(diff)
	}
}
