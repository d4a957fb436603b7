package simulation

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/beforestart"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/replay"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// TestLateStart starts the shop's mapping too late, perhaps after a reshard. `redrive --before-start` then runs beside the worker and the
// producer, for any range, killed and two at once. The totals must end as the model's, and so must each order that no redrive has named.
// If a redrive says to replay afterwards, every order must.
func TestLateStart(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 2))
		l := &lateStart{undo: newUndo(t, random, newShop(random))}
		l.tell("to repeat: go test ./test/simulation -run=LateStart -seed=%d -seeds=1 -count=20", seed)
		l.tell("%+v", l.shop)
		l.orders = 30
		l.run(testbed.Options{Shards: 2, Parking: true}, func() {
			began := time.Now()
			l.pass(500 * time.Millisecond)
			l.reshard()
			l.StartAt = began.Add(time.Duration(200+random.IntN(800)) * time.Millisecond)
			l.pass(500 * time.Millisecond)
			l.deploy()
			l.pass(time.Second)
			for range random.IntN(3) {
				l.stormyRedrives(began)
			}
			l.redriveToTheEnd()
			if l.toldToReplay.Load() {
				l.replayWithoutOld()
			}
			l.checkEnding()
		})
	})
}

type lateStart struct {
	*undo
	// named has the partition key of each item that a redrive has warned of, or has asked the operator to choose for.
	named        sync.Map
	toldToReplay atomic.Bool
}

// redrive does what `sluice redrive --before-start` does. It reports whether anything is left for another run.
func (l *lateStart) redrive(pass redrive.Redrive, faultFor func(front.Call) front.Fault) (remains bool, _ error) {
	d, records, err := l.operator(faultFor)
	if err != nil {
		return true, err
	}
	found, err := beforestart.Search{Deployment: d, Stream: records, Period: pass.Filter.Arrived, Waiting: func(string) {}}.Run(l.T.Context())
	if strings.Contains(strings.Join(found.Warnings, " "), "after the redrive, sluice replay") {
		l.toldToReplay.Store(true)
	}
	if err == nil {
		pass.Worker, err = d.Consumer(slog.New(slog.DiscardHandler))
	}
	if err != nil {
		return true, err
	}
	pass.Doubting = func(doubt change.Doubt) { l.named.Store(doubt.Key.Partition, true) }
	pass.Failing = func(f jobstatus.Failure) {
		if strings.Contains(f.Error, passedText) {
			l.named.Store(f.Key, true)
		}
	}
	result, err := pass.Run(l.T.Context())
	l.tell("%s: redrive of %v: %+v, %+v, %v", time.Now().Format(time.StampMilli), pass.Filter.Arrived, found, result, err)
	return found.LeftOut || result.NotCounted+result.Unseen+result.Batches.Left+result.Batches.DeadLetters > 0, err
}

// stormyRedrives runs one redrive, or two at once. began is when the producer did.
func (l *lateStart) stormyRedrives(began time.Time) {
	var running sync.WaitGroup
	for range pick(l.random, 1, 2) {
		var pass redrive.Redrive
		if l.random.IntN(2) == 0 {
			pass.Filter.Arrived.Since = began.Add(time.Duration(l.random.IntN(800)) * time.Millisecond)
		}
		faultFor := l.stormyFaults()
		running.Go(func() { _, _ = l.redrive(pass, faultFor) }) // It may be killed.
	}
	running.Wait()
	time.Sleep(dlq.HiddenFor + time.Second) // The messages that a killed redrive received show again.
}

// redriveToTheEnd keeps the stored values wherever a redrive asks, once a plain one has said where that is.
func (l *lateStart) redriveToTheEnd() {
	for _, onConflict := range []change.OnConflict{change.Leave, change.Keep} {
		for passes := 0; testbed.Must(l.redrive(redrive.Redrive{OnConflict: onConflict}, noFault))(l.T); passes++ {
			if passes == 10 {
				l.T.Fatal("progress: some records are never redriven")
			}
			time.Sleep(5 * time.Second)
		}
	}
}

func (l *lateStart) replayWithoutOld() {
	d, records, err := l.operator(noFault)
	testbed.Check(l.T, err)
	result := testbed.Must(replay.Replay{Deployment: d, Stream: records}.Run(l.T.Context()))(l.T)
	defer result.Close()
	testbed.Equal(l.T, "the items that the replay leaves", testbed.Collect(l.T, result.Left.All()), nil)
	l.named.Clear() // The replay has decided those too.
}

func (l *lateStart) checkEnding() {
	table, want := l.tableAtRest(), maps.Clone(l.model.Items)
	isExcused := func(k model.Key, _ model.Item) bool {
		_, isNamed := l.named.Load(k.Partition)
		return isNamed && k.Sort != "TOTAL"
	}
	maps.DeleteFunc(table, isExcused)
	maps.DeleteFunc(want, isExcused)
	testbed.Equal(l.T, "the table", table, want)
}
