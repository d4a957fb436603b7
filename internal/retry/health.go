package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	// tripAfter different calls in a row must fail before a dependency that has been answering is stopped.
	tripAfter = 8
	// confirmAfter is how long a dependency must serve nothing for that to count as an outage.
	confirmAfter = time.Second
	// The pause between probes doubles, and is jittered by a fifth either way.
	firstPause, longestPause = 200 * time.Millisecond, 2500 * time.Millisecond

	keptWitnesses = 8
)

// Health is what one batch knows of one dependency. It answers one question: is a failure the record's,
// or the dependency's?
//
// While the dependency serves nothing, calls stop, and every few seconds one of them goes out as a probe. A record is
// given up on only with proof that the dependency serves others. If no other call gives that proof, Health asks a
// witness: a harmless call that is modelled on one that succeeded. A lone record has no witness, so it waits
// until the policy's Hold ends.
type Health struct {
	name     string
	hold     time.Duration
	announce func(Outage)

	mu sync.Mutex // guards the rest
	// started numbers the calls. served is the highest number of one that succeeded.
	started, served uint64
	servedAt        time.Time
	// results counts the calls that were served, were refused or failed. successes counts only those that were served.
	results, successes uint64
	// unservedSince is when the first call began that has had no answer. An outage that is found later is dated from it.
	unservedSince time.Time
	// answered says that a call has succeeded or been refused. streak is how many different calls have failed since.
	answered  bool
	streak    int
	witnesses []witness
	// asking is the witness whose call is under way.
	asking *witness

	// outage lasts until a call succeeds. If the hold ends first, calls go out again and spend their attempts.
	outage    *Outage
	stoppedAt time.Time // zero while calls go out
	// waitingSince keeps the start of an earlier delivery's outage, until this batch settles something. Otherwise one call that
	// succeeds in each redelivery would start the hold again, for ever.
	waitingSince time.Time
	// An outage is confirmed once it has lasted for confirmAfter, or if an earlier delivery was handed back for it.
	confirmed, announced bool
	// recovered is closed, and replaced, when a confirmed outage ends.
	recovered chan struct{}

	waiters   []*waiter
	probes    int
	nextProbe time.Time
	timer     *time.Timer
}

// witness is a harmless call that the dependency is known to serve while it is up.
type witness struct {
	subject string
	call    func(context.Context) error
	done    chan struct{}
}

// instruction is what a waiting call is told to do.
type instruction int

const (
	resume     instruction = iota // calls go out again
	probe                         // make your own call
	askWitness                    // make a witness's call
)

type waiter struct {
	failures int
	probes   bool // false if it must not call yet
	told     chan instruction
}

// patient reports whether an outage is, or would be, waited out.
func (h *Health) patient() bool {
	return h.hold > 0 && (h.outage == nil || time.Since(h.outage.Since) < h.hold)
}

func (h *Health) stopped() bool { return !h.stoppedAt.IsZero() && h.patient() }

// down returns the outage if calls are stopped, and otherwise nil.
func (h *Health) down() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stopped() {
		return nil
	}
	return new(*h.outage)
}

// outlasted returns the outage if its hold is over, and otherwise nil.
func (h *Health) outlasted() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage == nil || h.patient() {
		return nil
	}
	return new(*h.outage)
}

// begin numbers a call. It drops the witnesses about the same subject: a service that got an older document of an item
// again after this one would take it for the newer.
func (h *Health) begin(subject string) (number uint64, recovered <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for subject != "" && h.asking != nil && h.asking.subject == subject {
		done := h.asking.done
		h.mu.Unlock()
		<-done
		h.mu.Lock()
	}
	h.witnesses = slices.DeleteFunc(h.witnesses, func(w witness) bool { return subject != "" && w.subject == subject })
	h.started++
	h.unservedSince = cmp.Or(h.unservedSince, time.Now())
	if h.recovered == nil {
		h.recovered = make(chan struct{})
	}
	return h.started, h.recovered
}

func (h *Health) begun() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.started
}

// noteServed takes in a success. w is zero if the call offers no witness.
func (h *Health) noteServed(number uint64, w witness) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.call != nil {
		h.witnesses = append(h.witnesses[max(len(h.witnesses)+1-keptWitnesses, 0):], w)
	}
	if h.confirmed {
		close(h.recovered)
		h.recovered = make(chan struct{})
	}
	h.served, h.servedAt, h.outage = max(h.served, number), time.Now(), nil
	h.confirmed, h.announced = false, false
	h.successes++
	h.reopen()
}

// noteRefusal takes in a refusal for good. It lets calls go out, but proves nothing: a gateway may have made it.
func (h *Health) noteRefusal() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reopen()
}

// reopen lets calls go out again, because the dependency has answered one.
func (h *Health) reopen() {
	h.results++
	h.unservedSince = time.Time{}
	if h.results < h.started { // Other calls are under way. If they hang, the outage has begun now.
		h.unservedSince = time.Now()
	}
	h.answered, h.streak, h.stoppedAt = true, 0, time.Time{}
	h.dismiss()
}

