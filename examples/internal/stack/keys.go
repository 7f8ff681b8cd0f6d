package stack

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// A Key is an entry of keys.yaml, with its secret.
type Key struct {
	ID, Account, Secret string
	// Fields are more of the entry, in YAML: "limits: {tiered.key: 5}, expires: 2030-01-01".
	Fields string
}

// NewKey returns a key whose secret is SecretOf its id. The account may be empty.
func NewKey(id, account string) Key { return Key{ID: id, Account: account, Secret: SecretOf(id)} }

// SecretOf returns the secret of the key that NewKey makes for an id.
func SecretOf(id string) string { return "secret-of-" + id + "-0123456789abcdef" }

// KeysYAML returns the text of a keys.yaml. An accounts section may be added to its end.
func KeysYAML(keys ...Key) string {
	if len(keys) == 0 {
		return "keys: []\n"
	}
	var text strings.Builder
	text.WriteString("keys:\n")
	for _, key := range keys {
		fmt.Fprintf(&text, "  - {id: %q, sha256: %q", key.ID, Hash(key.Secret))
		if key.Account != "" {
			fmt.Fprintf(&text, ", account: %q", key.Account)
		}
		if key.Fields != "" {
			text.WriteString(", " + key.Fields)
		}
		text.WriteString("}\n")
	}
	return text.String()
}

// Hash returns a secret as keys.yaml holds it.
func Hash(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }
