package consumer

import (
	"context"

	"github.com/sluice/sluice/internal/budget"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// earlyRead is one attempt to read the mark of an event's first shard, while the event is decoded.
type earlyRead struct {
	ended  chan struct{}
	ledger *ledger.Ledger
}

func (c *Consumer) readEarly(ctx context.Context, event []byte) (*earlyRead, context.CancelFunc) {
	ctx, stop := budget.EarlyRead.Of(ctx)
	read := &earlyRead{ended: make(chan struct{})}
	go func() {
		defer close(read.ended)
		if first, ok := record.FirstPosition(event); ok {
			read.ledger = c.Ledgers.Peek(ctx, first)
		}
	}()
	return read, stop
}

func (r *earlyRead) underWay() bool {
	if r == nil {
		return false
	}
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

// take waits for the read, and returns its ledger. It returns nil if the read failed, and on every later call.
func (r *earlyRead) take() (l *ledger.Ledger) {
	if r != nil {
		<-r.ended
		l, r.ledger = r.ledger, nil
	}
	return l
}

// headStartMemory is small beside a window's, because a redelivery may use none of what was decoded.
const headStartMemory = windowMemory / 8

// decodedRecord is a record's documents, with plans for as many of them as there was time for.
type decodedRecord struct {
	record.Contents
	plans []transform.Plan
}

// headStart decodes the batch's first records for as long as its mark is still being read. Decoding makes no call and
// changes nothing, so it does no harm if the mark then shows that they are settled.
func (d *delivery) headStart() (decoded []decodedRecord) {
	memory := 0
	goOn := func() bool { return d.early.underWay() && memory < headStartMemory }
	for i := 0; i < len(d.records) && goOn(); i++ {
		next := decodedRecord{Contents: d.applier.Transform.Split(d.records[i])}
		memory += next.Inflated
		for j := 0; j < len(next.Documents) && goOn(); j++ {
			plan := d.applier.Transform.Plan(next.Documents[j])
			next.plans, memory = append(next.plans, plan), memory+plan.Memory
		}
		decoded = append(decoded, next)
	}
	return decoded
}
