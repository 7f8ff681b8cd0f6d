package edit

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

func TestCSVAsPeopleSaveItGivesTheSameKeys(t *testing.T) {
	const clean = "007,s3cr3t-one,Peña\n#2,s3cr3t-two\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	for _, text := range []string{
		clean, utf16, "\ufeff" + clean, clean + clean,
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		"sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"# exported, by hand\n\n\"007\", \"s3cr3t-one\", Peña \n,,\n#2,s3cr3t-two,NULL,,",
		"Our keys,,\n\nKey ID,API Key,Account\n" + clean + "Key ID,API Key,Account\n",
		"account,secret,id\nPeña,s3cr3t-one,007\n,s3cr3t-two,#2\n",
	} {
		got, err := ReadCSV("in", strings.NewReader(text), CSVOptions{AllowShort: true})
		if err != nil || len(got) != 2 ||
			got[0].ID != "007" || got[0].Account != "Peña" || got[0].Digest != keys.DigestOf("s3cr3t-one") ||
			got[1].ID != "#2" || got[1].Account != "" || got[1].Digest != keys.DigestOf("s3cr3t-two") {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestSuspectCSVIsRefusedWithoutShowingASecret(t *testing.T) {
	for text, want := range map[string]string{
		"":                                            "in: there are no keys in it",
		"id,secret\n":                                 "no keys in it",
		"hunter2x7\n":                                 "in:1: the id or the secret is missing",
		"a,hunter2x7\nb,NULL":                         "in:2: the id or the secret is missing",
		"a,hunter2x7,b,c":                             "in:1: 4 values where at most 3 belong",
		"a,hunter2x7\nb,hunter2x7":                    "in:2: the same secret as on line 1",
		"a,hunter2x7\na,hunter3x7":                    "in:2: the same id as on line 1",
		"a,hunter2x7\nb,\"hunter3x7\nc,hunter4":       "in:2: extraneous or missing \"",
		"id,secret\na,hunter2\u200b":                  "no header can carry",
		"a,hunter2x7,Pe\xf1a":                         "in:1: account: not UTF-8",
		"a,1.23457E+19":                               "a spreadsheet has rounded",
		"id,secret,revoked\na,hunter2x7,true":         "in:1: the header has a column that cupo does not know",
		"secret,account\nhunter2x7,acme":              "in:1: the header lacks the id or the secret",
		"id,account\na,acme":                          "in:1: the header lacks the id or the secret",
		"id,secret\na,hunter2hunter2hunter2\nTotal,1": "in:3: this looks like a total",
		"cliente,clave\na,hunter2hunter2hunter2":      "in:1: this row could be a header",
		"id,secret\na,hunter2hunter2hunter2\nconsumer_username,keyauth_credential": "in:3: this looks like another header",
		"id,secret\na,hunter************4242":                                      "in:2: the export has masked",
		"id,secret\na,[REDACTED BY EXPORT]":                                        "in:2: the export has masked",
		"id,secret\na,sk_live_xxxxxxxxxxxx1234":                                    "in:2: the export has masked",
		"id,secret\na,{vault://env/hunter-key1}":                                   "in:2: the export has masked",
		"id,secret\na,${HUNTER_API_KEY_2024}":                                      "in:2: the export has masked",
		"id,secret\na,$2b$10$hunter2hunter2hunter2":                                "in:2: this is a password hash",
		"id,secret\nhunter2hunter2hunter2,hunter2hunter2hunter2":                   "in:2: a secret stands where an id",
	} {
		if _, err := ReadCSV("in", strings.NewReader(text), CSVOptions{AllowShort: true}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

const randomSecret = "gx_live_4f9a2c7e1b8d4a06"

func TestAHeaderIsNeverAKey(t *testing.T) {
	for _, header := range []string{
		"consumer_username,keyauth_credential", "ConsumerUsername,KeyAuthCredentialValue", "KUNDE,ZUGANGSSCHLUESSELWERT", "cliente,clave_de_api_del_cliente,cuenta",
		"Utilisateur,Clé d'API de production", "顧客,APIキー", "app,oauth2_client_secret_v2", "user,api_key_sha256_base64", "username,credentials.0.key_value",
		"Column1,Column2", "0,1", "Exported,2027-01-04T17:00:00Z", "id,production_api_key_value", "id,ConsumerAPIKeyIDValue",
	} {
		for _, rows := range []string{"", "\na," + randomSecret, "\na,an-old-hand-made-secret"} {
			_, err := ReadCSV("in", strings.NewReader(header+rows), CSVOptions{AllowShort: true})
			if err == nil || !strings.Contains(err.Error(), "in:1: this row could be a header") {
				t.Errorf("%q: got %v", header+rows, err)
			}
		}
	}
}

func TestAFirstRowThatIsSurelyAKeyNeedsNoHeader(t *testing.T) {
	for _, text := range []string{
		"a," + randomSecret, "a," + keys.NewSecret(), "a,550e8400-e29b-41d4-a716-446655440000", "a,QwErTyUiOpAsDfGhJk", "a,legacy-secret-0001", "a,sk_live_AknALjhOzytQacfbDUXnTcTP",
		"id,secret\na," + randomSecret + "\nb_user,xQZkeyrTWbnPLmvKJhgFDsaQWerTYuio",
		"a,hand-made-secret-a\nb,hand-made-secret-b",
	} {
		if got, err := ReadCSV("in", strings.NewReader(text), CSVOptions{}); err != nil || got[0].ID != "a" {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAShortSecretNeedsItsFlag(t *testing.T) {
	for secret, short := range map[string]bool{"7391": true, "4f9a2c7e1b8d4a0": true, "ñññññññññ": true, "4f9a2c7e1b8d4a06": false} {
		text := "id,secret\na," + secret
		if _, err := ReadCSV("in", strings.NewReader(text), CSVOptions{}); short != (err != nil) || short && !strings.Contains(err.Error(), "in:2: the secret has under 16") {
			t.Errorf("%s: got %v", secret, err)
		}
		if _, err := ReadCSV("in", strings.NewReader(text), CSVOptions{AllowShort: true}); err != nil {
			t.Error(err)
		}
	}
}

func readColumns(columns, text string) ([]NewKey, error) {
	var options CSVOptions
	if err := options.Columns.UnmarshalText([]byte(columns)); err != nil {
		return nil, err
	}
	return ReadCSV("in", strings.NewReader(text), options)
}

func TestAColumnThatIsLeftOutStillStopsAKeyThatItMightEnd(t *testing.T) {
	for heading, values := range map[string][2][]string{ // harmless, and not
		"disabled":   {{"", "false", "f", "0", "NULL"}, {"true", "t", "1", "?"}},
		"Revoked At": {{"", `\N`}, {"2026-01-01"}},
		"is_active":  {{"TRUE", "1"}, {"false", "0"}},
		"status":     {{"Active", "approved"}, {"revoked", "pending", "2"}},
		"expires":    {{"", "never", "-1"}, {"2020-01-01", "2999-01-01"}},
		"expiresAt":  {{"null"}, {"1767225600"}},
		"ttl":        {{"", "0"}, {"3600"}},
		"throttle":   {{"10"}, nil},
		"created_at": {{"2020-01-01"}, nil},
	} {
		for ends, values := range values {
			for _, value := range values {
				got, err := readColumns("id=consumer_id, secret=Key", "id,key,"+heading+",consumer_id\n7,"+randomSecret+","+value+",acme")
				if ends == 0 && (err != nil || got[0].ID != "acme" || got[0].Digest != keys.DigestOf(randomSecret)) ||
					ends == 1 && (err == nil || !strings.Contains(err.Error(), `in:2: the column "`+heading+`" might end this key`)) {
					t.Errorf("%s=%s: got %+v, %v", heading, value, got, err)
				}
			}
		}
	}
}

func TestColumnsThatDoNotFitTheFileAreRefused(t *testing.T) {
	const text = "consumer_id,key,tag,tag\na," + randomSecret
	for columns, want := range map[string]string{
		"id,secret":                             "names no column",
		"consumer_id=id,key=secret":             "is not id, secret",
		"secret=key":                            "name the id",
		"id=consumer_id,id=key":                 "id is given twice",
		"id=consumerid,secret=key":              `in:1: there is no column "consumerid"; did you mean "consumer_id"?`,
		"id=key,secret=key":                     "can't be the id's",
		"id=tag,secret=key":                     "two columns",
		"id=consumer_id,sha256=key":             "in:2: not 64 hex digits",
		"id=consumer_id,secret=key,expires=key": "is not a date",
	} {
		if _, err := readColumns(columns, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), randomSecret) {
			t.Errorf("%s: got %v", columns, err)
		}
	}
}
