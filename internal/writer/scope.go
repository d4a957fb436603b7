package writer

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer/pace"
)

const (
	// stallAfter is how long a scope may admit nothing before its throttles are no longer put down to the rate.
	// A drain waits longer: it delays no shard, and other drains may be taking all that its key admits.
	stallAfter, drainStallAfter = 2 * time.Second, 20 * time.Second
	// When manyKeys are throttled together, the table is taken for the cause, and not the keys.
	manyKeys = 8
	// A key is too cold to cause a throttle if it has few items, and has not been throttled again and again.
	mostItemsOfCold, mostThrottlesOfCold = 10, 8

	tableKeyRange, indexKeyRange = "TableWriteKeyRangeThroughputExceeded", "IndexWriteKeyRangeThroughputExceeded"
)

// scopeName is a partition key: the table's, or with index set, the value of that index attribute.
type scopeName struct{ index, key string }

// unknownIndex stands for an index key that a write does not name. A merge feeds the index with the item's stored key.
var unknownIndex = scopeName{index: "?"}

// scope is what a throttle is put down to, as one batch sees it: a partition key, or the whole table.
type scope struct {
	name                       scopeName
	pace                       *pace.Pace // nil until throttled
	alive                      bool       // it is known to admit writes
	stallAfter                 time.Duration
	throttledSince             time.Time // zero while writes are admitted
	items, admitted, throttles int
	// hopeless is why the key was given up on, with all its waiting writes.
	hopeless error

	// underWay is the number of the key's chains that have started, and queued has those that wait for room.
	underWay int
	queued   []*chain
}

func (b *batch) scopeOf(name scopeName) *scope {
	s := b.keys[name]
	if s == nil {
		remembered, _ := b.writer.paces.Get(name)
		s = b.newScope(name, remembered)
		b.keys[name] = s
	}
	return s
}

func (b *batch) newScope(name scopeName, remembered *pace.Pace) *scope {
	s := &scope{name: name, pace: remembered.Current(), stallAfter: stallAfter}
	if name == (scopeName{}) {
		return s // A table that has a pace may be having an outage all the same, so it must admit a write first.
	}
	// A key that has a pace, or whose writes were parked, was admitting writes a moment ago.
	s.alive = s.pace != nil
	if b.origin.Kind == change.FromParcel {
		s.alive, s.stallAfter = true, drainStallAfter
	}
	return s
}

func (s *scope) stalled() bool {
	return !s.throttledSince.IsZero() && time.Since(s.throttledSince) >= s.stallAfter
}

// moving reports whether the scope is admitting writes, so that a throttle only means that they are coming too fast.
func (s *scope) moving() bool { return s.alive && !s.stalled() }

// scopes lists what governs a write of the given fields. The batch's lock must be held.
func (c *chain) scopes(fields item.Item) []*scope {
	b := c.batch
	scopes := []*scope{c.partition, b.table}
	for _, attribute := range b.hotIndexes {
		if value := fields[attribute]; value != nil {
			scopes = append(scopes, b.scopeOf(indexKey(attribute, value)))
		}
	}
	if c.unknownIndex {
		scopes = append(scopes, b.scopeOf(unknownIndex))
	}
	return scopes
}

func indexKey(attribute string, value item.Value) scopeName {
	key, _ := item.Schema{Key: []item.KeyAttribute{{Name: attribute}}}.ConformKey(item.Item{attribute: value})
	return scopeName{attribute, key.Partition}
}

func (c *chain) noteAdmitted(fields item.Item, units int) {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	c.batch.keysStalled = 0
	for _, s := range c.scopes(fields) {
		s.alive, s.admitted, s.throttledSince = true, s.admitted+1, time.Time{}
		if s.pace != nil {
			s.pace.Raise(time.Now(), units)
		}
	}
}

// noteThrottle slows down whatever a throttle is put down to. It returns that, and what it means for the write.
func (c *chain) noteThrottle(err error, fields item.Item, started time.Time) (*scope, retry.Blame) {
	b := c.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	c.throttles++
	c.partition.throttles++
	reasons := throttlingReasons(err)
	s := c.culprit(reasons, fields)
	if s != c.partition {
		s.throttles++
	}
	if s.throttledSince.IsZero() {
		s.throttledSince = time.Now()
		b.keysStalled++
	}
	b.slowDown(s, started)
	switch {
	case s.moving():
		return s, retry.Crowding
	case s == c.partition && len(reasons) > 0 && b.keysStalled < manyKeys:
		return s, retry.Record
	default:
		return s, retry.Unclear
	}
}

func (c *chain) culprit(reasons []types.ThrottlingReason, fields item.Item) *scope {
	b, p := c.batch, c.partition
	if len(reasons) == 0 {
		cold := p.items <= mostItemsOfCold && c.throttles <= mostThrottlesOfCold
		if cold && p.throttles == 1 {
			b.coldKeysThrottled++
		}
		if cold && (b.coldKeysThrottled >= manyKeys || b.table.pace != nil && p.pace == nil) {
			return b.table
		}
	}
	culprit := p
	for _, reason := range reasons {
		switch aws.ToString(reason.Reason) {
		case tableKeyRange:
		case indexKeyRange:
			culprit = c.indexScope(aws.ToString(reason.Resource), fields)
		default:
			return b.table
		}
	}
	return culprit
}

func (c *chain) indexScope(arn string, fields item.Item) *scope {
	b := c.batch
	_, index, _ := strings.Cut(arn, "/index/")
	attribute, known := b.schema.Indexes[index]
	if !known || fields[attribute] == nil {
		c.unknownIndex = true
		return b.scopeOf(unknownIndex)
	}
	if !slices.Contains(b.hotIndexes, attribute) {
		b.hotIndexes = append(b.hotIndexes, attribute)
	}
	return b.scopeOf(indexKey(attribute, fields[attribute]))
}

// slowDown cuts a scope's pace. A scope that admits nothing loses its pace instead: going slower would not help, and the
// slow pace would remain after the stall has ended.
func (b *batch) slowDown(s *scope, started time.Time) {
	switch {
	case s.stalled():
		if s.pace != nil {
			s.pace.Drop()
		}
		s.pace = nil
		if s != b.table {
			b.writer.paces.Remove(s.name)
		}
		return
	case s.pace != nil:
	case s == b.table:
		s.pace = pace.ForTable()
	default:
		s.pace = pace.ForKey()
		b.writer.paces.Add(s.name, s.pace)
	}
	s.pace.Cut(time.Now(), started)
}

func throttlingReasons(err error) []types.ThrottlingReason {
	if e, ok := errors.AsType[*types.ProvisionedThroughputExceededException](err); ok {
		return e.ThrottlingReasons
	}
	if e, ok := errors.AsType[*types.ThrottlingException](err); ok {
		return e.ThrottlingReasons
	}
	if e, ok := errors.AsType[*types.RequestLimitExceeded](err); ok {
		return e.ThrottlingReasons
	}
	return nil
}
