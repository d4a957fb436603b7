package emulator_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

// The digests of these keys are in the lower and the upper half of the hash keys.
const lowKey, highKey = "a", "b"

func shardID(number int) string { return fmt.Sprintf("shardId-%012d", number) }

// recorder is a function that notes records once it has finished with them. A payload that is a duration takes so long.
type recorder struct {
	mu      sync.Mutex
	records []record.Record
}

func (r *recorder) newHandler() (emulator.Handler, error) {
	return func(_ context.Context, event []byte) (events.KinesisEventResponse, error) {
		batch, err := record.ParseEvent(event)
		for _, each := range batch {
			work, _ := time.ParseDuration(string(each.Data)) // Any other payload takes no time.
			time.Sleep(work)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.records = append(r.records, batch...)
		return events.KinesisEventResponse{}, err
	}, nil
}

// pollDuring returns what a poller delivers, if it runs beside a scenario and then catches up.
func pollDuring(b *Bed, scenario func()) []record.Record {
	var function recorder
	done, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- emulator.Poller{Deployment: b.Deployment, NewHandler: function.newHandler, BatchSize: 1}.Run(b.T.Context(), done)
	}()
	scenario()
	close(done)
	Check(b.T, <-ended)
	return function.records
}

func TestThePollerFinishesParentsBeforeTheirChildren(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		var want []record.Record
		got := pollDuring(b, func() {
			time.Sleep(time.Second)
			want = b.Put(lowKey, "20s", "21s")
			b.Split(shardID(0))
			want = slices.Concat(want, b.Put(lowKey, "1s"), b.Put(highKey, "10s"))
			b.Merge(shardID(1), shardID(2))
			want = append(want, b.Put(lowKey, "last")...)
		})
		Equal(t, "the records", got, want)
		Equal(t, "the merged shards", []string{want[2].Position.Shard, want[3].Position.Shard}, []string{shardID(1), shardID(2)})
	})
}

func TestThePollerStartsAtAChildWhoseParentHasExpired(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Put(lowKey, "expires")
		b.Split(shardID(0))
		time.Sleep(25 * time.Hour)
		want := b.Put(lowKey, "stays")
		Equal(t, "the records", pollDuring(b, func() {}), want)
	})
}

func TestThePollerGoesOnWhenItsShardExpires(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		want := b.Put(lowKey, "30s")
		time.Sleep(24*time.Hour - 10*time.Second)
		b.Split(shardID(0))
		want = append(want, b.Put(lowKey, "child")...)
		Equal(t, "the records", pollDuring(b, func() {}), want)
	})
}

func TestThePollerFailsWhenItsStreamIsDeleted(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		time.AfterFunc(time.Second, func() {
			Must(kinesis.NewFromConfig(b.AWS).DeleteStream(t.Context(), &kinesis.DeleteStreamInput{StreamName: &b.Stream}))(t)
		})
		Refused(t, emulator.Poller{Deployment: b.Deployment, NewHandler: b.NewHandler}.Run(t.Context(), nil), "ResourceNotFoundException")
	})
}

func TestThePollerReadsMoreShardsThanAPageDescribes(t *testing.T) {
	Virtual(t, Options{Shards: 200}, func(t *testing.T, b *Bed) {
		want := b.Put(highKey, "on the second page")
		Equal(t, "the records", pollDuring(b, func() {}), want)
	})
}

func TestThePollerGivesExactArrivalsAndIsNotMetered(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Set(front.Conditions{ReadLimits: true, EmptyPages: 3})
		time.Sleep(time.Until(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)))
		var want []record.Record
		for range 200 {
			time.Sleep(7300 * time.Microsecond)
			want = append(want, b.Put(lowKey, "x")...)
			Equal(t, "the arrival", want[len(want)-1].Position.Arrival, time.Now().Truncate(time.Millisecond))
		}
		Equal(t, "the records", pollDuring(b, func() {}), want)
		Equal(t, "the reads", b.Reads(b.Stream), front.Reads{})
	})
}
