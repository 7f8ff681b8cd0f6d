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

func (n *node) Get(name string) (counters.Stored, error) {
	_, stored, err := n.pipeline.Load().do(nil, nil, n.pool.key(name))
	return stored, err
}

func (n *node) Swap(name string, w counters.Write) (bool, counters.Stored, error) {
	item := &memcache.Item{Key: n.pool.key(name), Value: w.Value, CasID: w.Replaces.Token, Expiration: expiration(w.Life, time.Now)}
	current, keyToRead := n.pipeline.Load(), ""
	if w.ReadBack {
		keyToRead = item.Key
	}
	switch {
	case current == nil || item.CasID == 0:
		return current.do((*memcache.Client).Add, item, keyToRead)
	case w.Replaces.Session == current.session:
		return current.do((*memcache.Client).CompareAndSwap, item, keyToRead)
	}
	// A restarted server hands out the same tokens again, so this one could match another value.
	return current.do(nil, nil, item.Key)
}

func (n *node) Append(name string, suffix []byte) (bool, counters.Stored, error) {
	item := &memcache.Item{Key: n.pool.key(name), Value: suffix}
	return n.pipeline.Load().do((*memcache.Client).Append, item, item.Key)
}

// do writes item and then reads a key, in one round trip. Either may be left out. A nil
// pipeline is a node that is down.
func (p *pipeline) do(write func(*memcache.Client, *memcache.Item) error, item *memcache.Item, keyToRead string) (written bool, read counters.Stored, err error) {
	if p == nil || p.failed.Load() {
		return false, read, counters.ErrNotSent
	}
	vc := virtualConns.Get().(*virtualConn)
	vc.pipeline, vc.command, vc.key, vc.reading, vc.sent = p, vc.command[:0], keyToRead, false, false
	if write != nil {
		err = write(vc.client, item)
		written = err == nil
	}
	if errors.Is(err, memcache.ErrCASConflict) || errors.Is(err, memcache.ErrNotStored) || errors.Is(err, memcache.ErrCacheMiss) {
		err = nil
	}
	if err == nil && keyToRead != "" {
		read, err = vc.get()
	}
	if err != nil {
		p.fail(err) // later replies can no longer be trusted to match their commands
		return written, read, err
	}
	vc.pipeline = nil
	virtualConns.Put(vc)
	return written, read, nil
}

func (vc *virtualConn) get() (counters.Stored, error) {
	vc.reading = true
	stored := counters.Stored{Version: counters.Version{Session: vc.pipeline.session}}
	item, err := vc.client.Get(vc.key)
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
