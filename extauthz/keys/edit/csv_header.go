package edit

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// A layout is the column of each value, or -1.
type layout struct {
	id, secret, account, expires int
	width                        int
	hashed                       bool           // the secret's column holds its SHA-256
	statusColumns                []statusColumn // the columns left out that may end a key
}

var (
	idHeading      = regexp.MustCompile(`^((api)?key)?(id|name)$`)
	secretHeading  = regexp.MustCompile(`^((api|secret|access)?(key|token)|(api|key)?secret|password)$`)
	hashHeading    = regexp.MustCompile(`^((api)?key|secret|token)?(sha256|hash|digest)$`)
	accountHeading = regexp.MustCompile(`^(account|customer|tenant|org)(id|name)?$`)
	notInHeading   = regexp.MustCompile(`[\s\x{a0}_#?.-]`)
)

// normalized is a heading without the case and punctuation that exports differ in.
func normalized(heading string) string {
	return notInHeading.ReplaceAllString(strings.ToLower(heading), "")
}

func (r row) column(heading *regexp.Regexp) int {
	return slices.IndexFunc(r.cells, func(cell string) bool { return heading.MatchString(normalized(cell)) })
}

// repeats reports whether r is the header again, as in exports that were joined.
func (r row) repeats(header row) bool {
	return slices.EqualFunc(r.cells, header.cells, strings.EqualFold)
}

// readHeader takes any header off the rows. A header or a total that is taken
// for a key makes a secret that anyone can guess, so any doubt is an error.
func readHeader(rows []row, options CSVOptions) (l layout, rest []row, errs yamlfile.Errors) {
	l = layout{id: 0, secret: 1, account: 2, expires: -1, width: 3, hashed: options.Hashed}
	first := slices.IndexFunc(rows, func(r row) bool { return len(r.cells) > 1 }) // after any title
	if first < 0 {
		return l, rows, nil
	}
	header := rows[first]
	isHeader := options.Columns != (Columns{})
	if isHeader {
		l, errs = options.Columns.layout(header, options.Hashed)
	} else if named, ok, problems := knownLayout(header, options.Hashed); ok {
		l, isHeader, errs = named, true, problems
	}
	switch {
	case errs != nil:
		return l, nil, errs
	case isHeader:
		rows = slices.DeleteFunc(rows[first+1:], func(r row) bool { return r.repeats(header) })
		if !l.hashed && hashHeading.MatchString(normalized(header.cell(l.secret))) {
			errs.Add(header.Position, "the header says that these are hashes", "add --hashed")
		}
	case couldBeHeader(header, rows[first+1:]):
		errs.Add(header.Position, "this row could be a header, and a header must not become a key",
			"if it is one, name its columns, as in --columns id=NAME,secret=NAME; if it is a key, put the line id,secret,account above it")
		return l, nil, errs
	}
	return l, rows, append(errs, l.findNonKeys(rows)...)
}

// knownLayout reads a header that has the usual names for cupo's columns.
func knownLayout(header row, hashed bool) (l layout, isHeader bool, errs yamlfile.Errors) {
	l = layout{
		id: header.column(idHeading), secret: max(header.column(secretHeading), header.column(hashHeading)), account: header.column(accountHeading),
		expires: -1, width: len(header.cells), hashed: hashed,
	}
	known := 0
	for _, column := range []int{l.id, l.secret, l.account} {
		if column >= 0 {
			known++
		}
	}
	switch {
	case known <= 1 && l.secret != 1:
		return l, false, nil
	case known < l.width: // a column such as "revoked" must not be dropped in silence
		errs.Add(header.Position, "the header has a column that cupo does not know", "name those to use, as in --columns id=NAME,secret=NAME,account=NAME")
	case l.id < 0 || l.secret < 0:
		errs.Add(header.Position, "the header lacks the id or the secret", "export both columns")
	}
	return l, true, errs
}

var (
	// numberedTerm is a word with digits in it that headings and titles use.
	numberedTerm = regexp.MustCompile(`(?i)(sha|base|md|oauth|utf|aes|uuid|[^[:alnum:]]v)[_-]?\d{1,3}|\d{4}-\d\d-\d\d([T_-][\d:.-]+Z?)?`)
	randomPart   = regexp.MustCompile(`\d[[:alpha:]]+\d|\d{10}|[[:xdigit:]]{16}|[[:xdigit:]]{8}-[[:xdigit:]]{4}-|([[:lower:]][[:upper:]][[:alnum:]]?){5}|^cupo_[A-Z2-7]{26}$`)
	brokenCase   = regexp.MustCompile(`[a-z][A-Z][a-z]?[A-Z\d]`) // a capital that starts no word
	twoDigits    = regexp.MustCompile(`\d.*\d`)
	unspaced     = regexp.MustCompile(`^[!-~]+$`)
	number       = regexp.MustCompile(`^\d{3,}$`)
	aCount       = regexp.MustCompile(`^\d{1,7}$`)
	secretWord   = regexp.MustCompile(`(?i)key|secret|token|credential|password`)
	idWord       = regexp.MustCompile(`(?i)(id|name|user|consumer|customer|client)$`)
)

// looksRandom reports whether text is surely not a heading, in any language.
func looksRandom(text string) bool {
	return unspaced.MatchString(text) &&
		(randomPart.MatchString(numberedTerm.ReplaceAllString(text, " ")) || len(brokenCase.FindAllString(text, 3)) == 3)
}

// couldBeHeader examines a first row with no names that cupo knows. No list of
// names is complete, so the row is a key only if its secret shows it to be one.
func couldBeHeader(first row, others []row) bool {
	secret := first.cell(1)
	switch {
	case looksRandom(secret), number.MatchString(secret):
		return false
	case !unspaced.MatchString(secret), slices.ContainsFunc(others, func(r row) bool { return looksRandom(r.cell(1)) }):
		return true
	}
	// No secret looks random, so a person made them up. The first is then taken for
	// a secret if it has two digits, or resembles the next row's.
	return !twoDigits.MatchString(numberedTerm.ReplaceAllString(secret, " ")) && (len(others) == 0 || !sameStem(secret, others[0].cell(1)))
}

// sameStem reports whether two texts have one length, and mostly the same characters.
func sameStem(a, b string) bool {
	if len(a) != len(b) || a == b {
		return false
	}
	same := 0
	for i := range len(a) {
		if a[i] == b[i] {
			same++
		}
	}
	return 2*same > len(a)
}

// findNonKeys finds a total, or another export's header, among rows of random secrets.
func (l layout) findNonKeys(rows []row) (errs yamlfile.Errors) {
	if !slices.ContainsFunc(rows, func(r row) bool { return looksRandom(r.cell(l.secret)) }) {
		return nil
	}
	for i, r := range rows {
		switch secret := r.cell(l.secret); {
		case i == len(rows)-1 && aCount.MatchString(secret) && isTotal(r.cell(l.id), secret, len(rows)-1):
			errs.Add(r.Position, "this looks like a total", "remove it; if it is a key, import it by itself")
		case !looksRandom(secret) && !strings.ContainsAny(secret, "0123456789") && secretWord.MatchString(secret) && idWord.MatchString(r.cell(l.id)):
			errs.Add(r.Position, "this looks like another header", "remove it; if it is a key, import it by itself")
		}
	}
	return errs
}

func isTotal(label, count string, rows int) bool {
	return count == strconv.Itoa(rows) || strings.Contains(strings.ToLower(label), "total")
}
