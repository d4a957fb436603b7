// Package announce tells the application when a job ends.
//
// Whatever ends a job writes to its items, and the status table's stream delivers that write until it is
// handled, so no crash loses an event. The event is stored before it is sent: a repeat is the same event,
// and of two invocations that find one ending, only one sends it.
package announce

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// leaseLength is how long one invocation has to send an event, and so how long a crash delays it.
	leaseLength = 10 * time.Second
	lookEvery   = 250 * time.Millisecond
)

// Detail is the event's detail. It is a public format: see docs/jobs.md.
type Detail struct {
	ID    string `json:"id"`
	Table string `json:"table"`
	jobstatus.Status
}

// Announcer handles the status table's stream. It is safe for concurrent use.
type Announcer struct {
	Status *jobstatus.Table
	Bus    Bus
	// Table is the deployment's target table, by which an application tells deployments apart.
	Table string
	Log   *slog.Logger
}

// catchUp returns once the bus has heard of the state that the job is in.
func (a *Announcer) catchUp(ctx context.Context, job string) error {
	for {
		// The header is read before the counts, so that counts which are out of date cannot replace a later event.
		header, err := a.Status.Publicity(ctx, job)
		if err != nil {
			return err
		}
		switch latest := header.Latest; {
		case latest.Unsent != nil && time.Now().Before(latest.Unsent.HeldUntil):
			err = retry.Sleep(ctx, lookEvery)
		case latest.Unsent != nil:
			err = a.send(ctx, job, latest, latest)
		case header.Total == nil:
			return nil
		default:
			err = a.sendIfNews(ctx, job, latest)
			if err == nil {
				return nil
			}
		}
		if err != nil && !errors.Is(err, jobstatus.ErrOvertaken) {
			return err
		}
	}
}

func (a *Announcer) sendIfNews(ctx context.Context, job string, latest jobstatus.Announcement) error {
	status, err := a.Status.Status(ctx, job)
	if err != nil || status.State == jobstatus.Running || status.State == latest.State && *status.Total == latest.Total {
		return err
	}
	next := jobstatus.Announcement{ID: rand.Text(), State: status.State, Total: *status.Total}
	detail, err := json.Marshal(Detail{ID: next.ID, Table: a.Table, Status: status})
	if err != nil {
		return err
	}
	next.Unsent = &jobstatus.Unsent{Detail: string(detail)}
	return a.send(ctx, job, latest, next)
}

// send takes a lease on the unsent event next, provided that the stored announcement is still seen. It then puts
// the event on the bus, and stores that it was sent.
func (a *Announcer) send(ctx context.Context, job string, seen, next jobstatus.Announcement) error {
	next.Unsent = &jobstatus.Unsent{Detail: next.Unsent.Detail, HeldUntil: time.Now().Add(leaseLength).UTC()}
	leased, err := a.Status.Announce(ctx, job, seen, next)
	if err != nil {
		return err
	}
	lease, cancel := context.WithDeadline(ctx, leased.Unsent.HeldUntil)
	defer cancel()
	if err := a.Bus.put(lease, leased.Unsent.Detail); err != nil {
		return err
	}
	a.Log.InfoContext(ctx, "announced the end of a job", "job", job, "state", leased.State, "id", leased.ID)
	next.Unsent = nil
	_, err = a.Status.Announce(ctx, job, leased, next)
	return err
}
