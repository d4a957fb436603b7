package doctor

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluice/sluice/internal/emulator"
	. "github.com/sluice/sluice/internal/testbed"
)

// probe has Lambda start reading after a while. It returns the finding, what was said meanwhile, and how long it all took.
func (p *patient) probe(timeout, startUp time.Duration) (found string, notes []string, took time.Duration) {
	report, d := p.examine()
	ctx, stop := context.WithCancel(p.T.Context())
	var polling sync.WaitGroup
	defer polling.Wait()
	defer stop()
	polling.Go(func() {
		select {
		case <-time.After(startUp):
		case <-ctx.Done():
			return
		}
		_ = emulator.Poller{Deployment: p.Deployment, NewHandler: p.handlerFrom(time.Now()), Attempts: 10}.Run(ctx, nil) // It ends with ctx.
	})
	start := time.Now()
	report.Probe(p.T.Context(), d, timeout, func(note string) { notes = append(notes, note) })
	return line(report.Findings[len(report.Findings)-1]), notes, time.Since(start)
}

// handlerFrom drops the records that are waiting at the start, if the mapping starts at LATEST.
func (p *patient) handlerFrom(start time.Time) func() (emulator.Handler, error) {
	return func() (emulator.Handler, error) {
		handle, err := p.NewHandler()
		return func(ctx context.Context, event []byte) (events.KinesisEventResponse, error) {
			if p.mapping.StartingPosition == types.EventSourcePositionLatest && time.Since(start) < time.Second {
				return events.KinesisEventResponse{}, nil
			}
			return handle(ctx, event)
		}, err
	}
}

func TestProbeIsCountedOnEachShardAndWritesNothing(t *testing.T) {
	for _, pipeline := range []string{"set: {pk: a, sk: s}", "each: lines"} {
		admit(t, Options{Shards: 3, Pipeline: pipeline}, func(p *patient) {
			found, notes, _ := p.probe(0, time.Second)
			Contains(t, found, "ok: probe", "each of 3 shards", "within 1.5s")
			Equal(t, "notes", notes, nil)
			p.WantItems()
			p.WantLetters()
		})
	}
}

func TestProbeWaitsAsLongAsTheMappingMayNeedAndSaysWhy(t *testing.T) {
	const never = time.Hour
	changed := func(ago time.Duration) func(*patient) {
		return func(p *patient) { p.mapping.LastModified = new(time.Now().Add(-ago)) }
	}
	for _, c := range []struct {
		name                   string
		prepare                func(*patient)
		timeout, startUp, took time.Duration
		found, note            string
	}{
		{"a new mapping", changed(time.Minute), 0, 7 * time.Minute, 7 * time.Minute, "ok", "created or changed 1m4s ago"},
		{"a new mapping that never starts", changed(time.Minute), 0, never, 9 * time.Minute, "fault", "up to 8m57s more"},
		{"an old mapping", changed(time.Hour), 0, never, 2 * time.Minute, "fault", "may be behind"},
		{"a given timeout", changed(0), time.Minute, never, time.Minute, "fault", "several minutes"},
		{"one being created", func(p *patient) { p.mapping.State = new("Creating") }, 0, never, 10 * time.Minute, "fault", "was Creating"},
		{"one that is not read", func(p *patient) { p.denied = listMappings }, 0, never, 10 * time.Minute, "fault", "If it is new"},
		{"a long window", func(p *patient) {
			p.mapping.MaximumBatchingWindowInSeconds = new(int32(300))
		}, 0, 5 * time.Minute, 5 * time.Minute, "ok", "up to 5m0s to fill a batch"},
		{"a new mapping at LATEST", func(p *patient) {
			p.mapping.LastModified, p.mapping.StartingPosition = new(time.Now()), types.EventSourcePositionLatest
		}, 0, 3 * time.Minute, 4 * time.Minute, "ok", "Sending the probe again"},
	} {
		admit(t, Options{}, func(p *patient) {
			c.prepare(p)
			found, notes, took := p.probe(c.timeout, c.startUp)
			Contains(t, found, c.found+": probe")
			Contains(t, strings.Join(notes, "\n"), c.note, "0 of 1 shard")
			Equal(t, "the wait for "+c.name, took.Truncate(10*time.Second), c.took)
		})
	}
}

func TestNoProbeIsSentThatCannotArrive(t *testing.T) {
	for why, spoil := range map[string]func(*patient){
		"is paused":          func(p *patient) { p.mapping.State = new("Disabled") },
		"no mapping":         func(p *patient) { p.mapping.EventSourceArn = nil },
		"concurrency is 0":   func(p *patient) { p.reserved = new(int32(0)) },
		"different settings": func(p *patient) { p.Stream = "elsewhere" },
	} {
		admit(t, Options{}, func(p *patient) {
			spoil(p)
			found, _, _ := p.probe(0, time.Hour)
			Contains(t, found, "not_checked: probe: none was sent", why)
		})
	}
}
