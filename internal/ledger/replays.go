package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/statustable"
)

// A replay must not add a difference twice, whatever ranges it is given and however often it is killed. So it takes two steps:
//  1. It stores a correction for each shard, which says what documents it takes. Corrections are numbered and never change. A
//     document belongs to the first that covers it, so every later replay divides the documents among them in the same way.
//  2. It adds a correction's whole difference to a counter item at once, in one transaction with the item's receipt, which lists
//     the corrections that the item has had.

// Correction says that some of a shard's documents were processed by one version of the pipeline, and are to be as by another.
type Correction struct {
	Number   int
	Was, Now string
	// It covers the documents that arrived in Period, up to Through, but for those in Except.
	Period  record.Period
	Through record.Position
	Except  []record.Range
	// Unremembered says that it also takes the documents whose version the shard does not remember.
	Unremembered bool
	// MadeAt is when its replay read the shard's state. A dead letter that is redriven later is not among its documents.
	MadeAt time.Time
	// Done says that a replay has been through all of its items.
	Done bool
}

// Covers reports whether a position lies in the correction.
func (c *Correction) Covers(p record.Position) bool {
	excepted := slices.ContainsFunc(c.Except, func(r record.Range) bool { return r.Covers(p) })
	return c.Period.Contains(p.Arrival) && p.Generation == c.Through.Generation && p.CompareSequence(c.Through) <= 0 && !excepted
}

// Name stands for the correction in receipts.
func (c *Correction) Name() string { return fmt.Sprint(c.Through.ShardKey(), "#", c.Number) }

type correctionItem struct {
	Format       int        `dynamodbav:"format"`
	Number       int        `dynamodbav:"number"`
	Was          string     `dynamodbav:"was"`
	Now          string     `dynamodbav:"now"`
	Since        time.Time  `dynamodbav:"since"`
	Until        time.Time  `dynamodbav:"until"`
	Through      place      `dynamodbav:"through"`
	Except       [][2]place `dynamodbav:"except,omitempty"`
	Unremembered bool       `dynamodbav:"unremembered,omitempty"`
	MadeAt       time.Time  `dynamodbav:"madeAt"`
	Done         bool       `dynamodbav:"done,omitempty"`
}

func (l *Ledger) correctionsPartition() string {
	return "corrections#" + l.store.Target + "#" + l.shard.ShardKey()
}

func (l *Ledger) correctionKey(number int) item.Item {
	return statustable.Key(l.correctionsPartition(), fmt.Sprintf("%09d", number))
}

// Corrections lists the shard's, by number.
func (l *Ledger) Corrections(ctx context.Context) (corrections []Correction, _ error) {
	for s, err := range statustable.DecodeEach[correctionItem](l.store.Jobs.Query(ctx, l.correctionsPartition())) {
		if err != nil {
			return nil, err
		}
		c := Correction{
			Number: s.Number, Was: s.Was, Now: s.Now, Period: record.Period{Since: s.Since, Until: s.Until}, Through: s.Through.in(l.shard),
			Unremembered: s.Unremembered, MadeAt: s.MadeAt, Done: s.Done,
		}
		for _, r := range s.Except {
			c.Except = append(c.Except, record.Range{From: r[0].in(l.shard), Through: r[1].in(l.shard)})
		}
		corrections = append(corrections, c)
	}
	return corrections, nil
}

// AddCorrection stores a correction. It reports false if the shard has one of that number already.
func (l *Ledger) AddCorrection(ctx context.Context, c Correction) (added bool, _ error) {
	stored := correctionItem{
		Format: statustable.Format, Number: c.Number, Was: c.Was, Now: c.Now, Since: c.Period.Since, Until: c.Period.Until,
		Through: placeOf(c.Through), Unremembered: c.Unremembered, MadeAt: c.MadeAt,
	}
	for _, r := range c.Except {
		stored.Except = append(stored.Except, [2]place{placeOf(r.From), placeOf(r.Through)})
	}
	put, err := statustable.PutOf(l.store.Jobs.Table, l.correctionKey(c.Number), stored, markLifetime)
	if err != nil {
		return false, err
	}
	put.ConditionExpression = new("attribute_not_exists(pk)")
	err = l.store.Jobs.Transact(ctx, []types.TransactWriteItem{{Put: put}})
	if retry.ConditionFailed(err) {
		return false, nil
	}
	return err == nil, err
}

// FinishCorrection stores that it is done.
func (l *Ledger) FinishCorrection(ctx context.Context, number int) error {
	return l.store.Jobs.Update(ctx, &dynamodb.UpdateItemInput{
		Key: l.correctionKey(number), UpdateExpression: new("SET done = :done"), ExpressionAttributeValues: item.Item{":done": item.Bool(true)},
	})
}

// Receipt says whose differences a counter item has had. It is apart from the item, which a replay may delete.
type Receipt struct {
	Format      int      `dynamodbav:"format"`
	Corrections []string `dynamodbav:"corrections,stringset,omitempty"`
}

// Lacks gives those of some corrections that the item has not had.
func (r Receipt) Lacks(corrections []string) []string {
	return slices.DeleteFunc(slices.Clone(corrections), func(name string) bool { return slices.Contains(r.Corrections, name) })
}

func (s Store) receiptKey(of change.Target) item.Item {
	return statustable.Key("receipt#"+s.Target+"#"+counter.Name(of), "receipt")
}

// Receipt reads an item's. It is empty if the item has had no difference.
func (s Store) Receipt(ctx context.Context, of change.Target) (Receipt, error) {
	return statustable.Read[Receipt](ctx, s.Jobs.Table, s.receiptKey(of))
}

// ExtendReceipt is the action that adds corrections to a receipt. It fails unless the receipt is still as it was read.
func (s Store) ExtendReceipt(of change.Target, read Receipt, corrections []string) types.TransactWriteItem {
	next := Receipt{statustable.Format, slices.Concat(read.Corrections, corrections)}
	put, _ := statustable.PutOf(s.Jobs.Table, s.receiptKey(of), next, markLifetime) // Text can always be marshalled.
	put.ConditionExpression = new("attribute_not_exists(pk)")
	if len(read.Corrections) > 0 {
		put.ConditionExpression = new("size(corrections) = :had")
		put.ExpressionAttributeValues = item.Item{":had": statustable.Number(len(read.Corrections))}
	}
	return types.TransactWriteItem{Put: put}
}
