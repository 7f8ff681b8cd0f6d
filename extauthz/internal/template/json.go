package template

import "slices"

// A JSON is a JSON document with placeholders in its strings. It is built from
// left to right, so it keeps the order of the keys it was given.
type JSON struct{ pieces Text }

// Raw adds punctuation, a number, a boolean or null.
func (j *JSON) Raw(text string) {
	const worthJoining = 256 // beyond this, joining would make building quadratic
	if last := len(j.pieces) - 1; last >= 0 && j.pieces[last].field == none && len(j.pieces[last].json) < worthJoining {
		j.pieces[last].json += text
		return
	}
	j.pieces = append(j.pieces, piece{json: text})
}

// Key adds an object's key and its colon.
func (j *JSON) Key(name string) { j.Raw(`"` + string(appendEscaped(nil, name)) + `":`) }

// Value adds t as a string or, if it is one numeric placeholder, as a number.
func (j *JSON) Value(t Text) {
	if len(t) == 1 && t[0].field.numeric() {
		j.pieces = append(j.pieces, t[0])
		return
	}
	j.Raw(`"`)
	j.pieces = append(j.pieces, t...)
	j.Raw(`"`)
}

// HasMessage reports whether the document has {message}.
func (j *JSON) HasMessage() bool {
	return slices.ContainsFunc(j.pieces, func(p piece) bool { return p.field == message })
}

// Append appends the document with its placeholders filled in.
func (j *JSON) Append(dst []byte, v *Values) []byte { return j.pieces.append(dst, v, true) }
