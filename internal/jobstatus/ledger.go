package jobstatus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
)

// Counts is how many documents of a job ended each way.
type Counts struct {
	Succeeded, Failed int64
}

// Ledger counts the documents of one shard. Its mark is the last position counted, and moves in one
// transaction with the counts, only from the value last seen: so no document is counted twice.
type Ledger struct {
	table *Table
	name  string // of the mark, with the target table in it
	shard record.Position
	scope string
	mark  *record.Position
	lanes map[string]Lane
}

// Lane is the last aggregate seen from one lane of `sluice send`.
type Lane struct {
	Ordinal  int64
	Sequence string
}

// Ledger reads the mark of the shard that a position is in, for writes to the target table.
// replay is empty for the shard's own ledger. An abandoned batch has a ledger of its own, named by
// replay, because the shard's mark has jumped over it.
func (t *Table) Ledger(ctx context.Context, target string, shard record.Position, replay string) (*Ledger, error) {
	l := &Ledger{table: t, name: "mark#" + target + "#" + shard.ShardKey(), shard: shard, scope: target, lanes: map[string]Lane{}}
	if replay != "" {
		l.name, l.scope = l.name+"#"+replay, target+"#"+replay
	}
	return l, l.readMark(ctx)
}

func (l *Ledger) readMark(ctx context.Context) error {
	stored, err := l.table.get(ctx, keyOf(l.name, "mark"))
	if l.mark = nil; len(stored) > 0 {
		l.mark = &record.Position{
			Stream: l.shard.Stream, Shard: l.shard.Shard, Sequence: item.Text(stored["sequenceNumber"]),
			Index: int(integer(stored["documentIndex"])), Arrival: instant(stored["arrivalTime"]),
		}
	}
	return err
}

// Mark is the last position counted, or nil.
func (l *Ledger) Mark() *record.Position { return l.mark }

// Covers reports whether a position of this shard has been counted.
func (l *Ledger) Covers(p record.Position) bool { return l.mark != nil && p.Compare(*l.mark) <= 0 }

func (l *Ledger) laneKey(name string) item.Item { return keyOf("lane#"+l.scope+"#"+name, "lane") }

// Repeats reports whether an aggregate repeats an earlier put. Call it in shard order.
func (l *Ledger) Repeats(ctx context.Context, stamp record.Stamp, sequence string) (bool, error) {
	const maxLaneName = 128
	if stamp.Lane == "" || len(stamp.Lane) > maxLaneName || !utf8.ValidString(stamp.Lane) {
		return false, nil
	}
	last, known := l.lanes[stamp.Lane]
	if !known {
		stored, err := l.table.get(ctx, l.laneKey(stamp.Lane))
		if err != nil {
			return false, err
		}
		last = Lane{Ordinal: integer(stored["ordinal"]), Sequence: item.Text(stored["sequenceNumber"])}
	}
	if stamp.Ordinal > last.Ordinal {
		last = Lane{Ordinal: stamp.Ordinal, Sequence: sequence}
	}
	l.lanes[stamp.Lane] = last
	return last != Lane{Ordinal: stamp.Ordinal, Sequence: sequence}, nil
}

// Entry is a run of documents to be counted in one transaction.
type Entry struct {
	through  record.Position
	jobs     map[string]Counts
	lanes    map[string]Lane
	failures []Failure
}

// Full reports whether one more document might not fit.
func (e *Entry) Full() bool {
	const mark, mostForDocument = 1, 3
	return mark+len(e.jobs)+len(e.lanes)+len(e.failures)+mostForDocument > MaxActions
}

// Pass moves over a document without counting it.
func (e *Entry) Pass(p record.Position) { e.through = p }

// Count adds a document. failure is nil if it succeeded; stamp is that of its aggregate, if any.
func (e *Entry) Count(p record.Position, job string, stamp record.Stamp, failure *Failure) {
	if e.jobs == nil {
		e.jobs, e.lanes = map[string]Counts{}, map[string]Lane{}
	}
	counts := e.jobs[job]
	if failure != nil {
		counts.Failed++
		failure.Job = job
		e.failures = append(e.failures, *failure)
	} else {
		counts.Succeeded++
	}
	e.through, e.jobs[job] = p, counts
	if stamp.Lane != "" {
		e.lanes[stamp.Lane] = Lane{Ordinal: stamp.Ordinal, Sequence: p.Sequence}
	}
}

// ErrMarkMoved means that something else is counting the same documents. They are safe to deliver again.
var ErrMarkMoved = errors.New("another invocation moved the shard's mark; if this repeats, check that ParallelizationFactor is 1")

// Commit stores an entry and moves the mark over it.
func (l *Ledger) Commit(ctx context.Context, e *Entry) error {
	t := l.table
	actions := []types.TransactWriteItem{l.moveMark(e.through)}
	for _, job := range slices.Sorted(maps.Keys(e.jobs)) {
		actions = append(actions, t.count(job, l.shard.ShardKey(), e.jobs[job]))
	}
	for name, lane := range e.lanes {
		if _, tracked := l.lanes[name]; tracked {
			stored := l.laneKey(name)
			stored["ordinal"], stored["sequenceNumber"], stored["expiresAt"] = number(lane.Ordinal), item.String(lane.Sequence), expiry(Lifetime)
			actions = append(actions, types.TransactWriteItem{Put: &types.Put{TableName: &t.Name, Item: stored}})
		}
	}
	for _, failure := range e.failures {
		actions = append(actions, types.TransactWriteItem{Put: &types.Put{TableName: &t.Name, Item: failure.item(l.shard.ShardKey())}})
	}
	err := t.transact(ctx, actions)
	if !retry.ConditionFailed(err) {
		if err == nil {
			l.mark = &e.through
		}
		return t.failed("writing", err)
	}
	// An attempt whose reply was lost may have moved the mark itself.
	if err := l.readMark(ctx); err != nil {
		return err
	}
	if l.mark == nil || l.mark.ID() != e.through.ID() {
		return ErrMarkMoved
	}
	return nil
}

func (l *Ledger) moveMark(to record.Position) types.TransactWriteItem {
	stored := keyOf(l.name, "mark")
	stored["format"], stored["expiresAt"], stored["documentId"] = number(format), expiry(markLifetime), item.String(to.ID())
	stored["sequenceNumber"], stored["documentIndex"], stored["arrivalTime"] = item.String(to.Sequence), number(to.Index), timestamp(to.Arrival)
	put := &types.Put{TableName: &l.table.Name, Item: stored, ConditionExpression: aws.String("attribute_not_exists(pk)")}
	if l.mark != nil {
		put.ConditionExpression, put.ExpressionAttributeValues = aws.String("documentId = :seen"), item.Item{":seen": item.String(l.mark.ID())}
	}
	return types.TransactWriteItem{Put: put}
}
