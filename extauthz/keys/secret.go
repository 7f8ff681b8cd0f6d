package keys

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"unsafe"

	"github.com/google/jsonschema-go/jsonschema"
)

// A Digest is the SHA-256 of a secret, which is all that cupo keeps of it.
type Digest [sha256.Size]byte

// NewSecret is a random secret of 130 bits. Its prefix lets a scanner find it
// where it has leaked.
func NewSecret() string { return "cupo_" + rand.Text() }

var newSecretSyntax = regexp.MustCompile(`^cupo_[A-Z2-7]{26}$`)

// IsSecret reports whether text is one of the set's secrets, or has the form of a [NewSecret].
func (s *Set) IsSecret(text string) bool {
	key, _ := s.Find(DigestOf(text))
	return key != nil || strings.HasPrefix(text, "cupo_") && newSecretSyntax.MatchString(text)
}

// DigestOf hashes a secret.
func DigestOf(secret string) Digest {
	// Sum256 only reads, and a copy of a long token would be an allocation.
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(secret), len(secret)))
}

// String is the digest in lower-case hex.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// UnmarshalText reads hex in either case. Its error never quotes the text,
// which may be a secret pasted by mistake.
func (d *Digest) UnmarshalText(text []byte) error {
	// PostgreSQL prints bytes after \x, and other databases after 0x.
	digits := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(string(text)), `\x`), "0x")
	decoded, err := hex.DecodeString(digits)
	if err != nil || len(decoded) != len(d) {
		return errors.New(`not 64 hex digits; write the secret's SHA-256, from: printf %s "$SECRET" | sha256sum`)
	}
	if *d = Digest(decoded); *d == emptyDigest {
		return errors.New("this is the SHA-256 of an empty secret; hash the real one")
	}
	return nil
}

var emptyDigest = DigestOf("")

// JSONSchema describes a digest in hex.
func (Digest) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Pattern: `^(\\x|0x)?[0-9a-fA-F]{64}$`}
}
