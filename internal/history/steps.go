package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/spill"
)

// ID is a hash of an item's table and key. If two items share one, a set of IDs only takes in an item that it need not.
type ID uint64

// IDOf is the same on every machine.
func IDOf(target change.Target) ID { return ID(target.Hash()) }

// IDs is a set that is safe for concurrent use. Its zero value is empty.
type IDs struct {
	mu  sync.RWMutex
	ids map[ID]struct{}
}

// Add takes in an item.
func (s *IDs) Add(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ids == nil {
		s.ids = map[ID]struct{}{}
	}
	s.ids[id] = struct{}{}
}

// Has reports whether an item is in the set.
func (s *IDs) Has(id ID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, has := s.ids[id]
	return has
}

// Len is the number of items.
func (s *IDs) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.ids)
}

// Step is one document's part in one item's story.
type Step[Note any] struct {
	Position record.Position
	Fate     Fate
	Writes   Writes
	// Note is whatever else its command needs.
	Note Note
}

// Steps sorts steps by item, and each item's in the order of the stream. Its zero value is empty. It must be closed.
type Steps[Note any] struct{ sorter spill.Sorter }

// Add takes in a step at a document's Time. It is safe for concurrent use.
func (s *Steps[Note]) Add(target change.Target, at time.Time, step Step[Note]) error {
	value, err := json.Marshal(step, wire)
	if err != nil {
		return err
	}
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 128), uint64(IDOf(target)))
	for _, part := range []string{target.Table, target.Key.Partition, target.Key.Sort} {
		key = append(binary.AppendUvarint(key, uint64(len(part))), part...)
	}
	// Equal times go by sequence number, as in the guard.
	digits := step.Position.Digits()
	key = binary.BigEndian.AppendUint64(key, uint64(max(at.UnixMilli(), 0)))
	key = append(append(key, byte(len(digits))), digits...)                                     //nolint:gosec // There are at most 129.
	return s.sorter.Add(binary.BigEndian.AppendUint32(key, uint32(step.Position.Index)), value) //nolint:gosec // It is below 100,000.
}

// targetIn reads the start of a key that Add has made. It also returns that start.
func targetIn(key []byte) (change.Target, []byte) {
	var parts [3]string
	rest := key[8:]
	for i := range parts {
		length, size := binary.Uvarint(rest)
		parts[i], rest = string(rest[size:][:length]), rest[size:][length:]
	}
	return change.Target{Table: parts[0], Key: item.Key{Partition: parts[1], Sort: parts[2]}}, key[:len(key)-len(rest)]
}

// Close frees the temporary file.
func (s *Steps[Note]) Close() { s.sorter.Close() }

// Visitor goes through one item's story.
type Visitor[Note any] interface {
	Take(Step[Note])
	// Finish follows the last step. read gives the stored item, or nil. Its first call may answer from a moment ago.
	Finish(ctx context.Context, read func() (item.Item, error)) error
}

// The limits of a batch of items, and how much goes on at once.
const (
	batchItems, batchBytes     = 100, 1 << 20
	batchesAtOnce, itemsAtOnce = 6, 20
)

// visit is one item on its way through Visit.
type visit[Note any] struct {
	Item
	visitor Visitor[Note]
	// untaken has the steps that the visitor has not been given yet.
	untaken [][]byte
}

func (v *visit[Note]) catchUp() error {
	for _, value := range v.untaken {
		var step Step[Note]
		if err := json.Unmarshal(value, &step, wire); err != nil {
			return err
		}
		v.visitor.Take(step)
	}
	v.untaken = nil
	return nil
}

// Visit gives each wanted item's steps to a visitor of its own, many items at once. Steps that are added meanwhile are left out.
func (s *Steps[Note]) Visit(ctx context.Context, tables *Tables, wanted *IDs, start func(Item) Visitor[Note]) error {
	if wanted.Len() == 0 {
		return nil
	}
	batches, ctx := errgroup.WithContext(ctx)
	batches.SetLimit(batchesAtOnce)
	batches.Go(func() error {
		return s.eachBatch(ctx, tables, wanted, start, func(batch []*visit[Note]) {
			batches.Go(func() error { return finish(ctx, tables, batch) })
		})
	})
	return batches.Wait()
}

func (s *Steps[Note]) eachBatch(
	ctx context.Context, tables *Tables, wanted *IDs, start func(Item) Visitor[Note], give func([]*visit[Note]),
) error {
	var batch []*visit[Note]
	var itemsKey []byte
	size := 0
	for e, err := range s.sorter.All() {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if !wanted.Has(ID(binary.BigEndian.Uint64(e.Key))) {
			continue
		}
		if itemsKey == nil || !bytes.HasPrefix(e.Key, itemsKey) {
			if len(batch) == batchItems || size > batchBytes {
				give(batch)
				batch, size = nil, 0
			}
			var target change.Target
			target, itemsKey = targetIn(e.Key)
			it, err := tables.ItemAt(ctx, target)
			if err != nil {
				return err
			}
			batch = append(batch, &visit[Note]{Item: it, visitor: start(it)})
		}
		last := batch[len(batch)-1]
		last.untaken, size = append(last.untaken, e.Value), size+len(e.Value)
		if size > batchBytes { // A hot item may have more steps than fit in memory.
			if err := last.catchUp(); err != nil {
				return err
			}
		}
	}
	give(batch)
	return nil
}

func finish[Note any](ctx context.Context, tables *Tables, batch []*visit[Note]) error {
	items := make([]Item, len(batch))
	for i, v := range batch {
		items[i] = v.Item
	}
	together := tables.readTogether(ctx, items)
	finishing, ctx := errgroup.WithContext(ctx)
	finishing.SetLimit(itemsAtOnce)
	for _, v := range batch {
		stored, isFresh := together[v.Target]
		read := func() (item.Item, error) {
			if isFresh {
				isFresh = false
				return stored, nil
			}
			return tables.Read(ctx, v.Item)
		}
		finishing.Go(func() error {
			if err := v.catchUp(); err != nil {
				return err
			}
			return v.visitor.Finish(ctx, read)
		})
	}
	return finishing.Wait()
}
