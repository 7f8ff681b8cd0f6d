package yamlfile

import (
	"regexp"
	"strings"
)

// Errors reach logs and the status page, and people paste secrets in the wrong
// places. This file keeps what may be a secret out of an error. The line number
// still says where to look.

// hidden stands in for text that may be a secret.
const hidden = "(hidden)"

// longestShown is the most bytes without a space that an error repeats.
const longestShown = 200

var (
	nonSpaces = regexp.MustCompile(`[^\s"']+`)
	// Shorter runs of letters and digits, such as k8s or v1beta1, are common in names.
	longRun = regexp.MustCompile(`[[:alnum:]]{8,}`)
	// A word, or words in camelCase, perhaps with a small number at the end; or a number, up to a time in milliseconds.
	words = regexp.MustCompile(`^(([A-Z]{0,4}[a-z]{2,15})([A-Z][a-z]{2,15})*([A-Z][a-z]|[A-Z]{2,4})?|[A-Z]{2,13})\d{0,3}$|^\d{1,13}$`)
	// Short groups of letters and digits, as licence keys have.
	groups = regexp.MustCompile(`([[:alnum:]]*\d[[:alnum:]]*[-_+]){3}[[:alnum:]]{3}`)
)

// Mask is text without whatever in it looks like a secret: anything between
// spaces that is random or very long, where a name would be made of words.
func Mask(text string) string {
	return nonSpaces.ReplaceAllStringFunc(text, func(piece string) string {
		if looksSecret(piece) {
			return hidden
		}
		return piece
	})
}

func looksSecret(text string) bool {
	if len(text) > longestShown || groups.MatchString(text) {
		return true
	}
	for _, run := range longRun.FindAllString(text, -1) {
		if !words.MatchString(run) {
			return true
		}
	}
	return false
}

// MaskValue is a stricter [Mask], for text that was meant to be something short,
// such as a number or one of a few words. A passphrase does not look random.
func MaskValue(text string) string {
	const shortestSecret = 16
	if len(text) >= shortestSecret {
		return hidden
	}
	return Mask(text)
}

var quotation = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// masked hides each secret that the problem quotes, there and in the fix. Text
// outside quotes is left alone: it is cupo's own, or the path of a file.
func (e Error) masked() Error {
	for _, quoted := range quotation.FindAllString(e.Problem, -1) {
		for _, piece := range nonSpaces.FindAllString(quoted, -1) {
			if looksSecret(piece) {
				e.Problem, e.Fix = strings.ReplaceAll(e.Problem, piece, hidden), strings.ReplaceAll(e.Fix, piece, hidden)
			}
		}
	}
	return e
}
