package writer

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
)

const (
	// maxLanes bounds the goroutines of lanes that are under way, most of them waiting.
	maxLanes = 1024
	// maxLanesPerPartition leaves most slots to other keys, and still reaches a partition's limit at 30 ms a write.
	maxLanesPerPartition = 32
)

// lane is the pending changes of one item, oldest first. One goroutine at a time works on it.
type lane struct {
	*batch
	partition *partition
	changes   []*change.Change
	merges    bool
	holding   bool // a slot
	throttles int
}

// partition is the lanes of one partition key.
type partition struct {
	scope
	key              string
	items, throttles int
	underWay         int
	backlog          []*lane
}

// lanesOf groups changes by item, in the order of each item's oldest change.
func (b *batch) lanesOf(changes []*change.Change) []*lane {
	var lanes []*lane
	byKey := make(map[item.Key]*lane, len(changes))
	for _, c := range changes {
		l := byKey[c.Key]
		if l == nil {
			l = &lane{batch: b, partition: b.partitionOf(c.Key.Partition)}
			l.partition.items++
			byKey[c.Key], lanes = l, append(lanes, l)
		}
		l.changes, l.merges = append(l.changes, c), l.merges || c.Op == change.Merge
	}
	return slices.DeleteFunc(lanes, func(l *lane) bool {
		if failed := slices.IndexFunc(l.changes, hasFailed); l.merges && failed >= 0 {
			l.changes = l.changes[:failed]
		}
		l.changes = slices.DeleteFunc(l.changes, func(c *change.Change) bool { return c.Outcome != change.Pending })
		slices.SortStableFunc(l.changes, func(a, b *change.Change) int { return cmp.Compare(a.Stamp.Version, b.Stamp.Version) })
		return len(l.changes) == 0
	})
}

func hasFailed(c *change.Change) bool { return c.Outcome.Failed() }

func (b *batch) partitionOf(key string) *partition {
	p := b.partitions[key]
	if p == nil {
		remembered, _ := b.paces.Get(key)
		p = &partition{key: key, scope: scope{pace: current(remembered), dead: make(chan struct{})}}
		b.partitions[key] = p
	}
	return p
}

// dispatch starts lanes oldest first, so that a batch cut short has finished a prefix. A lane whose
// partition is busy joins that partition's backlog, and holds up nothing behind it.
func (b *batch) dispatch(ctx context.Context, lanes []*lane) {
	var running sync.WaitGroup
	// Goroutines are reused: a new one would grow its stack through the SDK for every write.
	idle := make(chan *lane)
	started := 0
	for _, l := range lanes {
		if !b.enter(l) {
			continue
		}
		if l.acquire(ctx) != nil {
			break
		}
		select {
		case idle <- l:
			continue
		default:
		}
		if started == maxLanes {
			l.release()
			idle <- l
			continue
		}
		started++
		running.Go(func() {
			for next := l; next != nil; next = <-idle {
				b.work(ctx, next, &running)
			}
		})
	}
	close(idle)
	running.Wait()
}

// work writes a lane, then goes on with its partition's backlog.
func (b *batch) work(ctx context.Context, l *lane, running *sync.WaitGroup) {
	for {
		l.write(ctx, l.changes)
		l.release()
		next := b.leave(l.partition)
		if len(next) == 0 || ctx.Err() != nil {
			return
		}
		for _, extra := range next[1:] {
			running.Go(func() { b.work(ctx, extra, running) })
		}
		l = next[0]
	}
}

func (b *batch) enter(l *lane) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := l.partition
	if len(p.backlog) > 0 || p.underWay >= p.room() {
		p.backlog = append(p.backlog, l)
		return false
	}
	p.underWay++
	return true
}

// leave ends one lane of a partition, and returns those that may start.
func (b *batch) leave(p *partition) (next []*lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p.underWay--
	count := min(max(p.room()-p.underWay, 0), len(p.backlog))
	next, p.backlog = p.backlog[:count], p.backlog[count:]
	p.underWay += count
	return next
}

// room is how many lanes the partition may have under way: when paced, about 50 ms of its rate.
func (p *partition) room() int {
	if rate := p.pace.unitsPerSecond(); rate > 0 {
		return min(2+int(rate/20), maxLanesPerPartition)
	}
	return maxLanesPerPartition
}

func (l *lane) acquire(ctx context.Context) error {
	if l.holding {
		return nil
	}
	select {
	case l.slots <- struct{}{}:
		l.holding = true
		return nil
	case <-ctx.Done():
		return retry.ErrOutOfTime
	}
}

func (l *lane) release() {
	if l.holding {
		l.holding = false
		<-l.slots
	}
}
