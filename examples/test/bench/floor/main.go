// Floor is cupo's gRPC server with the decision left out: the least that cupo
// could cost. Its one argument is the address to listen on.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/cupo-ratelimit/cupo/cmd/cupo/gc"
	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver"
)

// admitAll answers every request like one of cupo's admissions, so that Envoy has the same work to do.
type admitAll struct{}

func (admitAll) Check(_ context.Context, _ *check.Request, out *check.Reply) extauthz.Summary {
	out.Reset()
	out.Status = http.StatusOK
	out.Client.Add("ratelimit-limit", "300")
	out.Client.Add("ratelimit-remaining", "300")
	out.Client.Add("ratelimit-reset", "60")
	out.Upstream.Add("x-cupo-key", "key-00000000")
	out.Upstream.Add("x-cupo-account", "account-00000000")
	out.Upstream.Add("x-cupo-policy", "tiered")
	out.Remove = append(out.Remove, "x-cupo-plan", "x-cupo-verdict")
	return extauthz.Summary{Outcome: extauthz.Allowed}
}

func (admitAll) Refused(extauthz.Outcome) {}

func main() {
	gc.Tune(gc.ServerHeadroom)
	if len(os.Args) != 2 {
		log.Fatal("usage: floor HOST:PORT")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(grpcserver.New(admitAll{}, grpcserver.Options{}).Serve(listener))
}
