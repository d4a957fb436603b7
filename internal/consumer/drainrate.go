package consumer

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer"
)

// guardBytes is about what the guard adds to an item.
const guardBytes = 180

// drainRate stores the write units that one drain uses, for sluice top. A quick drain that meets no throttle stores nothing.
type drainRate struct {
	began   time.Time
	ended   chan struct{}
	running sync.WaitGroup
}

// start is called once the delivery has its parcel to itself.
func (r *drainRate) start(ctx context.Context, d *delivery, meter *retry.Meter) {
	r.began, r.ended = time.Now(), make(chan struct{})
	hot, unitsPerWrite := d.ledger.Parcel().Hot, d.meanWriteUnits()
	r.running.Go(func() {
		for noted, last := 0, false; !last; {
			period := time.Now().Truncate(ledger.DrainPeriod)
			select {
			case <-r.ended:
				last = true
			case <-time.After(time.Until(period.Add(ledger.DrainPeriod))):
			}
			if time.Since(r.began) < firstProgressAfter && meter.Throttles.Load() == 0 {
				continue
			}
			used := int(math.Round(unitsPerWrite * float64(writer.WritesTaken(d.watch, hot.Table))))
			// Ignore the error, and do not send these units again: the note may have been stored all the same.
			_ = d.consumer.Ledgers.NoteDrained(ctx, hot, period, used-noted)
			noted = used
		}
	})
}

// stop stores the units of the last period. It does nothing if start was not called.
func (r *drainRate) stop() {
	if r.ended != nil {
		close(r.ended)
		r.running.Wait()
	}
}

// meanWriteUnits estimates the cost of one of the parcel's writes, by what the write sends.
func (d *delivery) meanWriteUnits() float64 {
	units, writes := 0, 0
	for _, document := range d.drained {
		for _, write := range document.Writes {
			size := item.Size(write.Fields)
			if !document.Unguarded {
				size += guardBytes
			}
			units, writes = units+item.WriteUnits(size), writes+1
		}
	}
	return float64(units) / float64(max(writes, 1))
}
