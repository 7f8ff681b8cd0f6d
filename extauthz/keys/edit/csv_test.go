package edit

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

func TestCSVAsPeopleSaveItGivesTheSameKeys(t *testing.T) {
	const clean = "007,s3cret-one,Peña\n#2,s3cret-two\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	for _, text := range []string{
		clean, utf16, "\ufeff" + clean, clean + clean,
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"# exported, by hand\n\n\"007\", \"s3cret-one\", Peña \n,,\n#2,s3cret-two,NULL,,",
		"Our keys,,\n\nKey ID,API Key,Account\n" + clean + "Key ID,API Key,Account\n",
		"account,secret,id\nPeña,s3cret-one,007\n,s3cret-two,#2\n",
	} {
		got, err := ReadCSV("in", strings.NewReader(text), false)
		if err != nil || len(got) != 2 ||
			got[0].ID != "007" || got[0].Account != "Peña" || got[0].Digest != keys.DigestOf("s3cret-one") ||
			got[1].ID != "#2" || got[1].Account != "" || got[1].Digest != keys.DigestOf("s3cret-two") {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestDoubtfulCSVIsRefusedWithoutShowingASecret(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "in: there are no keys in it",
		"id,secret\n":                       "no keys in it",
		"hunter2\n":                         "in:1: the id or the secret is missing",
		"a,hunter2\nb,NULL":                 "in:2: the id or the secret is missing",
		"a,hunter2,b,c":                     "in:1: 4 values where at most 3 belong",
		"a,hunter2\nb,hunter2":              "in:2: the same secret as on line 1",
		"a,hunter2\na,hunter3":              "in:2: the same id as on line 1",
		"a,hunter2\nb,\"hunter3\nc,hunter4": "in:2: extraneous or missing \"",
		"a,hunter2\u200b":                   "no header can carry",
		"a,hunter2,Pe\xf1a":                 "in:1: account: not UTF-8",
		"a,1.23457E+19":                     "a spreadsheet has rounded",
		"id,secret,revoked\na,hunter2,true": "in:1: the header has a column that cupo does not know",
		"secret,account\nhunter2,acme":      "in:1: the header lacks the id or the secret",
		"id,account\na,acme":                "in:1: the header lacks the id or the secret",
		"id,secret\na,hunter2hunter2hunter2\nTotal,1": "in:3: this looks like a total",
		"cliente,clave\na,hunter2hunter2hunter2":      "in:1: this looks like a header",
	} {
		if _, err := ReadCSV("in", strings.NewReader(text), false); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
