package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/statustable"
)

// An add must not be repeated, so it is made in three steps:
//  1. A commit stores the sums of its documents' updates as a numbered debt, and does not count those documents yet.
//  2. Each sum is paid to its item, which refuses a number that it has had. So this step can be repeated.
//  3. Discharge ends the debt, and counts the documents.
//
// A ledger has one debt at a time. Whoever opens the ledger finishes that debt before anything else.

// debtNote is what the mark says of its open debt.
type debtNote struct {
	Number int64 `dynamodbav:"number"`
	From   place `dynamodbav:"from"`
	// Paid has a bit for each sum that is known to be paid. It is stored by a delivery that runs out of time.
	Paid []byte `dynamodbav:"paid,omitempty"`
}

// debtItem is a ledger's latest debt. It is apart from the mark, whose every write would otherwise pay for its size.
type debtItem struct {
	Format int    `dynamodbav:"format"`
	Mark   string `dynamodbav:"mark"`
	// Parcel names the ledger in place of Mark, if it is a parcel's. SlowEnded is then its mark's SlowDebtEnded, which must outlive it.
	Parcel    string `dynamodbav:"parcel,omitempty"`
	SlowEnded int64  `dynamodbav:"slowEnded,omitempty"`
	Number    int64  `dynamodbav:"number"`
	Sums      []byte `dynamodbav:"sums"`
	// WrittenOff names the tables whose sums an operator has given up.
	WrittenOff []string `dynamodbav:"writtenOff,omitempty,stringset"`
}

// Debt is a ledger's open debt.
type Debt struct {
	*counter.Debt
	// Payer and Number name it in the items that it is paid to.
	Payer  string
	Number int64
	// Paid says of each sum whether it is known to be in its item.
	Paid []bool
}

