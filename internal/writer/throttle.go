package writer

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/retry"
)

// DynamoDB limits a physical partition, which many keys share. Its throttle says at most that a partition of the table or of
// an index is full, and never which key has filled it. This file finds the likely cause in what the batch itself sends.

const (
	tableKeyRange, indexKeyRange = "TableWriteKeyRangeThroughputExceeded", "IndexWriteKeyRangeThroughputExceeded"
	// Once manyKeys have been throttled in one batch, a key is blamed only if it has at least an eighth of the batch's units.
	manyKeys = 8
)

// noteThrottle slows down whatever a throttle is put down to. It returns that, if anything, and what it means for the write.
func (c *chain) noteThrottle(err error, started time.Time) (*scope, retry.Blame) {
	b := c.batch
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writer.throttled, b.throttles = true, b.throttles+1
	b.joinIndexKeys()
	b.table.throttledSince = cmp.Or(b.table.throttledSince, time.Now())
	suspect := c.suspect(err)
	if suspect.throttledSince.IsZero() {
		suspect.throttledSince = time.Now()
		b.keysStalled++
	}
	s := b.culprit(suspect)
	// A key that admits nothing in a table that has room will soon be parked, so its writes need only wait for that.
	willPark := suspect != b.table && !c.links[0].ParkAt.IsZero() && b.tableHasRoom()
	if s != nil && (!willPark || !s.stalled()) {
		b.slowDown(s, suspect, started)
	}
	c.noteAnswer(true)
	ownKey := s != nil && s != b.table
	switch {
	case ownKey && s.moving():
		s.foundHot = s.foundHot || s.hot()
		return s, retry.Crowding
	case !ownKey && b.table.moving(), willPark:
		return s, retry.Crowding
	case !ownKey || s.quiet():
		return s, retry.Neighbours
	case s == c.partition && len(throttlingReasons(err)) > 0 && b.keysStalled < manyKeys:
		return s, retry.Record
	default:
		return s, retry.Unclear
	}
}

// suspect is the chain's key in the partition that is full, or the table if the throttle is not about one partition.
func (c *chain) suspect(err error) *scope {
	if throttledTombstone(err) {
		return c.batch.table
	}
	reasons := throttlingReasons(err)
	if len(reasons) == 0 {
		return c.likeliestKey()
	}
	suspect := c.partition
	for _, reason := range reasons {
		switch aws.ToString(reason.Reason) {
		case tableKeyRange:
		case indexKeyRange:
			suspect = c.keyInIndex(aws.ToString(reason.Resource))
		default:
			return c.batch.table
		}
	}
	return suspect
}

// likeliestKey is for a throttle that gives no reason, as in a transaction. The item's own key comes first, because
// an index key can be in every write and still be in an index that has room.
func (c *chain) likeliestKey() *scope {
	keys := c.keys()
	known := slices.IndexFunc(keys, func(s *scope) bool { return s.recalled || !s.quiet() && c.batch.hasLargeShare(s) })
	if known >= 0 {
		return keys[known]
	}
	return slices.MaxFunc(keys, func(a, b *scope) int { return a.units - b.units })
}

func (c *chain) keyInIndex(arn string) *scope {
	_, index, _ := strings.Cut(arn, "/index/")
	attribute := cmp.Or(c.batch.schema.Indexes[index], unknownKey)
	if c.indexKey(attribute) == nil {
		c.indexKeys = append(c.indexKeys, c.batch.scopeOf(scopeName{attribute, unknownKey}).join(c))
	}
	return c.indexKey(attribute)
}

// culprit is the scope whose pace is to be cut. It is nil for a quiet key in a table that mostly has room: something else is
// filling its partition, and the batch's other keys need not slow down for that.
func (b *batch) culprit(suspect *scope) *scope {
	if suspect == b.table {
		return suspect
	}
	suspect.throttles++
	if suspect.throttles == 1 {
		b.keysThrottled++
	}
	amongMany := b.keysThrottled >= manyKeys || b.table.pace != nil
	if suspect.recalled || !suspect.quiet() && (!amongMany || b.hasLargeShare(suspect)) {
		return suspect
	}
	b.dropPace(suspect) // It may have been blamed before the others were throttled.
	suspect.foundHot = false
	if b.table.pace != nil || b.writer.reach.wide() {
		return b.table
	}
	return nil
}

func (b *batch) hasLargeShare(s *scope) bool { return s.units*manyKeys >= b.table.units }

// throttledTombstone reports whether it was the status table that throttled a write's transaction.
func throttledTombstone(err error) bool {
	cancelled, ok := errors.AsType[*types.TransactionCanceledException](err)
	return ok && len(cancelled.CancellationReasons) > itemAction && aws.ToString(cancelled.CancellationReasons[itemAction].Code) == "None"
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
