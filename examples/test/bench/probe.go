package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// probeDirect sends the traffic's first request again, and returns how many the reply says that its key has made.
func (t *turn) probeDirect(ctx context.Context) (used int, err error) {
	var reply []byte
	probe, err := driver.GRPC(ctx, t.service, driver.Load{
		Addrs: t.env.addrs[:1], TLS: t.env.tls, Conns: 1, Streams: 1,
		Duration: time.Minute, Timeout: time.Minute, Count: 1,
		Request: t.traffic.from(0, t.encode),
		Reply:   func(_ int, message []byte) { reply = bytes.Clone(message) },
	})
	if err != nil {
		return 0, err
	}
	if probe.Statuses[http.StatusOK] != 1 {
		return 0, fmt.Errorf("a key within its limit was not admitted: %v %s", probe.Statuses, probe.Failure)
	}
	return t.used(reply)
}

// probeViaEnvoy is probeDirect for the module.
func (t *turn) probeViaEnvoy(ctx context.Context) (used int, err error) {
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(t.traffic.from(0, asHTTP)(nil, 0))))
	if err != nil {
		return 0, err
	}
	request.URL.Scheme, request.URL.Host, request.Close = "http", t.env.envoys[0].Addr, true
	response, err := new(http.Transport).RoundTrip(request.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("a key within its limit was not admitted: %s", response.Status)
	}
	return usedBy(response.Header)
}