// Unpaid lists the indexes of the sums that are neither paid nor refused.
func (d *Debt) Unpaid() (indexes []int) {
	for i, sum := range d.Sums {
		if !d.Paid[i] && sum.Refusal == "" {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// WriteOff refuses the unpaid sums for a table.
func (d *Debt) WriteOff(table string) {
	for _, i := range d.Unpaid() {
		if d.Sums[i].Update.Table == table {
			d.Sums[i].Refusal = "the counter's update was written off, because table " + table + " is gone"
		}
	}
}

// payerOf gives the name under which a mark's debts are paid.
func payerOf(name string, m mark) string {
	if m.Payer != "" {
		return m.Payer
	}
	sum := sha256.Sum256([]byte(name)) // Format 2 derived it from the mark's name.
	return hex.EncodeToString(sum[:6])
}

func debtKey(payer string) item.Item { return statustable.Key("debt#"+payer, "debt") }

// ownPayer gives the mark its payer, if it has none yet. That is random because two stacks that read one stream have marks of
// one name, and may add to one item.
func (m *mark) ownPayer() string {
	if m.Payer == "" {
		m.Payer = statustable.NewRevision()[:12]
	}
	return m.Payer
}

// takeOverPayer has a parcel's first debt go on from the last debt of its backlog. The clock alone would not do: if another
// drain's was ahead, items would take this parcel's sums for repeats.
func (l *Ledger) takeOverPayer(ctx context.Context, next *mark) error {
	if l.origin.Kind != change.FromParcel || next.LastDebt != 0 {
		return nil
	}
	last, err := statustable.Read[debtItem](ctx, l.store.Jobs.Table, debtKey(next.ownPayer()))
	next.LastDebt, next.SlowDebtEnded = last.Number, last.SlowEnded
	return err
}

// incur adds a debt to the commit that stores next. Its number is the commit's time, so an item can tell when to forget it.
func (l *Ledger) incur(next *mark, from place, debt *counter.Debt) (*types.Put, error) {
	next.LastDebt = max(next.LastDebt+1, time.Now().UnixMilli())
	next.Debt = &debtNote{Number: next.LastDebt, From: from}
	sums, err := debt.Encode()
	if err != nil {
		return nil, err
	}
	stored := debtItem{Format: statustable.Format, Mark: l.name(), Number: next.LastDebt, Sums: sums}
	if l.origin.Kind == change.FromParcel {
		stored.Parcel, stored.SlowEnded = l.origin.Name, next.SlowDebtEnded
	}
	return statustable.PutOf(l.store.Jobs.Table, debtKey(next.ownPayer()), stored, markLifetime)
}

// HasDebt reports whether a debt is open.
func (l *Ledger) HasDebt() bool { return l.mark.Debt != nil }

// OwesUpdatesAt reports whether a position was settled by the commit whose debt is still open.
func (l *Ledger) OwesUpdatesAt(p record.Position) bool {
	return l.mark.Debt != nil && l.Covers(p) && p.Compare(l.mark.Debt.From.in(l.shard)) >= 0
}

// Debt returns the open debt, or nil.
func (l *Ledger) Debt(ctx context.Context) (*Debt, error) {
	switch {
	case l.mark.Debt == nil:
		return nil, nil
	case l.debt != nil:
		return debtOf(l.name(), l.mark, l.debt), nil
	default:
		return l.store.readDebt(ctx, l.name(), l.mark)
	}
}

func (s Store) readDebt(ctx context.Context, name string, m mark) (*Debt, error) {
	stored, err := statustable.Read[debtItem](ctx, s.Jobs.Table, debtKey(payerOf(name, m)))
	if err != nil {
		return nil, err
	}
	if stored.Number != m.Debt.Number {
		return nil, ErrMarkMoved
	}
	sums, err := counter.Decode(stored.Sums)
	if err != nil {
		return nil, err
	}
	debt := debtOf(name, m, sums)
	for _, table := range stored.WrittenOff {
		debt.WriteOff(table)
	}
	return debt, nil
}

func debtOf(name string, m mark, sums *counter.Debt) *Debt {
	debt := &Debt{Debt: sums, Payer: payerOf(name, m), Number: m.Debt.Number, Paid: make([]bool, len(sums.Sums))}
	for i := range min(len(debt.Paid), 8*len(m.Debt.Paid)) {
		debt.Paid[i] = m.Debt.Paid[i/8]&(1<<(i%8)) != 0
	}
	return debt
}

// NotePaid stores which sums are paid, so that a debt too large for one invocation is paid over several.
func (l *Ledger) NotePaid(ctx context.Context, debt *Debt) error {
	l.mark.Debt.Paid = make([]byte, (len(debt.Paid)+7)/8)
	for i, paid := range debt.Paid {
		if paid {
			l.mark.Debt.Paid[i/8] |= 1 << (i % 8)
		}
	}
	return note(ctx, l, l.store.Jobs.Table, "debt", l.mark.Debt)
}

// Discharge ends a debt whose sums are all paid or refused. It counts the documents that succeeded, and returns their number.
// The others are counted when their dead letters are sent: see Refusals.
//
// A redrive's debt counts nothing. It stores with each letter's failure which counters now have its adds.
func (l *Ledger) Discharge(ctx context.Context, debt *Debt) (succeeded int, _ error) {
	var tx transaction
	next, fates := l.mark.revised(), debt.Fates()
	next.Debt = nil
	if next.Activity != nil { // Paying may have shown a key to be hot, which the next worker must know before it commits.
		next.Activity = l.activityAfterPaying(*next.Activity)
	}
	if time.Since(time.UnixMilli(debt.Number)) > time.Hour {
		next.SlowDebtEnded = time.Now().UnixMilli() // Its number no longer says when its sums were sent: see DebtObsolete.
		if l.origin.Kind == change.FromParcel {
			tx.add(types.TransactWriteItem{Update: &types.Update{
				TableName: &l.store.Jobs.Name, Key: debtKey(debt.Payer), UpdateExpression: new("SET slowEnded = :now"),
				ExpressionAttributeValues: item.Item{":now": statustable.Number(next.SlowDebtEnded)},
			}})
		}
	}
	if l.origin.Kind == change.FromLetter {
		tx.add(l.addedActions(debt.Letters, fates)...)
	} else {
		succeeded = l.countFates(&tx, fates)
	}
	if l.origin.Kind != change.FromLetter && succeeded < len(fates) {
		refused, err := debt.WithoutAmounts().Encode()
		if err != nil {
			return 0, err
		}
		tx.put(l.putSpan(spanItem{From: l.mark.Debt.From, Through: next.place, Refused: refused}))
		next.RefusedThrough = new(next.place)
	}
	if err := l.commit(ctx, next, tx); err != nil {
		return 0, err
	}
	l.debt, l.unitsUsed = nil, nil
	return succeeded, nil
}

func (l *Ledger) countFates(tx *transaction, fates []counter.Fate) (succeeded int) {
	counts := jobstatus.Increments{}
	for _, fate := range fates {
		if fate.Refusal != "" {
			continue
		}
		skip := change.NotSkipped
		if fate.Notes&counter.Missed != 0 {
			skip = change.Missed
		}
		counts.Succeed(fate.Job, skip)
		succeeded++
	}
	tx.add(l.store.Jobs.CountActions(l.shard.ShardKey(), counts)...)
	return succeeded
}

func (l *Ledger) addedActions(letters []counter.Letter, fates []counter.Fate) (actions []types.TransactWriteItem) {
	for i, letter := range letters {
		if len(fates[i].Added) > 0 {
			counters := slices.Compact(slices.Sorted(slices.Values(slices.Concat(letter.Added, fates[i].Added))))
			added := jobstatus.Added{Counters: counters, Of: letter.Digest, Missed: fates[i].Notes&counter.Missed != 0}
			actions = append(actions, l.store.Jobs.SetAdded(fates[i].Job, letter.ID, added))
		}
	}
	return actions
}

// MaxLettersInDebt leaves room in the transaction for the mark and the debt.
const MaxLettersInDebt = statustable.MaxActions - 2

// IncurForLetters is the first step for a redrive. debt has the updates of open failures, and data has each one's bytes.
// It fails with ErrMarkMoved if another redrive has opened a debt, or changed one of the failures, since they were read.
func (l *Ledger) IncurForLetters(ctx context.Context, debt *counter.Debt, failures []jobstatus.Failure, data [][]byte) error {
	var tx transaction
	for i, f := range failures {
		debt.Letters = append(debt.Letters, counter.Letter{ID: f.ID, Digest: jobstatus.DigestOf(data[i]), Added: f.Added.Counters})
		tx.add(l.store.Jobs.CheckUnchanged(f))
	}
	next := l.mark.revised()
	tx.put(l.incur(&next, place{}, debt))
	err := l.commit(ctx, next, tx)
	if err == nil {
		l.debt = debt
	}
	return err
}

// DebtObsolete reports whether a payer will never again send the debt of the given number. Where it cannot tell, it says no.
// It makes one attempt for each read.
func (s Store) DebtObsolete(ctx context.Context, payer string, number int64) bool {
	// A request that is still on its way could repeat the sum. DynamoDB refuses one that was signed more than minutes ago.
	const longestFlight = 24 * time.Hour
	age, table := time.Since(time.UnixMilli(number)), s.Jobs.Once()
	if age < longestFlight {
		return false
	}
	latest, err := statustable.Read[debtItem](ctx, table, debtKey(payer))
	if err != nil || latest.Mark == "" {
		return err == nil && age > markLifetime // The payer may be another stack's.
	}
	markKey := statustable.Key(latest.Mark, "mark")
	if latest.Parcel != "" {
		markKey = s.parcelKey(latest.Parcel)
	}
	m, err := statustable.Read[mark](ctx, table, markKey)
	stillOpen := m.Debt != nil && m.Debt.Number == number
	return err == nil && !stillOpen && time.Since(time.UnixMilli(max(m.SlowDebtEnded, latest.SlowEnded))) >= longestFlight
}
