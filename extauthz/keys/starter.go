package keys

import (
	"fmt"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// Preamble is the start of a new keys file.
const Preamble = `# API keys, as the SHA-256 of each secret. Edit this file by hand or with
# "cupo keys"; a running server takes up the change by itself.
keys:
`

// FileMode is the mode of a new keys file.
const FileMode = 0o600

// Starter is a first keys file with one key, and that key's secret.
func Starter(id string) (text []byte, secret string) {
	secret = NewSecret()
	return fmt.Appendf(nil, "%s  - {id: %s, sha256: %s}\n", Preamble, yamlfile.Quote(id), yamlfile.Quote(DigestOf(secret).String())), secret
}
