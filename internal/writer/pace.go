package writer

import (
	"sync"
	"time"
)

// Rates are in write units a second. A pace that climbs past its ceiling is no longer needed.
const (
	partitionStart, partitionCeiling = 500, 4_000
	tableStart, tableCeiling         = 2_000, 80_000
	slowest                          = 1
)

const (
	// A throttle takes 15% off the rate. It halves the rate once no write has been admitted for a while.
	gentleCut, hardCut, hardCutAfter = 0.85, 0.5, 250 * time.Millisecond
	// The rate in use grows by this share a second at first, and faster the longer nothing is throttled.
	growth, fastestGrowth = 0.3, 3

	longestGap = time.Second           // between two writes, however large they are
	catchUp    = 20 * time.Millisecond // timers are coarser than the gaps at high rates
	forgetIn   = 5 * time.Minute

	// Throttles that go on at a quarter of the rate that was just admitted may not be caused by the
	// rate. The pace then goes back to that rate, and rests from cutting.
	pointlessBelow, sampleWrites = 0.25, 10
	sampleLifetime, restFor      = 3 * time.Second, 2 * time.Second
	// A rest in which throttles lead admitted writes by this many was a mistake, and is not repeated soon.
	mistakenLead, restlessFor = 16, time.Minute
)

// pace finds the rate that a partition or table admits from this worker. Workers that share it need
// no coordination: the fastest meets the most throttles, so their rates draw together.
type pace struct {
	// A write holds turn while it waits for next. First attempts line up for it one at a time through
	// queue, so a throttled write, which holds the checkpoint back, goes ahead of them.
	queue, turn chan struct{}

	mu            sync.Mutex // guards the rest
	rate, ceiling float64
	next, cutAt   time.Time
	quiet         float64   // seconds of writing since the last cut
	refusedSince  time.Time // zero while writes are admitted

	sampleStart             time.Time
	sampleCount, sampleCost int
	best                    float64 // the highest rate admitted between throttles lately
	bestAt                  time.Time

	restUntil, restlessUntil time.Time
	rateBeforeRest           float64
	throttlesLead            int
}

func newPace(rate, ceiling float64) *pace {
	return &pace{queue: make(chan struct{}, 1), turn: make(chan struct{}, 1), rate: rate, ceiling: ceiling, sampleStart: time.Now()}
}

// current returns a remembered pace if it still says something, and otherwise nil.
func current(p *pace) *pace {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rate >= p.ceiling || time.Since(p.cutAt) > forgetIn {
		return nil
	}
	return p
}

func (p *pace) unitsPerSecond() float64 {
	if p == nil {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rate
}

// interrupts end a wait early: the deadline, and giving up on the partition or on the table.
type interrupts [3]<-chan struct{}

// pass takes a place in gate, or if gate is nil waits for timer. It reports whether it got that far.
func (i interrupts) pass(gate chan<- struct{}, timer <-chan time.Time) bool {
	select {
	case gate <- struct{}{}:
		return true
	case <-timer:
		return true
	case <-i[0]:
	case <-i[1]:
	case <-i[2]:
	}
	return false
}

// wait returns when a write of the given cost may go, or when interrupted.
func (p *pace) wait(units int, urgent bool, stop interrupts) {
	gates := []chan struct{}{p.queue, p.turn}
	if urgent {
		gates = gates[1:]
	}
	for _, gate := range gates {
		if !stop.pass(gate, nil) {
			return
		}
		defer func() { <-gate }()
	}
	if delay := p.reserve(units); delay > 0 {
		stop.pass(nil, time.After(delay))
	}
}

func (p *pace) reserve(units int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	delay := max(p.next.Sub(now), -catchUp)
	p.next = now.Add(delay + min(time.Duration(float64(units)/p.rate*float64(time.Second)), longestGap))
	return delay
}

// raise takes in a write that was admitted.
func (p *pace) raise(units int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	seconds := min(float64(units)/p.rate, longestGap.Seconds())
	if p.refusedSince = (time.Time{}); now.Before(p.restUntil) {
		p.rate, p.throttlesLead = min(p.rate*(1+growth*seconds), p.ceiling), max(p.throttlesLead-1, 0)
		return
	}
	if p.rate < pointlessBelow*p.best && now.Sub(p.bestAt) < sampleLifetime && now.After(p.restlessUntil) {
		p.rateBeforeRest, p.throttlesLead = p.rate, 0
		p.rate, p.best, p.restUntil = min(p.best, p.ceiling/2), 0, now.Add(restFor)
		p.sampleStart, p.sampleCount, p.sampleCost = p.restUntil, 0, 0
		return
	}
	p.quiet += seconds
	p.rate = min(p.rate*(1+min(growth+p.quiet, fastestGrowth)*seconds), p.ceiling)
	p.sampleCount, p.sampleCost = p.sampleCount+1, p.sampleCost+units
}

// cut takes in the throttle of a write that started at the given time.
func (p *pace) cut(started time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Before(p.restUntil) {
		if p.throttlesLead++; p.throttlesLead >= mistakenLead {
			p.rate, p.cutAt, p.sampleStart = p.rateBeforeRest, now, now
			p.restUntil, p.restlessUntil = now, now.Add(restlessFor)
		}
		return
	}
	// A write that left before the last cut says nothing about the new rate.
	if started.Before(p.cutAt) {
		return
	}
	// Between two throttles, what was admitted is what there was to be had.
	if elapsed := now.Sub(p.sampleStart); p.sampleCount >= sampleWrites && elapsed > 0 {
		admitted := min(float64(p.sampleCost)/elapsed.Seconds(), 2*p.rate)
		if admitted > p.best || now.Sub(p.bestAt) >= sampleLifetime {
			p.best, p.bestAt = admitted, now
		}
		p.sampleStart, p.sampleCount, p.sampleCost = now, 0, 0
	}
	factor := gentleCut
	if p.refusedSince.IsZero() {
		p.refusedSince = now
	} else if now.Sub(p.refusedSince) >= hardCutAfter {
		factor = hardCut
	}
	p.rate, p.cutAt, p.quiet = max(p.rate*factor, slowest), now, 0
}
