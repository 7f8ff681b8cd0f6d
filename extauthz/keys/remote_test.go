package keys

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

// A oneKey backend knows one key, under the secret "one".
type oneKey struct{ *Remote }

func (b oneKey) Find(_ context.Context, q Query) (*Remote, error) {
	if q.Secret != "one" {
		return nil, ErrUnknown
	}
	return b.Remote, nil
}

func (b oneKey) Cached(wanted func(*Remote) bool) []*Remote {
	if !wanted(b.Remote) {
		return nil
	}
	return []*Remote{b.Remote}
}

func backendWith(t *testing.T, reply string) oneKey {
	t.Helper()
	remote, err := ParseRemote([]byte(hashed(reply)), DigestOf("one"))
	testkit.Must(t, err)
	return oneKey{remote}
}

func TestTheFileOverridesALookedUpKeyFieldByField(t *testing.T) {
	// One backend for every row, as a cached key outlives each reload of the file.
	backend := backendWith(t, `{"id": "k", "account": "acme", "policies": ["api"], "limits": {"a.x": 1, "a.y": 2},
		"account_settings": {"plan": "free", "limits": {"a.z": 3}}}`)
	for file, want := range map[string]string{
		"keys: []":                                      "acme free [api] map[a.x:1 a.y:2] map[a.z:3]",
		"keys: [{id: k, limits: {a.y: 9}}]":             "acme free [api] map[a.x:1 a.y:9] map[a.z:3]",
		"keys: [{id: k, policies: []}]":                 "acme free [] map[a.x:1 a.y:2] map[a.z:3]",
		"keys: [{id: k, account: other}]":               "other  [api] map[a.x:1 a.y:2] map[]",
		"accounts: {acme: {plan: pro}}":                 "acme pro [api] map[a.x:1 a.y:2] map[a.z:3]",
		"accounts: {acme: {limits: {a.w: 4}}}":          "acme free [api] map[a.x:1 a.y:2] map[a.w:4 a.z:3]",
		"keys: [{id: k, revoked: true}]":                "",
		"keys: [{id: k, expires: 2020-01-01}]":          "",
		"keys: [{id: k, sha256: <two>}]":                "",
		"keys: [{id: j, sha256: <one>, revoked: true}]": "",
	} {
		directory := Directory{Set: mustParse(t, file), Lookup: backend}
		key, err := directory.Identify(t.Context(), "one", Source{}, today)
		if want == "" {
			if !errors.Is(err, ErrUnknown) {
				t.Errorf("%s: got %+v, %v", file, key, err)
			}
			continue
		}
		if err != nil {
			t.Fatal(file, err)
		}
		if got := fmt.Sprint(key.Account+" "+key.Plan+" ", key.Policies, key.Limits, key.AccountLimits); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
		if members := directory.OfAccount(key.Account); directory.ByID("k") != key || len(members) != 1 || members[0] != key || key.AccountSubject != AccountSubject(key.Account).Numerous() {
			t.Errorf("%s: an operator sees another key than requests do", file)
		}
	}
}

func TestABackendCanRevokeExpireAndRotate(t *testing.T) {
	for reply, active := range map[string]bool{
		`{"id": "k", "sha256": "<one>", "expires": "", "revoked": 0}`:                              true,
		`{"id": "k", "revoked": true}`:                                                             false,
		`{"id": "k", "expires": "2026-12-31"}`:                                                     false,
		`{"id": "k", "sha256": "<two>", "previous": [{"sha256": "<one>", "until": "2027-01-02"}]}`: true,
		`{"id": "k", "sha256": "<two>", "previous": [{"sha256": "<one>", "until": "2027-01-01"}]}`: false,
	} {
		if _, err := (Directory{Lookup: backendWith(t, reply)}).Identify(t.Context(), "one", Source{}, today); (err == nil) != active {
			t.Errorf("%s: %v", reply, err)
		}
	}
}

func TestTheStarterFileHoldsItsSecret(t *testing.T) {
	text, secret := Starter("first")
	if key, err := (Directory{Set: mustParse(t, string(text))}).Identify(t.Context(), secret, Source{}, today); err != nil || key.ID != "first" {
		t.Fatal(key, err)
	}
}

func TestAnAssumedKeyHasTheFilesSettings(t *testing.T) {
	key := Directory{Set: mustParse(t, sample)}.Assume("elsewhere", "acme")
	if key.Plan != "pro" || key.KeySubject != Subject("elsewhere").Numerous() || key.AccountSubject != AccountSubject("acme").Numerous() {
		t.Fatalf("got %+v", key)
	}
}
