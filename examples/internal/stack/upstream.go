package stack

import (
	"encoding/json"
	"net/http"
)

// Echoed is Echo's reply: the request, and who cupo said was making it.
type Echoed struct {
	Method  string `json:"method"`
	Path    string `json:"path"`
	Key     string `json:"key,omitempty"`
	Account string `json:"account,omitempty"`
	Plan    string `json:"plan,omitempty"`
}

// Echo is an API that answers every request with 200 and an Echoed.
func Echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// Writing fails only when the client has gone.
	_ = json.NewEncoder(w).Encode(Echoed{
		Method: r.Method, Path: r.URL.Path,
		Key: r.Header.Get("X-Cupo-Key"), Account: r.Header.Get("X-Cupo-Account"), Plan: r.Header.Get("X-Cupo-Plan"),
	})
}
