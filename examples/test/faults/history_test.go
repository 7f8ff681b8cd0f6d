//go:build !short

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

var seed = flag.Uint64("seed", 1, "chooses the requests and latencies of the histories")

// A history is of one account, in one window. Its keys together can ask for more than it has.
const keysInAccount, keyLimit, accountLimit, accounts = 3, 60, 150, 3

var (
	algorithms = []string{"first-request", "calendar", "sliding", "bucket"}
	costs      = []int{0, 1, 1, 1, 1, 3}
)

// A spend is a request in a history.
type spend struct{ key, cost int }

// oneLimiter is what the replicas must be indistinguishable from.
var oneLimiter = porcupine.Model{
	Init: func() any { return [keysInAccount]int{} },
	Step: func(state, input, output any) (bool, any) {
		used, request, answer := state.([keysInAccount]int), input.(spend), output.(Answer)
		used[request.key] += request.cost
		total := 0
		for _, n := range used {
			total += n
		}
		if used[request.key] > keyLimit || total > accountLimit {
			return answer.Status == http.StatusTooManyRequests, state
		}
		return answer == Answer{http.StatusOK, keyLimit - used[request.key]}, used
	},
}

// historyOptions has a policy for each algorithm, with a window too long to turn or refill.
// Replies describe the key's limit, as oneLimiter expects.
func historyOptions() stack.Options {
	var config strings.Builder
	config.WriteString("policies:\n")
	for _, algorithm := range algorithms {
		fmt.Fprintf(&config, `  %s:
    algorithm: %[1]s
    report: first
    limits: [{name: key, per: key, limit: %d, window: 360d}, {name: account, per: account, limit: %d, window: 360d}]
    costs: [{match: {paths: [/0]}, cost: 0}, {match: {paths: [/3]}, cost: 3}]
`, algorithm, keyLimit, accountLimit)
	}
	var keys []stack.Key
	for n := range accounts * keysInAccount {
		keys = append(keys, stack.NewKey(key(n), fmt.Sprint("account", n/keysInAccount)))
	}
	return stack.Options{Config: config.String(), Keys: stack.KeysYAML(keys...), Replicas: 3, NoEnvoy: true}
}

// record has three callers on each replica spend an account's quota at once.
func (s *env) record(policy string, account int, random *rand.Rand) []porcupine.Operation {
	began := time.Now()
	byCaller := make([][]porcupine.Operation, 3*len(s.direct))
	var callers sync.WaitGroup
	for caller := range byCaller {
		random := rand.New(rand.NewPCG(random.Uint64(), 0))
		callers.Go(func() {
			for range 20 {
				// The first key asks twice as often, so it meets its own limit and the others the account's.
				in := spend{key: random.IntN(keysInAccount+1) % keysInAccount, cost: costs[random.IntN(len(costs))]}
				request := Request(policy, key(account*keysInAccount+in.key), fmt.Sprint("/", in.cost))
				op := porcupine.Operation{ClientId: caller, Input: in, Call: int64(time.Since(began))}
				op.Output = s.direct[caller%len(s.direct)].ask(request)
				op.Return = int64(time.Since(began))
				byCaller[caller] = append(byCaller[caller], op)
			}
		})
	}
	callers.Wait()
	return slices.Concat(byCaller...)
}

func TestHistoriesOfThreeReplicasAreLinearizable(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, historyOptions())
	random := rand.New(rand.NewPCG(*seed, 0))
	refusals := 0
	for _, algorithm := range algorithms {
		for account := range accounts {
			for _, link := range links {
				link.Restore()
				latency := time.Duration(random.IntN(4)) * time.Millisecond
				testkit.Must(t, link.Slow(latency, latency))
			}
			history := s.record(algorithm, account, random)
			if result := porcupine.CheckOperationsTimeout(oneLimiter, history, longTimeout); result != porcupine.Ok {
				t.Fatalf("%s, with -seed %d: the history is %s:\n%+v", algorithm, *seed, result, history)
			}
			for _, op := range history {
				if op.Output.(Answer).Status == http.StatusTooManyRequests {
					refusals++
				}
			}
		}
	}
	conflicts, appends := 0, 0
	for i := range s.Replicas {
		conflicts, appends = conflicts+s.metric(i, "cupo_conflicts_total"), appends+s.metric(i, "cupo_appends_total")
	}
	if t.Logf("%d refusals, %d conflicts, %d appends", refusals, conflicts, appends); min(refusals, conflicts, appends) == 0 {
		t.Error("the histories were too easy")
	}
}

func TestTheCheckerRejectsReplicasThatEachCountAlone(t *testing.T) {
	t.Parallel()
	o := historyOptions()
	o.InProcess = true
	history := start(t, o).record("sliding", 0, rand.New(rand.NewPCG(*seed, 0)))
	if result := porcupine.CheckOperationsTimeout(oneLimiter, history, longTimeout); result != porcupine.Illegal {
		t.Errorf("the history is %s", result)
	}
}

func TestTheCheckerTellsRightHistoriesFromWrong(t *testing.T) {
	refused := Answer{http.StatusTooManyRequests, 0}
	passed := func(remaining int) Answer { return Answer{http.StatusOK, remaining} }
	for name, c := range map[string]struct {
		first, second Answer
		cost          int
		overlap, want bool
	}{
		"in order":                      {passed(59), passed(58), 1, false, true},
		"overtaken while both are open": {passed(58), passed(59), 1, true, true},
		"overtaken after it ended":      {passed(58), passed(59), 1, false, false},
		"a lost count":                  {passed(59), passed(59), 1, true, false},
		"a doubled count":               {passed(59), passed(57), 1, true, false},
		"a refusal with quota left":     {passed(59), refused, 1, true, false},
		"a refusal with none left":      {passed(0), refused, keyLimit, true, true},
		"one too many":                  {passed(0), passed(0), keyLimit, true, false},
	} {
		history := []porcupine.Operation{
			{Input: spend{cost: c.cost}, Output: c.first, Call: 0, Return: 10},
			{Input: spend{cost: c.cost}, Output: c.second, Call: 20, Return: 30},
		}
		if c.overlap {
			history[0].Return = 25
		}
		if got := porcupine.CheckOperations(oneLimiter, history); got != c.want {
			t.Errorf("%s: the checker says %t", name, got)
		}
	}
}
