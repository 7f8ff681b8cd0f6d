package testkit

import (
	"io"
	"net/http"
	"slices"
	"testing"
)

// A Response is an HTTP response whose body has been read.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Get is Send for a GET with the default client.
func Get(t testing.TB, url string, headerPairs ...string) Response {
	t.Helper()
	return Send(t, http.DefaultClient, http.MethodGet, url, headerPairs...)
}

// Send makes a request with no body, and ends the test if it gets no response.
// headerPairs are names and values in turn.
func Send(t testing.TB, client *http.Client, method, url string, headerPairs ...string) Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	Must(t, err)
	for pair := range slices.Chunk(headerPairs, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := client.Do(request)
	Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(t, err)
	return Response{response.StatusCode, response.Header, string(body)}
}
