package service

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/retry"
)

const (
	// deniedInARow calls must get 401 or 403 before the credentials, and not the documents, are blamed.
	deniedInARow = 16
	// shortestPause is the least wait after the credentials are blamed. Lambda redelivers at once, so without it
	// the service would get refused calls without a break.
	shortestPause = 25 * time.Second
)

// denials tells a document that the service forbids from credentials that it no longer takes.
type denials struct {
	mu       sync.Mutex
	streak   int
	fault    error
	resumeAt time.Time
}

func (d *denials) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.streak = 0
}

// note records a 401 or 403. It returns err, marked as the deployment's fault once deniedInARow calls in a row were denied.
func (d *denials) note(err error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.streak++
	if d.streak < deniedInARow {
		return err
	}
	d.fault = retry.Fault(fmt.Errorf("the service refuses every document: %w", err), "renew the credentials in the service's headers")
	d.resumeAt = time.Now().Add(shortestPause + rand.N(shortestPause/3))
	return d.fault
}

// pause waits if the credentials were blamed, and reports whether they were, so that the caller reads the secrets again.
func (d *denials) pause(ctx context.Context) (bool, error) {
	d.mu.Lock()
	fault, wait := d.fault, time.Until(d.resumeAt)
	d.mu.Unlock()
	if fault == nil {
		return false, nil
	}
	if wait > 0 {
		if err := retry.Sleep(ctx, wait); err != nil {
			return true, fault
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault, d.streak = nil, 0
	return true, nil
}
