package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const token = "a-token-for-the-backend"

func TestTheBackendAnswersOnlyToItsToken(t *testing.T) {
	reply := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/keys", strings.NewReader(`{"sha256": "00"}`))
	request.Header.Set("Authorization", "Bearer another")
	if backend(nil, token)(reply, request); reply.Code != http.StatusUnauthorized {
		t.Fatal(reply.Code)
	}
}
