package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/secretfile"
)

// ReadToken reads the admin token from a file, less any space around it. With
// no path there is no token.
func ReadToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	token, err := secretfile.ReadToken(path)
	if err != nil {
		return "", fmt.Errorf("admin token: %w; make one with: openssl rand -hex 32", err)
	}
	return token, nil
}

// sameToken compares digests, so that its time shows neither the token nor its length.
func sameToken(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
