package keys

import (
	"errors"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// Mask returns text that an error may quote: whatever in it could be a secret is hidden.
func Mask(text string) string { return yamlfile.Mask(text) }

// ParseOverlap reads how long an old secret is still to work, as in 24h or 7d.
func ParseOverlap(text string) (time.Duration, error) { return yamlfile.ParseDuration(text) }

// ParseQuota reads a limit's number, written as it would be in the file.
func ParseQuota(text string) (quota Quota, err error) {
	err = yamlfile.Unmarshal(yamlfile.New("", []byte(text)), &quota)
	if errs, ok := errors.AsType[yamlfile.Errors](err); ok {
		err = errs[0]
	}
	return quota, err
}
