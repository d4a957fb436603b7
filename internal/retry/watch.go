package retry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Outage is a dependency that serves nothing. As an error, it is why a call was not made.
type Outage struct {
	Dependency string `dynamodbav:"dependency"`
	// Since is when the batch began to wait, and so when its hold began.
	Since time.Time `dynamodbav:"since"`
	// FailingSince is when the first call began that was not served. Calls that hang can take half a minute to show an outage, and
	// each batch has a hold of its own, so it can be long before Since. It is zero if an older worker stored the outage.
	FailingSince time.Time `dynamodbav:"failingSince"`
	// HoldEnded says that the batch waits no longer, and makes dead letters of what still fails.
	HoldEnded bool `dynamodbav:"holdEnded,omitempty"`
	// Cause is the latest error. It may quote a record, so it is not stored.
	Cause string `dynamodbav:"-"`
}

func (o *Outage) Error() string {
	return "waiting for " + o.Dependency + ", which is down: " + cmp.Or(o.Cause, "it has not answered yet")
}

// Watch keeps the health of every dependency that is called under one context.
type Watch struct {
	longestHold time.Duration
	announce    func(Outage)

	mu      sync.Mutex
	healths map[string]*Health
}

type watchKey struct{}

// WithWatch returns a context whose calls wait outages out, for no more than longestHold unless that is zero.
// announce is told, from any goroutine, when one begins.
func WithWatch(ctx context.Context, longestHold time.Duration, announce func(Outage)) (context.Context, *Watch) {
	w := &Watch{longestHold: longestHold, announce: announce, healths: map[string]*Health{}}
	return context.WithValue(ctx, watchKey{}, w), w
}

// Resume takes up outages that an earlier invocation met. Their first call is a probe, and their hold runs on.
func (w *Watch) Resume(outages []Outage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range outages {
		if w.healths[o.Dependency] == nil {
			w.healths[o.Dependency] = &Health{
				name: o.Dependency, outage: &o, waitingSince: o.Since, stoppedAt: time.Now(), confirmed: true, probes: 3,
			}
		}
	}
}

// Advanced says that the batch has settled something, so an outage that begins from now on gets a whole hold.
func (w *Watch) Advanced() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.healths {
		h.mu.Lock()
		h.waitingSince = time.Time{}
		h.mu.Unlock()
	}
}

// Outages lists the dependencies that have served nothing since they failed.
func (w *Watch) Outages() (outages []Outage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.healths {
		h.mu.Lock()
		if h.outage != nil {
			// A resumed outage has no hold until this delivery's first call gives it one. Until then, keep what was stored.
			if called := h.announce != nil; called {
				h.outage.HoldEnded = !h.patient()
			}
			outages = append(outages, *h.outage)
		}
		h.mu.Unlock()
	}
	slices.SortFunc(outages, func(a, b Outage) int { return cmp.Compare(a.Dependency, b.Dependency) })
	return outages
}

// Served is the number of calls that a dependency has served.
func (w *Watch) Served(dependency string) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.healths[dependency]
	if h == nil {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.successes
}

// healthOf returns the health of a policy's dependency. Outside a watch it is one that never waits.
func healthOf(ctx context.Context, p Policy) *Health {
	w, watched := ctx.Value(watchKey{}).(*Watch)
	if _, ends := ctx.Deadline(); !watched || p.Dependency == "" || p.Hold == endless && !ends {
		return new(Health)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	h := w.healths[p.Dependency]
	if h == nil {
		h = &Health{name: p.Dependency}
		w.healths[p.Dependency] = h
	}
	if h.announce == nil {
		h.hold, h.announce = min(p.Hold, cmp.Or(w.longestHold, p.Hold)), w.announce
	}
	return h
}
