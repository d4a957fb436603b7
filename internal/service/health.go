package service

import (
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluice/sluice/internal/retry"
)

const (
	// tripAfter different documents in a row must fail before the service, not a document, is blamed.
	// A service that fails half its calls does that by chance once in 65,000 times.
	tripAfter = 16

	firstPause, longestPause = time.Second, 15 * time.Second
	rememberedFailures       = 4096
)

// health is a circuit breaker that counts documents, not calls: the retries of a few documents that
// the service cannot take must end as dead letters, not stop the shard.
type health struct {
	mu      sync.Mutex
	streak  int   // documents that failed for the first time since the last healthy reply
	outage  error // not nil while calls are stopped
	pause   time.Duration
	probeAt time.Time
	// failed maps a document's idempotency key to the time before which it must not be called again.
	failed *lru.Cache[string, time.Time]
}

func newHealth() *health {
	failed, _ := lru.New[string, time.Time](rememberedFailures) // It fails only for a size below 1.
	return &health{failed: failed}
}

// observe takes in the result of one call.
func (h *health) observe(key string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if retry.Classify(err) != retry.Transient && !unauthorized(err) {
		h.streak, h.outage, h.pause = 0, nil, 0
		return
	}
	if !h.failed.Contains(key) {
		h.streak++
	}
	h.failed.Add(key, time.Now().Add(retry.RequestedDelay(err)))
	// A 429 comes from a service that is up, and says itself how long to wait.
	if retry.IsThrottle(err) {
		h.streak, h.outage = 0, nil
	}
	if h.streak >= tripAfter && h.outage == nil {
		h.stop(err)
	}
}

// probed takes in the result of a call made during an outage.
func (h *health) probed(key string, err error) {
	h.observe(key, err)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage != nil {
		h.stop(err)
	}
}

func (h *health) stop(cause error) {
	h.pause = min(max(2*h.pause, firstPause), longestPause)
	h.probeAt = time.Now().Add(max(h.pause, retry.RequestedDelay(cause)))
	h.outage = fmt.Errorf("the service is down, so its records stay on the stream: %s", cause.Error())
	if unauthorized(cause) {
		h.outage = retry.Fault(fmt.Errorf("the service refuses every document: %w", cause), "renew the credentials in the service's headers")
	}
}

// down returns the outage, if there is one, and when to probe.
func (h *health) down() (probeAt time.Time, outage error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.probeAt, h.outage
}

// notBefore is the end of a Retry-After that outlasted an earlier invocation.
func (h *health) notBefore(key string) time.Time {
	at, _ := h.failed.Peek(key)
	return at
}
