package memcached

import (
	"errors"
	"math"
	"time"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/cupo-ratelimit/cupo/counters"
)

const (
	// memcached's clock ticks once a second, and can end an item two seconds early.
	earlyExpiry = 3 * time.Second
	// memcached reads a longer lifetime than this as a date.
	maxLifetime = 30 * 24 * time.Hour
)

var errDown = errors.New("the memcached node is down")

// expiration is memcached's spelling of "keep this at least that long".
func expiration(life time.Duration, now func() time.Time) int32 {
	switch {
	case life == 0:
		return 0
	case life+earlyExpiry <= maxLifetime:
		return int32((life + earlyExpiry) / time.Second)
	}
	// A date is by the node's clock, so allow it to be a day out.
	if date := now().Add(life + 24*time.Hour).Unix(); date <= math.MaxInt32 {
		return int32(date)
	}
	return 0
}

// The commands below may be called on a nil pipe, which is a node that is down.

func (p *pipe) get(key string) (counters.Stored, error) {
	if p == nil {
		return counters.Stored{}, errDown
	}
	l := p.borrowLane(key)
	stored, err := l.get()
	return stored, l.giveBack(err)
}

func (p *pipe) swap(key string, w counters.Write) (bool, counters.Stored, error) {
	item := &memcache.Item{Key: key, Value: w.Value, CasID: w.Replaces.Token, Expiration: expiration(w.Life, time.Now)}
	switch {
	case p == nil || item.CasID == 0:
		return p.write((*memcache.Client).Add, item, w.ReadBack)
	case w.Replaces.Session == p.session:
		return p.write((*memcache.Client).CompareAndSwap, item, w.ReadBack)
	}
	// Tokens start again with the server, so this one could match another value.
	stored, err := p.get(key)
	return false, stored, err
}

func (p *pipe) append(key string, suffix []byte) (bool, counters.Stored, error) {
	return p.write((*memcache.Client).Append, &memcache.Item{Key: key, Value: suffix}, true)
}

func (p *pipe) write(command func(*memcache.Client, *memcache.Item) error, item *memcache.Item, readBack bool) (stored bool, after counters.Stored, err error) {
	if p == nil {
		return false, after, errDown
	}
	l := p.borrowLane("")
	if readBack {
		l.key = item.Key
	}
	err = command(l.client, item)
	stored = err == nil
	if errors.Is(err, memcache.ErrCASConflict) || errors.Is(err, memcache.ErrNotStored) || errors.Is(err, memcache.ErrCacheMiss) {
		err = nil
	}
	if err == nil && readBack {
		after, err = l.get()
	}
	return stored, after, l.giveBack(err)
}

func (l *lane) get() (counters.Stored, error) {
	l.reading = true
	stored := counters.Stored{Version: counters.Version{Session: l.pipe.session}}
	item, err := l.client.Get(l.key)
	switch {
	case errors.Is(err, memcache.ErrCacheMiss):
		return stored, nil
	case err != nil:
		return stored, err
	case item.CasID == 0:
		return stored, errNoCAS
	}
	stored.Value, stored.Version.Token = item.Value, item.CasID
	return stored, nil
}
