package writer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pace"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// callKind says whether a write goes alone, or in a transaction with its item's tombstone.
type callKind int

const (
	single callKind = iota
	withTombstone
)

// units is the cost of a write to an item of some size.
func (k callKind) units(size int) int {
	if k == withTombstone {
		return 2 * item.WriteUnits(size)
	}
	return item.WriteUnits(size)
}

// paced makes a write at the pace of its scopes, and learns from the answer. of gives its size and its key.
// The write must do no harm if it is made again.
func (c *chain) paced(ctx context.Context, kind callKind, of *change.Change, write func(context.Context) (consumed, error)) change.Result {
	var (
		culprit *scope
		blame   retry.Blame
	)
	policy, fields, units := c.batch.writer.writes, of.Fields, kind.units(of.Size)
	if kind == withTombstone {
		policy = c.batch.writer.transactions
	}
	calls, err := policy.Run(ctx, retry.Call{
		Slot: &c.slot, Witness: c.batch.witness(kind, fields),
		Admit: func(ctx context.Context) error { return c.admit(ctx, units) },
		Try: func(ctx context.Context) error {
			started := time.Now()
			capacity, err := write(ctx)
			c.batch.writer.chargeRest(capacity, err, kind, units)
			culprit, blame = nil, retry.Unclear
			if retry.IsThrottle(err) {
				culprit, blame = c.noteThrottle(err, started)
			} else if err == nil || retry.ConditionFailed(err) {
				c.noteAdmitted(units)
			}
			return err
		},
		Blame: func(error) retry.Blame { return blame },
		Shorten: func(delay time.Duration) time.Duration {
			if at, why := c.parking(); why != nil {
				return min(delay, time.Until(at))
			}
			return delay
		},
	})
	c.batch.noteFault(err)
	result := change.After(err, calls)
	if result.Outcome == change.Exhausted && culprit != nil && c.throttles >= calls {
		c.declareHopeless(culprit, errors.Unwrap(err))
	}
	return result
}

// witness asks whether the table is up, by a write to the item among fields whose condition cannot be true.
// It changes nothing, so it can be made at any time, whatever has been written since.
func (b *batch) witness(kind callKind, fields item.Item) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		w := b.writer
		never := NeverPut(w.table, b.schema, fields)
		if kind == withTombstone {
			_, err = w.transact(ctx, statustable.AlwaysTrue(w.config.StatusTable), never)
		} else {
			_, err = w.sendAlone(ctx, never)
		}
		return err
	}
}

// NeverPut is a write to the item among fields whose condition cannot be true.
func NeverPut(table string, schema item.Schema, fields item.Item) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{
		TableName: &table, Item: schema.KeyAttributes(fields),
		ConditionExpression:      aws.String("attribute_exists(#K) AND attribute_not_exists(#K)"),
		ExpressionAttributeNames: map[string]string{"#K": schema.Key[0].Name},
	}}
}

// declareHopeless ends the wait of every write to a key on which one has spent all its attempts in vain.
func (c *chain) declareHopeless(s *scope, throttle error) {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	if s != c.batch.table && s.name.key != unknownKey && !s.moving() && s.hopeless == nil {
		why := fmt.Errorf("every write to its key was throttled until its attempts ran out: %s", retry.Message(throttle))
		s.hopeless = &retry.ExhaustedError{Last: why}
	}
}

// admit waits until each scope's pace lets the write go, and gives up the chain's slot meanwhile. It fails if the write is
// to be parked, or if its key has been given up on.
func (c *chain) admit(ctx context.Context, units int) error {
	paces, hopeless := c.limits()
	if hopeless != nil {
		return hopeless
	}
	parkAt, parked := c.parking()
	if parked != nil {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, parkAt)
		defer stop()
	}
	for _, p := range paces {
		c.slot.Give()
		p.Wait(ctx, units, c.rank)
	}
	if parked != nil && !time.Now().Before(parkAt) {
		return parked
	}
	_, hopeless = c.limits()
	return hopeless
}

func (c *chain) limits() (paces []*pace.Pace, hopeless error) {
	c.batch.mu.Lock()
	defer c.batch.mu.Unlock()
	for s := range c.scopes {
		if s.hopeless != nil {
			return nil, s.hopeless
		}
		if s.pace != nil {
			paces = append(paces, s.pace)
		}
	}
	if rate := c.batch.writer.rate; rate != nil {
		paces = append(paces, rate)
	}
	return paces, nil
}

// unpaced makes a call that the table's write limits do not govern.
func (c *chain) unpaced(ctx context.Context, policy retry.Policy, try func(context.Context) error) change.Result {
	calls, err := policy.Run(ctx, retry.Call{Slot: &c.slot, Try: try})
	c.batch.noteFault(err)
	return change.After(err, calls)
}

// read returns the stored item that has the key among fields, or nil.
func (c *chain) read(ctx context.Context, fields item.Item) (stored item.Item, err error) {
	w := c.batch.writer
	result := c.unpaced(ctx, w.reads, func(ctx context.Context) error {
		key := c.batch.schema.KeyAttributes(fields)
		out, err := w.config.Client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &w.table, Key: key, ConsistentRead: aws.Bool(true)})
		if err == nil {
			stored = out.Item
		}
		return err
	})
	return stored, result.Err
}