// noteFailure takes in a listed error.
func (h *Health) noteFailure(err error, first bool) {
	h.mu.Lock()
	h.results++
	h.unservedSince = cmp.Or(h.unservedSince, time.Now())
	if first {
		h.streak++
	}
	if !h.answered || h.streak >= tripAfter || h.outage != nil {
		h.stop(err)
	}
	var news *Outage
	if h.stopped() && !h.announced && time.Since(h.outage.Since) >= confirmAfter {
		h.confirmed, h.announced, news = true, true, new(*h.outage)
	}
	h.mu.Unlock()
	if news != nil {
		h.announce(*news)
	}
}

func (h *Health) stop(cause error) {
	if !h.patient() {
		return
	}
	if h.outage == nil {
		h.outage = &Outage{Dependency: h.name, Since: cmp.Or(h.waitingSince, time.Now()), FailingSince: cmp.Or(h.unservedSince, time.Now())}
		h.probes = 0
	}
	h.outage.Cause = Message(cause)
	if h.stoppedAt.IsZero() {
		h.stoppedAt, h.nextProbe = time.Now(), time.Now().Add(h.pause())
	}
}

func (h *Health) pause() time.Duration {
	const doublings = 4
	return time.Duration((0.8 + 0.4*rand.Float64()) * float64(min(firstPause<<min(h.probes, doublings), longestPause)))
}

// blames reports whether a failure is the record's: the dependency has served a call that started after the
// given one, or the wait for it is over. Otherwise calls are stopped.
func (h *Health) blames(ctx context.Context, since uint64, cause error) bool {
	if proven, open := h.evidence(since); proven || !open {
		return proven
	}
	h.callWitness(ctx)
	proven, _ := h.evidence(since)
	if !proven && ctx.Err() == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.stop(cause)
	}
	return proven
}

// evidence says whether the record is to blame, and if not, whether a witness could still show it.
func (h *Health) evidence(since uint64) (proven, open bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.patient() || !h.stopped() && h.served > since, !h.stopped()
}

// servedSince reports whether a call has succeeded since a time, and calls still go out.
func (h *Health) servedSince(at time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.stopped() && !h.servedAt.Before(at)
}

// callWitness makes the latest witness's call, or waits for the one that is under way.
func (h *Health) callWitness(ctx context.Context) {
	h.mu.Lock()
	if w := h.asking; w != nil || len(h.witnesses) == 0 {
		h.mu.Unlock()
		if w != nil {
			<-w.done
		}
		return
	}
	w := h.witnesses[len(h.witnesses)-1]
	h.started++
	number := h.started
	w.done, h.asking = make(chan struct{}), &w
	h.mu.Unlock()

	switch err := w.call(ctx); {
	case ctx.Err() != nil:
	case Classify(err) == Permanent: // A success, or a refusal such as a failed condition: the dependency is up.
		h.noteServed(number, witness{})
	default:
		h.noteFailure(err, false)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.asking = nil
	close(w.done)
}

// await returns when calls go out again, when this call is chosen to probe, or when ctx ends.
func (h *Health) await(ctx context.Context, failures int, probes bool) instruction {
	for ctx.Err() == nil {
		w := &waiter{failures: failures, probes: probes, told: make(chan instruction, 1)}
		h.mu.Lock()
		h.waiters = append(h.waiters, w)
		h.schedule()
		h.mu.Unlock()
		select {
		case given := <-w.told:
			if given != askWitness {
				return given
			}
			h.callWitness(ctx)
		case <-ctx.Done():
			h.mu.Lock()
			h.waiters = slices.DeleteFunc(h.waiters, func(other *waiter) bool { return other == w })
			h.mu.Unlock()
		}
	}
	return resume
}

// schedule sets the timer for the next probe, or for the end of the hold.
func (h *Health) schedule() {
	switch {
	case !h.stopped():
		h.dismiss()
	case h.timer == nil && len(h.waiters) > 0:
		h.timer = time.AfterFunc(min(time.Until(h.nextProbe), h.hold-time.Since(h.outage.Since)), func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.timer = nil
			if h.stopped() {
				h.startProbe()
			}
			h.schedule()
		})
	}
}

// startProbe picks at random among the calls that have failed least, because the first in line may be a record that the
// dependency never takes. If many records are like that, only a witness can show that the dependency is up. So every
// fourth probe is a witness, and every second one once each waiting call has failed.
func (h *Health) startProbe() {
	h.probes++
	h.nextProbe = time.Now().Add(h.pause())
	chosen := -1
	for _, i := range rand.Perm(len(h.waiters)) {
		if w := h.waiters[i]; w.probes && (chosen < 0 || w.failures < h.waiters[chosen].failures) {
			chosen = i
		}
	}
	if chosen < 0 {
		return
	}
	given := probe
	allFailed := h.waiters[chosen].failures > 0
	if len(h.witnesses) > 0 && (allFailed && h.probes%2 == 1 || !allFailed && h.probes%4 == 2) {
		given = askWitness
	}
	h.waiters[chosen].told <- given
	h.waiters = slices.Delete(h.waiters, chosen, chosen+1)
}

func (h *Health) dismiss() {
	for _, w := range h.waiters {
		w.told <- resume
	}
	h.waiters = nil
	if h.timer != nil {
		h.timer.Stop()
		h.timer = nil
	}
}
