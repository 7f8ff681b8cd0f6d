package counters_test

import (
	"testing"

	"github.com/cupo-ratelimit/cupo/counters"
)

// After an outage a replica reads all that the others admitted in it, at one go.
func TestAnOutageDoesNotSpoilTheSharesOfTheNext(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		const limit = 900
		a, storeA := c.faultyReplica()
		b, storeB := c.faultyReplica()
		next, m := inTurn(a, b), meter("key", counters.FirstRequest, "1d")
		inBoth, inSecond := single(m, "in both", limit), single(m, "in the second", limit)
		setDown := func(down bool) {
			storeA.down.Store(down)
			storeB.down.Store(down)
			c.clock.pass(sec)
		}
		wantAdmitted(t, 40, 40, next, inBoth)
		setDown(true)
		wantAdmitted(t, 400, 400, next, inBoth)
		setDown(false)
		wantAdmitted(t, 10, 10, next, inBoth)
		wantAdmitted(t, 40, 40, next, inSecond)

		for _, charge := range []counters.Charge{inBoth, inSecond} {
			setDown(true)
			atOnce(2*limit, func(int) { take(t, next(), charge) })
			setDown(false)
			used(t, a, charge)
			if got := used(t, b, charge); got < limit*9/10 || got > limit*11/10 {
				t.Errorf("%d were admitted, under a limit of %d", got, limit)
			}
		}
	})
}
