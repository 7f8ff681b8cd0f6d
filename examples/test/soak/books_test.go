package main

import "testing"

func TestTheBooksMayMissWritesInFlightAndHoldFailedRequestsButNoMore(t *testing.T) {
	for charged, right := range map[int]bool{96: false, 97: true, 102: true, 103: false} {
		if err := (books{charged: charged, admitted: 100, failed: 2, mayMiss: 3}).err(); (err == nil) != right {
			t.Errorf("with %d charged: %v", charged, err)
		}
	}
}
