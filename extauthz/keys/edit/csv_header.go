package edit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

// A layout is the column of each value, or -1.
type layout struct{ id, secret, account, width int }

var (
	idHeading      = regexp.MustCompile(`^((api)?key)?(id|name)$`)
	secretHeading  = regexp.MustCompile(`^((api|secret|access)?(key|token)|(api|key)?secret|password)$`)
	hashHeading    = regexp.MustCompile(`^((api)?key|secret|token)?(sha256|hash|digest)$`)
	accountHeading = regexp.MustCompile(`^(account|customer|tenant|org)(id|name)?$`)
	notInHeading   = regexp.MustCompile(`[ _#-]`)
)

func (r row) column(heading *regexp.Regexp) int {
	return slices.IndexFunc(r.cells, func(cell string) bool {
		return heading.MatchString(notInHeading.ReplaceAllString(strings.ToLower(cell), ""))
	})
}

// readHeader takes any header off the rows. A header or a total that is taken
// for a key makes a secret that anyone can guess, so anything doubtful is a fault.
func readHeader(rows []row, hashed bool) (layout, []row, yamlfile.Faults) {
	first := slices.IndexFunc(rows, func(r row) bool { return len(r.cells) > 1 }) // after any title
	plain := layout{id: 0, secret: 1, account: 2, width: 3}
	if first < 0 {
		return plain, rows, nil
	}
	var (
		header, last = rows[first], rows[len(rows)-1]
		named        = layout{header.column(idHeading), max(header.column(secretHeading), header.column(hashHeading)), header.column(accountHeading), len(header.cells)}
		known        int
		faults       yamlfile.Faults
	)
	for _, column := range []int{named.id, named.secret, named.account} {
		if column >= 0 {
			known++
		}
	}
	if standsOut(last, rows[first+1:max(first+1, len(rows)-1)], aCount) && named.secret <= 1 {
		faults.Add(last.Position, "this looks like a total", "remove it; if it is a key, import it by itself")
	}
	switch isHeader := known > 1 || named.secret == 1; {
	case !isHeader && standsOut(header, rows[first+1:], aWord):
		faults.Add(header.Position, "this looks like a header, with names that cupo does not know", "write id,secret,account; if it is a key, put that header above it")
	case !isHeader:
		return plain, rows, faults
	case known < named.width: // a column such as "revoked" must not be dropped in silence
		faults.Add(header.Position, "the header has a column that cupo does not know", "keep only the columns id, secret and account, under those names")
	case named.id < 0 || named.secret < 0:
		faults.Add(header.Position, "the header lacks the id or the secret", "export both columns")
	case header.column(hashHeading) >= 0 && !hashed:
		faults.Add(header.Position, "the header says that these are hashes", "add --hashed")
	}
	return named, slices.DeleteFunc(rows[first+1:], func(r row) bool { return slices.Equal(r.cells, header.cells) }), faults
}

var (
	aWord  = regexp.MustCompile(`^[\pL _]{1,15}$`)
	aCount = regexp.MustCompile(`^\d{1,7}$`)
)

// standsOut reports whether a row has this in its second column, where the
// others have something long enough for a secret.
func standsOut(r row, others []row, this *regexp.Regexp) bool {
	const long = 16
	return len(r.cells) > 1 && this.MatchString(r.cells[1]) && len(others) > 0 &&
		!slices.ContainsFunc(others, func(other row) bool { return len(other.cells) > 1 && len(other.cells[1]) < long })
}
