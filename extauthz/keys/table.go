package keys

import (
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
)

// A table holds Keys as records without pointers, which the garbage collector
// need not visit. As Keys, 100,000 of them would hold up requests at each cycle.
type table struct {
	records   []record
	names     strings.Builder // each id, followed by its account
	overrides []overrides
	settings  []account
}

type record struct {
	expires             int64  // in Unix microseconds
	namesAt             uint32 // an offset in names
	overrides, account  int32  // an index in the table's overrides or settings, plus one; 0 for none
	idSize, accountSize uint16

	keySubject, accountSubject counters.Subject
	revoked, hasSecret         bool
}

// overrides are the fields that few keys have, kept apart as they hold pointers.
type overrides struct {
	policies []string
	limits   Limits
}

func (t *table) add(k *Key) {
	k.setAccount(account{})
	r := record{
		expires: k.Expires.UnixMicro(), namesAt: uint32(t.names.Len()), idSize: uint16(len(k.ID)), accountSize: uint16(len(k.Account)),
		keySubject: k.KeySubject, accountSubject: k.AccountSubject, revoked: k.Revoked, hasSecret: k.HasSecret,
	}
	t.names.WriteString(k.ID)
	t.names.WriteString(k.Account)
	if k.Policies != nil || k.Limits != nil {
		t.overrides = append(t.overrides, overrides{k.Policies, k.Limits})
		r.overrides = int32(len(t.overrides))
	}
	t.records = append(t.records, r)
}

// linkAccounts gives each key its account's settings, once all have been added.
func (t *table) linkAccounts(accounts map[string]account) {
	places := make(map[string]int32, len(accounts))
	for name, a := range accounts {
		t.settings = append(t.settings, a)
		places[name] = int32(len(t.settings))
	}
	for i := range t.records {
		_, name := t.namesOf(int32(i))
		t.records[i].account = places[name]
	}
}

func (t *table) namesOf(i int32) (id, account string) {
	r := &t.records[i]
	names := t.names.String()[r.namesAt:]
	return names[:r.idSize], names[r.idSize:][:r.accountSize]
}

func (t *table) id(i int32) string {
	id, _ := t.namesOf(i)
	return id
}

func (t *table) key(i int32) *Key {
	r := &t.records[i]
	k := &Key{
		Expires: time.UnixMicro(r.expires).UTC(), KeySubject: r.keySubject, AccountSubject: r.accountSubject,
		Revoked: r.revoked, HasSecret: r.hasSecret,
	}
	k.ID, k.Account = t.namesOf(i)
	if r.overrides > 0 {
		k.Policies, k.Limits = t.overrides[r.overrides-1].policies, t.overrides[r.overrides-1].limits
	}
	if r.account > 0 {
		k.Plan, k.AccountLimits = t.settings[r.account-1].plan, t.settings[r.account-1].limits
	}
	return k
}
