package edit

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
	"github.com/cupo-ratelimit/cupo/extauthz/yamlfile"
)

type row struct {
	yamlfile.Position
	cells []string // trimmed, with no empty ones at the end
}

// ReadCSV reads rows of ID,SECRET[,ACCOUNT], or of those columns in the order
// that a header gives. Its faults never quote a secret.
func ReadCSV(name string, input io.Reader, hashed bool) ([]NewKey, error) {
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
	layout, rows, faults := readHeader(rows, hashed)
	if faults != nil {
		return nil, faults.Err()
	}
	if len(rows) == 0 {
		return nil, yamlfile.Faults{{File: name, Problem: "there are no keys in it", Fix: "give a line of ID,SECRET[,ACCOUNT] for each"}}
	}
	var (
		all     = make([]NewKey, 0, len(rows))
		ids     = make(map[string]int, len(rows))
		secrets = make(map[keys.Digest]int, len(rows))
	)
	for _, r := range rows {
		key, err := layout.key(r, hashed)
		sameID, idSeen := ids[key.ID]
		sameSecret, secretSeen := secrets[key.Digest]
		switch {
		case err != nil:
			faults.Add(r.Position, err.Error(), "")
		case idSeen && secretSeen && sameID == sameSecret && all[sameID].Account == key.Account: // the row again
		case idSeen:
			faults.Add(r.Position, fmt.Sprintf("the same id as on line %d", all[sameID].Line), "give each key an id of its own")
		case secretSeen:
			faults.Add(r.Position, fmt.Sprintf("the same secret as on line %d", all[sameSecret].Line), "give each key a secret of its own")
		default:
			ids[key.ID], secrets[key.Digest] = len(all), len(all)
			all = append(all, key)
		}
	}
	return all, faults.Err()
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
			return nil, yamlfile.Faults{{File: name, Line: cause.StartLine, Problem: cause.Err.Error(), Fix: `put the whole value in quotes, and double each " inside it`}}
		}
		if err != nil { // the end, as memory can't fail to be read
			return rows, nil
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if line, _ := reader.FieldPos(0); len(cells) > 0 && !isRemark(cells[0]) {
			rows = append(rows, row{yamlfile.Position{File: name, Line: line}, cells})
		}
	}
}

// isRemark knows a comment, though not an id such as #42, and Excel's "sep=;".
func isRemark(text string) bool {
	return strings.HasPrefix(text, "# ") || text == "#" || strings.HasPrefix(text, "sep=")
}

// separator is whichever of those that spreadsheets use is on the most lines.
func separator(data []byte) rune {
	best, most := ',', 0
	for _, candidate := range ",;\t|" {
		count := 0
		for line := range bytes.Lines(data[:min(len(data), 64<<10)]) {
			if bytes.ContainsRune(line, candidate) && !isRemark(string(line)) {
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
)

func (l layout) key(r row, hashed bool) (NewKey, error) {
	cell := func(i int) string {
		if i < 0 || i >= len(r.cells) {
			return ""
		}
		return r.cells[i]
	}
	var id, account keys.Name
	if err := id.UnmarshalText([]byte(cell(l.id))); err != nil {
		return NewKey{}, fmt.Errorf("id: %w", err)
	}
	// Keys that shared an account named NULL would share its quota.
	if name := cell(l.account); name != "NULL" && name != `\N` {
		if err := account.UnmarshalText([]byte(name)); err != nil {
			return NewKey{}, fmt.Errorf("account: %w", err)
		}
	}
	secret := cell(l.secret)
	key := NewKey{Position: r.Position, ID: string(id), Account: string(account), Digest: keys.DigestOf(secret)}
	switch {
	case len(r.cells) > l.width:
		return key, fmt.Errorf("%d values where at most %d belong; remove the others, or quote a value that holds a separator", len(r.cells), l.width)
	case id == "" || secret == "" || secret == "NULL" || secret == `\N`:
		return key, errors.New("the id or the secret is missing; write ID,SECRET[,ACCOUNT]")
	case rounded.MatchString(secret) || rounded.MatchString(key.ID):
		return key, errors.New("a spreadsheet has rounded a long number here; export the column as text")
	case hashed:
		return key, key.Digest.UnmarshalText([]byte(secret))
	case !utf8.ValidString(secret) || strings.ContainsFunc(secret, func(r rune) bool { return !unicode.IsPrint(r) }):
		return key, errors.New("the secret holds a character that no header can carry; remove it, and save the file as UTF-8")
	}
	key.LooksHashed = hexDigest.MatchString(secret)
	return key, nil
}
