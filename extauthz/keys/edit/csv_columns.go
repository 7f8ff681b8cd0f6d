package edit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
)

// Columns are the headings under which an export has cupo's values. Those that
// are not in it are "".
type Columns struct{ id, secret, sha256, account, expires string }

const columnsExample = "write it like id=consumer_id,secret=key"

// UnmarshalText reads pairs such as id=consumer_id,secret=key.
func (c *Columns) UnmarshalText(text []byte) error {
	headings := map[string]*string{"id": &c.id, "secret": &c.secret, "sha256": &c.sha256, "account": &c.account, "expires": &c.expires}
	for pair := range strings.SplitSeq(string(text), ",") {
		value, heading, _ := strings.Cut(pair, "=")
		value, heading = strings.ToLower(strings.TrimSpace(value)), strings.TrimSpace(heading)
		switch into := headings[value]; {
		case heading == "":
			return fmt.Errorf("%q names no column; %s", yamlfile.Mask(pair), columnsExample)
		case into == nil:
			return fmt.Errorf("%q is not id, secret, sha256, account or expires; %s", yamlfile.Mask(value), columnsExample)
		case *into != "":
			return fmt.Errorf("%s is given twice", value)
		default:
			*into = heading
		}
	}
	if c.id == "" || (c.secret == "") == (c.sha256 == "") {
		return errors.New("name the id, and either the secret or its sha256; " + columnsExample)
	}
	return nil
}

// layout finds the columns in a header. Its errors list no cell of that row,
// which holds a secret if the file turns out to have no header.
func (c Columns) layout(header row, hashed bool) (l layout, errs yamlfile.Errors) {
	find := func(heading string) int {
		isIt := func(cell string) bool { return strings.EqualFold(cell, heading) }
		switch i := slices.IndexFunc(header.cells, isIt); {
		case heading == "":
		case i < 0:
			fix := "the first row must be the header; name its columns as it spells them"
			if nearest, isTypo := yamlfile.Nearest(heading, header.cells); isTypo {
				fix = fmt.Sprintf("did you mean %q?", yamlfile.Mask(nearest))
			}
			errs.Add(header.Position, fmt.Sprintf("there is no column %q", heading), fix)
		case slices.ContainsFunc(header.cells[i+1:], isIt):
			errs.Add(header.Position, fmt.Sprintf("two columns are named %q", heading), "rename one")
		default:
			return i
		}
		return -1
	}
	l = layout{
		id: find(c.id), secret: find(c.secret + c.sha256), account: find(c.account), expires: find(c.expires),
		width: len(header.cells), hashed: hashed || c.sha256 != "",
	}
	if errs == nil && (l.secret == l.id || l.secret == l.account) {
		errs.Add(header.Position, "the secret's column can't be the id's or the account's too, as headers and logs show those", "name another")
	}
	for i, heading := range header.cells {
		kind := slices.IndexFunc(statusKinds, func(kind statusKind) bool { return kind.heading.MatchString(normalized(heading)) })
		if kind >= 0 && !slices.Contains([]int{l.id, l.secret, l.account, l.expires}, i) {
			l.statusColumns = append(l.statusColumns, statusColumn{statusKinds[kind], i, heading})
		}
	}
	return l, errs
}

// A statusColumn is not imported, but may say that a key no longer works, or will
// stop working. Importing such a key would bring it back for good.
type statusColumn struct {
	statusKind
	column int
	name   string
}

type statusKind struct {
	heading  *regexp.Regexp // matches a normalized heading
	harmless []string       // the values, beside none, that surely leave the key working
	fix      string
}

const removeIfEnded = "remove the row, or empty that cell if the key should work"

var statusKinds = []statusKind{
	{
		regexp.MustCompile(`disabled|revoked|revocation|deleted|blocked|locked|banned|suspended|deactivated|inactive|archived|cancell?ed|expired$`),
		[]string{"false", "f", "no", "n", "0"}, removeIfEnded,
	},
	{
		regexp.MustCompile(`^(is|key|apikey|token|account|consumer|user)?(enabled?|active|valid|approved)$`),
		[]string{"true", "t", "yes", "y", "1", "active", "enabled"}, removeIfEnded,
	},
	{
		regexp.MustCompile(`status$|^(key|apikey|token|credential)?state$`),
		[]string{"active", "enabled", "approved", "valid", "live", "ok"}, removeIfEnded,
	},
	{
		// Kong, Tyk and Apigee write 0 or -1 for a key that never expires.
		regexp.MustCompile(`expir|^ttl|ttl$|^exp$|timetolive|valid(until|to|till|thru|through)|notafter|^end(s|sat|date|time)$`),
		[]string{"never", "infinity", "0", "-1"}, "remove the row, or carry a date over by adding expires=NAME to --columns",
	},
}

func (c statusColumn) check(r row) error {
	if value := r.value(c.column); value != "" && !slices.Contains(c.harmless, strings.ToLower(value)) {
		return fmt.Errorf("the column %q might end this key, and cupo would not; %s", c.name, c.fix)
	}
	return nil
}
