package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A File is one of the things that reload. It is a label, so not a path.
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

	loads, rejections uint64
}

// Reloaded records an attempt to load a file, the one at start-up included. An
// error means that the last good version stays in force.
func (o *Recorder) Reloaded(file File, err error) {
	f := o.files
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.states, func(s FileState) bool { return s.File == file })
	if i < 0 {
		i, f.states = len(f.states), append(f.states, FileState{File: file})
	}
	state := &f.states[i]
	if err != nil {
		state.Rejected = err.Error()
		state.rejections++
		return
	}
	state.Loaded, state.Rejected = time.Now(), ""
	state.loads++
}

// Files is the state of each file that has been loaded.
func (o *Recorder) Files() []FileState { return o.files.read() }

type files struct {
	mu     sync.Mutex
	states []FileState
}

func (f *files) read() []FileState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.states)
}

var (
	reloadsDesc = prometheus.NewDesc("cupo_reloads_total",
		"Attempts to load a file, the one at start-up included.", []string{"file", "result"}, nil)
	rejectedDesc = prometheus.NewDesc("cupo_file_rejected",
		"1 while the file on disk is rejected, and an older version is in force.", []string{"file"}, nil)
)

func (f *files) Describe(out chan<- *prometheus.Desc) {
	out <- reloadsDesc
	out <- rejectedDesc
}

func (f *files) Collect(out chan<- prometheus.Metric) {
	for _, s := range f.read() {
		out <- prometheus.MustNewConstMetric(reloadsDesc, prometheus.CounterValue, float64(s.loads), string(s.File), "ok")
		out <- prometheus.MustNewConstMetric(reloadsDesc, prometheus.CounterValue, float64(s.rejections), string(s.File), "rejected")
		out <- prometheus.MustNewConstMetric(rejectedDesc, prometheus.GaugeValue, oneIf(s.Rejected != ""), string(s.File))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
