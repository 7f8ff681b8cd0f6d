package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A File is a kind of file that reloads. It is a metric's label, not a path.
type File string

// The files that reload while serving.
const (
	ConfigFile File = "config"
	KeysFile   File = "keys"
	TLSFile    File = "tls"
)

// A FileState says whether what is on disk is in force.
type FileState struct {
	File File `json:"file"`
	// Loaded is when the version in force was read.
	Loaded time.Time `json:"loaded"`
	// Rejected is why the version on disk is not in force, or empty.
	Rejected string `json:"rejected,omitempty"`
}

// files is the state of the reloads, for the status page and for Prometheus.
type files struct {
	mu       sync.Mutex
	states   []FileState
	reloads  *prometheus.CounterVec
	rejected *prometheus.GaugeVec
}

func newFiles() *files {
	return &files{
		reloads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "cupo_reloads_total", Help: "Attempts to load a file, the one at start-up included.",
		}, []string{"file", "result"}),
		rejected: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "cupo_file_rejected", Help: "1 while the file on disk is rejected, and an older version is in force.",
		}, []string{"file"}),
	}
}

// Reloaded records an attempt to load a file, the one at start-up included. An
// error means that the last good version stays in force.
func (r *Recorder) Reloaded(file File, err error) {
	f := r.files
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.states, func(s FileState) bool { return s.File == file })
	if i < 0 {
		i, f.states = len(f.states), append(f.states, FileState{File: file})
	}
	state, failed := &f.states[i], 0.0
	if err != nil {
		state.Rejected, failed = err.Error(), 1
	} else {
		state.Loaded, state.Rejected = time.Now(), ""
	}
	// Adding 0 creates the other series, so that a rate over it sees its first increase.
	f.reloads.WithLabelValues(string(file), "ok").Add(1 - failed)
	f.reloads.WithLabelValues(string(file), "rejected").Add(failed)
	f.rejected.WithLabelValues(string(file)).Set(failed)
}

// Files returns the state of each file that has been loaded. It is never nil.
func (r *Recorder) Files() []FileState {
	r.files.mu.Lock()
	defer r.files.mu.Unlock()
	return append([]FileState{}, r.files.states...)
}
