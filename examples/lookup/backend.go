package main

import (
	"crypto/subtle"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"net/http"
)

// An entry is the reply that cupo expects: one entry of keys.yaml, with its
// account's. A null is the same as a field left out.
type entry struct {
	ID              string  `json:"id"`
	Account         string  `json:"account"`
	Expires         *string `json:"expires"`
	AccountSettings struct {
		Plan *string `json:"plan"`
	} `json:"account_settings"`
}

const findKey = `
	SELECT k.id, k.account, k.expires, a.plan
	FROM api_keys k JOIN accounts a ON a.name = k.account
	WHERE k.sha256 = ? AND NOT k.revoked`

// backend is all that an API's own server needs in order to answer cupo.
func backend(db *sql.DB, token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "wrong token", http.StatusUnauthorized)
			return
		}
		var question struct {
			SHA256 string `json:"sha256"`
		}
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1024)).Decode(&question); err != nil || question.SHA256 == "" {
			http.Error(w, `expected {"sha256": "..."}`, http.StatusBadRequest)
			return
		}
		var key entry
		err := db.QueryRowContext(r.Context(), findKey, question.SHA256).Scan(&key.ID, &key.Account, &key.Expires, &key.AccountSettings.Plan)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			http.Error(w, "no such key", http.StatusNotFound)
		case err != nil:
			// Never a 404: cupo would forget the key, and turn a customer away.
			log.Print(err)
			http.Error(w, "the database failed", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(key) // it fails only if cupo has gone
		}
	}
}
