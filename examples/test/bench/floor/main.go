// Floor is cupo's gRPC server with the decision left out: the least that cupo
// could cost. Its one argument is the address to listen on.
package main

import (
	"context"
	"log"
	"net"
	"os"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/server"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

// The headers of one of cupo's admissions, so that Envoy has the same work to do.
var (
	toClient = []wire.Header{
		wire.NewHeader("ratelimit-limit", "300"),
		wire.NewHeader("ratelimit-remaining", "300"),
		wire.NewHeader("ratelimit-reset", "60"),
	}
	toUpstream = []wire.Header{
		wire.NewHeader("x-cupo-key", "key-00000000"),
		wire.NewHeader("x-cupo-account", "account-00000000"),
		wire.NewHeader("x-cupo-policy", "tiered"),
	}
)

func admit(_ context.Context, _ time.Time, _ *wire.Request, response *wire.Response) observe.Decision {
	response.Allow()
	for _, h := range toClient {
		response.ClientHeader(h)
	}
	for _, h := range toUpstream {
		response.UpstreamHeader(h)
	}
	response.Remove("x-cupo-plan")
	response.Remove("x-cupo-verdict")
	return observe.Decision{}
}

func main() {
	server.TuneCollector()
	if len(os.Args) != 2 {
		log.Fatal("usage: floor HOST:PORT")
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(server.New(admit, server.Options{}).Serve(listener))
}
