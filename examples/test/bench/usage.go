package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/prometheus/procfs"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// usage is what some processes have taken, as Linux's /proc tells it.
type usage struct {
	cpu            float64 // seconds, user and system, since they started
	resident, peak float64 // MB
}

func usageOf(processes ...*tool.Process) (usage, error) {
	var total usage
	for _, process := range processes {
		if process == nil {
			continue
		}
		if !process.Running() {
			return usage{}, fmt.Errorf("%s ended: %s", process.Path, process.Log())
		}
		if err := total.add(process.PID()); err != nil {
			return usage{}, err
		}
	}
	return total, nil
}

func (u *usage) add(pid int) error {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	u.cpu += stat.CPUTime()
	u.resident += float64(status.VmRSS) / 1e6
	u.peak += float64(status.VmHWM) / 1e6
	return errors.Join(statErr, statusErr)
}

// A reading is an environment's usage at one moment.
type reading struct {
	limiters, store, envoy, driver usage
	// Of cupo's memcached: bytes sent and received so far, and bytes in its items.
	traffic, held float64
}

func (e *environment) read() (r reading, err error) {
	if r.limiters, err = usageOf(e.limiters...); err != nil {
		return r, err
	}
	if r.store, err = usageOf(e.store); err != nil {
		return r, err
	}
	var envoys []*tool.Process
	for _, proxy := range e.envoys {
		envoys = append(envoys, proxy.Process)
	}
	if r.envoy, err = usageOf(envoys...); err != nil {
		return r, err
	}
	if e.cupo != nil && e.store != nil {
		stats, err := e.cupo.Memcached[0].Stats()
		if err != nil {
			return r, err
		}
		r.traffic, r.held = float64(stats["bytes_read"]+stats["bytes_written"]), float64(stats["bytes"])
	}
	err = r.driver.add(os.Getpid())
	return r, err
}

func (r reading) cpu() float64 { return r.limiters.cpu + r.store.cpu + r.envoy.cpu }
