package writeoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/retry"
)

// depthDelay is how long SQS may take to count a new message. An empty queue says nothing about a younger parcel.
const depthDelay = 2 * time.Minute

const orBefore = "give --before with the time of the purge"

// Parcels is the parcels whose messages are lost.
type Parcels struct {
	DryRun    bool   `json:"dryRun"`
	Lost      []Loss `json:"parcels"`
	Documents int    `json:"documents"`
	// TooYoung is the number of parcels that stay open, because their messages may still be in the queue.
	TooYoung int `json:"tooYoung"`

	cutoff time.Time
}

// Loss is what one parcel had not yet written. A parcel of format 2 has no sequence numbers and no jobs.
type Loss struct {
	Name  string `json:"name"`
	Table string `json:"table"`
	// Key is the hot key. Index names its attribute, if the key is an index's.
	Key           string         `json:"key"`
	Index         string         `json:"index,omitempty"`
	Shard         string         `json:"shard"`
	OpenedAt      time.Time      `json:"openedAt"`
	FirstSequence string         `json:"firstSequenceNumber,omitempty"`
	LastSequence  string         `json:"lastSequenceNumber,omitempty"`
	Documents     int            `json:"documents"`
	Jobs          map[string]int `json:"jobs,omitempty"`
}

// FindParcels finds the open parcels from before a purge. If the time of the purge is zero, the parking queue must be empty:
// closing a parcel whose message still exists would lose documents that were about to be written.
func FindParcels(ctx context.Context, d *deployment.Deployment, purge time.Time) (*Parcels, error) {
	parcels := &Parcels{Lost: []Loss{}, cutoff: purge}
	if purge.IsZero() {
		parcels.cutoff = time.Now().Add(-depthDelay)
	}
	open, err := d.Ledgers().OpenParcels(ctx)
	if err != nil {
		return nil, err
	}
	if purge.IsZero() && len(open) > 0 {
		if err := requireEmptyQueue(ctx, d); err != nil {
			return nil, fmt.Errorf("nothing was written off: %w", err)
		}
	}
	slices.SortFunc(open, func(a, b ledger.Parcel) int { return a.OpenedAt.Compare(b.OpenedAt) })
	for _, p := range open {
		if p.OpenedAt.Before(parcels.cutoff) {
			parcels.add(p)
		} else {
			parcels.TooYoung++
		}
	}
	return parcels, nil
}

func requireEmptyQueue(ctx context.Context, d *deployment.Deployment) error {
	if d.ParkQueueURL == "" {
		return errors.New("the parking queue is not known, so the parcels' messages may still be in it; " +
			"give --stack or set " + deployment.ParkQueue.Variable + ", or " + orBefore)
	}
	all := []types.QueueAttributeName{types.QueueAttributeNameAll}
	request := &sqs.GetQueueAttributesInput{QueueUrl: &d.ParkQueueURL, AttributeNames: all}
	out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*sqs.GetQueueAttributesOutput, error) {
		return d.SQS.GetQueueAttributes(ctx, request)
	})
	if err != nil {
		return fmt.Errorf("the parking queue could not be read (%s); if it was deleted, give --before with that time", retry.Message(err))
	}
	if messages := Depth(out.Attributes); messages > 0 {
		return fmt.Errorf("the parking queue has %s, whose parcels can still be written; wait until it is empty, or %s",
			terminal.Some(messages, "message"), orBefore)
	}
	return nil
}

// Depth is the number of messages that a queue's attributes show: visible, in flight and delayed.
func Depth(attributes map[string]string) (messages int) {
	for _, name := range []types.QueueAttributeName{
		types.QueueAttributeNameApproximateNumberOfMessages,
		types.QueueAttributeNameApproximateNumberOfMessagesNotVisible,
		types.QueueAttributeNameApproximateNumberOfMessagesDelayed,
	} {
		number, _ := strconv.Atoi(attributes[string(name)]) // SQS always gives these numbers.
		messages += number
	}
	return messages
}

func (ps *Parcels) add(p ledger.Parcel) {
	ps.Documents += p.Left
	ps.Lost = append(ps.Lost, Loss{
		Name: p.Name, Table: p.Hot.Table, Key: p.Hot.Key, Index: p.Hot.Index,
		Shard: cmp.Or(p.Shard, p.ShardKey), OpenedAt: p.OpenedAt,
		FirstSequence: p.FirstSequence, LastSequence: p.LastSequence, Documents: p.Left, Jobs: p.Jobs,
	})
}

// WriteOff closes the parcels. Afterwards, also after an error, Lost has those that it has closed.
func (ps *Parcels) WriteOff(ctx context.Context, store ledger.Store) error {
	found := ps.Lost
	ps.Lost, ps.Documents = []Loss{}, 0
	for _, loss := range found {
		closed, err := store.WriteOffParcel(ctx, loss.Name)
		if err != nil {
			return err
		}
		if closed != nil {
			ps.add(*closed)
		}
	}
	return nil
}

// Print writes the result for a terminal.
func (ps *Parcels) Print(page *terminal.Page) {
	if len(ps.Lost) == 0 {
		page.Line("No parcel to write off.")
	} else {
		page.Line("%s %s, with %s. Lost documents count as failed, and have no dead letter.",
			verb(ps.DryRun), terminal.Some(len(ps.Lost), "parcel"), terminal.Some(ps.Documents, "document"))
	}
	for _, loss := range ps.Lost {
		loss.print(page)
	}
	if ps.TooYoung > 0 {
		page.Line("")
		page.Line("Not written off: %s from after %s, which may still be in the queue. If any of those are lost too, run this again later.",
			terminal.Some(ps.TooYoung, "parcel"), ps.cutoff.UTC().Format(time.RFC3339))
	}
}

func (l Loss) print(page *terminal.Page) {
	page.Line("")
	place := "table " + l.Table
	if l.Index != "" {
		place = "the index on " + l.Index + " of " + place
	}
	page.Row(l.Documents, "for key "+l.Key+" in "+place+", from "+l.Shard)
	if len(l.Jobs) == 0 {
		page.Line("%11sAn older release parked these without noting their jobs or sequence numbers, so no job can count them as failed.", "")
		return
	}
	page.Line("%11sfirst sequence number: %s", "", l.FirstSequence)
	page.Line("%11slast sequence number:  %s", "", l.LastSequence)
	for _, job := range slices.Sorted(maps.Keys(l.Jobs)) {
		page.Line("%11sjob %s: %s", "", job, terminal.Count(l.Jobs[job]))
	}
}
