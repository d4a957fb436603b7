// Package brake pauses and resumes a deployment, and says how long a pause can last.
package brake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/sluice/sluice/cli/internal/mappings"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/retry"
)

// Brake acts on one deployment, which must name its stream, table and status table.
type Brake struct {
	Deployment *deployment.Deployment
	// Timeout bounds the wait for the mappings to reach their state.
	Timeout time.Duration
	// Waiting, if set, is told of each mapping that has to change.
	Waiting func(mappings.Source)
}

// Result is what a pause or a resume did, also if that was only a part.
type Result struct {
	// Wanted is the state that the mappings were to reach, and Done says that all have.
	Wanted   string   `json:"wanted"`
	Done     bool     `json:"done"`
	Mappings []Change `json:"mappings"`
	Deadlines
	Warnings []string `json:"warnings"`
}

// Change is what became of one mapping.
type Change struct {
	Source mappings.Source `json:"source"`
	UUID   string          `json:"uuid"`
	// Before and State are Lambda's words, such as Enabled or Disabling.
	Before string `json:"before"`
	State  string `json:"state"`
	// Error says why the mapping was not changed. It is empty if the wait only ran out.
	Error string `json:"error,omitempty"`

	err error
}

// Pause disables the mappings. It returns an error only if it has changed nothing: see Result.Done.
func (b Brake) Pause(ctx context.Context) (Result, error) { return b.set(ctx, mappings.Disabled) }

// Resume enables the mappings. It returns an error only if it has changed nothing: see Result.Done.
func (b Brake) Resume(ctx context.Context) (Result, error) { return b.set(ctx, mappings.Enabled) }

func (b Brake) set(ctx context.Context, wanted string) (Result, error) {
	client := mappings.NewClient(b.Deployment, retry.ForAWS())
	found, err := client.Find(ctx)
	if err == nil && wanted == mappings.Enabled {
		found, err = withoutSpares(found)
	}
	if err != nil {
		return Result{}, err
	}
	result := Result{Wanted: wanted, Mappings: b.change(ctx, client, found, wanted), Warnings: []string{}}
	result.Done = !slices.ContainsFunc(result.Mappings, func(c Change) bool { return c.State != wanted })
	if result.has(mappings.Stream, mappings.Enabled) && result.has(mappings.ParkQueue, mappings.Disabled) {
		result.warn("the stream's mapping is enabled and the parking queue's is not, so parked documents are not written, " +
			"and later writes to their items can become dead letters")
	}
	if ctx.Err() == nil {
		result.lookAhead(ctx, b.Deployment, found)
	}
	return result, nil
}

// change sets all the mappings at once, so that one that is slow or refused does not hold up the other.
func (b Brake) change(ctx context.Context, client mappings.Client, found []mappings.Mapping, wanted string) []Change {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// A deadline would make the retry loop give up early, which would look like a refusal.
	defer time.AfterFunc(b.Timeout, stop).Stop()
	changes := make([]Change, len(found))
	var changing sync.WaitGroup
	for i, m := range found {
		c := &changes[i]
		c.Source, c.UUID, c.Before = m.Source(), aws.ToString(m.UUID), aws.ToString(m.State)
		if c.Before != wanted && b.Waiting != nil {
			b.Waiting(c.Source)
		}
		changing.Go(func() {
			var err error
			c.State, err = client.Set(ctx, m, wanted)
			if err != nil && ctx.Err() == nil {
				c.Error, c.err = retry.Message(err), fmt.Errorf("%s: %w", c.Source.Name(), err)
			}
		})
	}
	changing.Wait()
	return changes
}

// withoutSpares leaves one mapping from the stream to be enabled. Two would deliver each shard twice at once.
func withoutSpares(found []mappings.Mapping) ([]mappings.Mapping, error) {
	var disabled []string
	running := false
	for _, m := range found {
		switch {
		case m.Source() != mappings.Stream:
		case m.Paused():
			disabled = append(disabled, aws.ToString(m.UUID))
		default:
			running = true
		}
	}
	switch {
	case running:
		return slices.DeleteFunc(found, func(m mappings.Mapping) bool { return m.Source() == mappings.Stream && m.Paused() }), nil
	case len(disabled) > 1:
		return nil, errors.New("the worker has several disabled mappings from the stream, and only one may run: " + strings.Join(disabled, ", ") +
			". Enable the right one with aws lambda update-event-source-mapping --enabled --uuid UUID, and run this again")
	}
	return found, nil
}

func (r Result) has(source mappings.Source, state string) bool {
	return slices.ContainsFunc(r.Mappings, func(c Change) bool { return c.Source == source && c.State == state })
}

// Err is why the first mapping that failed was not changed. It is nil if none failed, even if a wait ran out.
func (r Result) Err() error {
	for _, c := range r.Mappings {
		if c.err != nil {
			return c.err
		}
	}
	return nil
}
