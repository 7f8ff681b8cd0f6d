package edit

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cupo-ratelimit/cupo/extauthz/internal/yamlfile"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

type row struct {
	yamlfile.Position
	cells []string // trimmed, with no empty ones at the end
}

// cell is "" for a column that the row does not reach, or -1.
func (r row) cell(i int) string {
	if i < 0 || i >= len(r.cells) {
		return ""
	}
	return r.cells[i]
}

// value is the cell, or "" where a database has written its null. Keys that
// shared an account named NULL would share its quota.
func (r row) value(i int) string {
	if slices.Contains([]string{"NULL", "null", `\N`, "#N/A"}, r.cell(i)) {
		return ""
	}
	return r.cell(i)
}

// CSVOptions are the flags of `cupo keys import`.
type CSVOptions struct {
	Hashed     bool // the secrets are given as their SHA-256
	AllowShort bool
	Columns    Columns // if zero, cupo must know every column
}

// shortestSecret keeps out those that can be found by trying them all.
const shortestSecret = 16

// ReadCSV reads rows of ID,SECRET[,ACCOUNT], or of those columns in the order
// that a header gives. Its errors never quote a secret.
func ReadCSV(name string, input io.Reader, options CSVOptions) ([]NewKey, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(input, textunicode.BOMOverride(transform.Nop)), keys.MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > keys.MaxSize {
		return nil, yamlfile.TooLarge(name, keys.MaxSize)
	}
	rows, err := readRows(name, data)
	if err != nil {
		return nil, err
	}
	layout, rows, errs := readHeader(rows, options)
	if errs != nil {
		return nil, errs.Err()
	}
	if len(rows) == 0 {
		return nil, yamlfile.Errors{{File: name, Problem: "there are no keys in it", Fix: "give a line of ID,SECRET[,ACCOUNT] for each"}}
	}
	var (
		all     = make([]NewKey, 0, len(rows))
		ids     = make(map[string]int, len(rows))
		secrets = make(map[keys.Digest]int, len(rows))
	)
	for _, r := range rows {
		key, err := layout.key(r, options.AllowShort)
		sameID, idSeen := ids[key.ID]
		sameSecret, secretSeen := secrets[key.Digest]
		switch {
		case err != nil:
			errs.Add(r.Position, err.Error(), "")
		case idSeen && secretSeen && sameID == sameSecret && all[sameID].Account == key.Account: // the row again
		case idSeen:
			errs.Add(r.Position, fmt.Sprintf("the same id as on line %d", all[sameID].Line), "give each key an id of its own")
		case secretSeen:
			errs.Add(r.Position, fmt.Sprintf("the same secret as on line %d", all[sameSecret].Line), "give each key a secret of its own")
		default:
			ids[key.ID], secrets[key.Digest] = len(all), len(all)
			all = append(all, key)
		}
	}
	return all, errs.Err()
}

func readRows(name string, data []byte) ([]row, error) {
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comma, reader.FieldsPerRecord = separator(data), -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	var rows []row
	for {
		cells, err := reader.Read()
		if cause, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, yamlfile.Errors{{File: name, Line: cause.StartLine, Problem: cause.Err.Error(), Fix: `put the whole value in quotes, and double each " inside it`}}
		}
		if err != nil { // io.EOF: reading from memory has no other error
			return rows, nil
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if line, _ := reader.FieldPos(0); len(cells) > 0 && !isComment(cells[0]) {
			rows = append(rows, row{yamlfile.Position{File: name, Line: line}, cells})
		}
	}
}

// isComment recognises a comment and Excel's "sep=;" line, but not an id such as #42.
func isComment(text string) bool {
	return strings.HasPrefix(text, "# ") || text == "#" || strings.HasPrefix(text, "sep=")
}

// separator is whichever of those that spreadsheets use is on the most lines.
func separator(data []byte) rune {
	best, most := ',', 0
	for _, candidate := range ",;\t|" {
		count := 0
		for line := range bytes.Lines(data[:min(len(data), 64<<10)]) {
			if bytes.ContainsRune(line, candidate) && !isComment(string(line)) {
				count++
			}
		}
		if count > most {
			best, most = candidate, count
		}
	}
	return best
}

var (
	rounded   = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)
	hexDigest = regexp.MustCompile(`^[[:xdigit:]]{64}$`)
	// Dashboards and exports show these in place of a secret: a mask, or a reference to where it is kept.
	redacted = regexp.MustCompile(`\*{4}|•|…|\.\.\.|(?i)redacted|^\W*(hidden|masked)\W*$|(^|[^[:alnum:]])x{8,}|^\$?\{.*\}$|^<.*>$|^\$[A-Z_]+$`)
	// The prefixes of bcrypt, Argon2, crypt and Django's hashes.
	passwordHash = regexp.MustCompile(`^(\$(2[abxy]|argon2\w+|[156]|scrypt|pbkdf2[\w-]*)|pbkdf2_sha\d+)\$`)
)

func (l layout) key(r row, allowShort bool) (NewKey, error) {
	var id, account keys.Name
	if err := id.UnmarshalText([]byte(r.cell(l.id))); err != nil {
		return NewKey{}, fmt.Errorf("id: %w", err)
	}
	if err := account.UnmarshalText([]byte(r.value(l.account))); err != nil {
		return NewKey{}, fmt.Errorf("account: %w", err)
	}
	secret := r.value(l.secret)
	key := NewKey{Position: r.Position, ID: string(id), Account: string(account), Digest: keys.DigestOf(secret)}
	switch {
	case len(r.cells) > l.width:
		return key, fmt.Errorf("%d values where at most %d belong; remove the others, or quote a value that holds a separator", len(r.cells), l.width)
	case r.value(l.id) == "" || secret == "":
		return key, errors.New("the id or the secret is missing; write ID,SECRET[,ACCOUNT]")
	case rounded.MatchString(secret) || rounded.MatchString(key.ID) || rounded.MatchString(key.Account):
		return key, errors.New("a spreadsheet has rounded a long number here; export the column as text")
	case !l.hashed && (secret == key.ID || secret == key.Account):
		return key, errSecretAsID
	}
	for _, column := range l.statusColumns {
		if err := column.check(r); err != nil {
			return key, err
		}
	}
	if err := key.Expires.UnmarshalText([]byte(r.value(l.expires))); err != nil {
		return key, fmt.Errorf("expires: %w", err)
	}
	if l.hashed {
		err := key.Digest.UnmarshalText([]byte(secret))
		return key, err
	}
	key.LooksHashed = hexDigest.MatchString(secret)
	return key, checkSecret(secret, allowShort)
}

func checkSecret(secret string, allowShort bool) error {
	switch {
	case !utf8.ValidString(secret) || strings.ContainsFunc(secret, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("the secret holds a character that no header can carry; remove it, and save the file as UTF-8")
	case redacted.MatchString(secret):
		return errors.New("the export has masked this secret; export it whole")
	case passwordHash.MatchString(secret):
		return errors.New("this is a password hash, which cupo can't check; import the secret or its SHA-256, or use lookup with send: secret")
	case !allowShort && utf8.RuneCountInString(secret) < shortestSecret:
		return fmt.Errorf("the secret has under %d characters, so it could be guessed; issue a new one with cupo keys add, or import it with --allow-short", shortestSecret)
	}
	return nil
}
