package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/writer/guard"
)

// Event is a document that touched an item, and what became of it.
type Event struct {
	history.Name
	Record history.Source `json:"record"`
	Job    string         `json:"job"`
	// Operation is empty for a document that has no writes.
	Operation string `json:"operation,omitempty"`
	// Outcome is written, superseded, skipped, failed, parked, pending or unknown.
	Outcome  string `json:"outcome"`
	Why      string `json:"why,omitempty"`
	Document string `json:"document"`
}

// note is what an event needs beside its step.
type note struct {
	Job, Document string
	// Skip names the rule by which the document has no writes, and Refusal why it is invalid.
	Skip, Refusal string
	// Version is that of the pipeline which processed it, if that is not today's.
	Version string
}

// The outcomes.
const (
	written    = "written"
	superseded = "superseded"
	skipped    = "skipped"
	failed     = "failed"
	parked     = "parked"
	pending    = "pending"
	unknown    = "unknown"
)

func (q *inquiry) addEvents(ctx context.Context) (err error) {
	var steps history.Steps[note]
	var items history.IDs
	defer steps.Close()
	if gap := q.Stream.Gap(q.Period.Since); gap != "" {
		q.result.Warnings = append(q.result.Warnings, gap)
	}
	today := history.NewLocal(q.Deployment.Pipeline)
	rules := &history.Rules{Traits: today.Traits(), Snapshot: q.snapshot}
	rules.StartsEmpty, err = q.Stream.IsWholeFrom(ctx, q.Period.Since)
	if err != nil {
		return err
	}
	reader := history.Reader{Records: q.Stream.Reader(q.Period.Since), Tables: q.tables, Today: today}
	until := cmp.Or(q.Period.Until, q.snapshot.End())
	err = reader.Read(ctx, q.snapshot, q.snapshot.Shards, until, func(ctx context.Context, d *history.Document) error {
		targets := q.targetsOf(ctx, d.Today)
		if len(targets) == 0 {
			return nil
		}
		outcome, err := q.snapshot.Outcome(ctx, d, d.Today, rules.Traits.DedupeFor)
		for _, target := range targets {
			items.Add(history.IDOf(target))
			step := history.Step[note]{Position: d.Position, Fate: outcome.Fate, Writes: d.Today.ByItem[target], Note: q.noteOf(d, outcome)}
			err = cmp.Or(err, steps.Add(target, d.Time, step))
		}
		return err
	})
	if err != nil {
		return err
	}
	return steps.Visit(ctx, q.tables, &items, func(it history.Item) history.Visitor[note] {
		s := &story{inquiry: q, ctx: ctx, item: it, state: history.NewState(it, rules), startsEmpty: rules.StartsEmpty}
		s.stored, s.err = q.tables.Read(ctx, it)
		return s
	})
}

// targetsOf gives the items of the key that a document writes to. For one that is refused or skipped, it gives those that it names.
func (q *inquiry) targetsOf(ctx context.Context, d *history.Checked) []change.Target {
	targets := slices.Collect(maps.Keys(d.ByItem))
	if len(targets) == 0 {
		for _, w := range append(q.Deployment.Pipeline.ItemsNamedBy(d.Document), d.Writes...) {
			if target, err := q.tables.TargetOf(ctx, w); err == nil && !slices.Contains(targets, target) { // Many writes have no key for it.
				targets = append(targets, target)
			}
		}
	}
	return slices.DeleteFunc(targets, func(t change.Target) bool {
		return t.Table != q.table.Name || t.Key.Partition != q.Key.Partition || t.Key.Sort != q.Key.Sort && !q.isPartition()
	})
}

func (q *inquiry) noteOf(d *history.Document, outcome history.Outcome) note {
	n := note{Job: d.Today.Job, Document: excerptOf(d.Today.Document.Data), Refusal: d.Today.Refusal, Version: outcome.RedrivenBy}
	if len(d.Today.ByItem) == 0 && n.Refusal == "" {
		n.Skip = q.Deployment.Pipeline.WhySkipped(d.Today.Document)
	}
	if at := d.Shard.Tenures.At(d.Position); at >= 0 && outcome.Fate != history.Unsettled {
		n.Version = cmp.Or(n.Version, d.Shard.Tenures[at].Version)
	}
	if n.Version == q.Deployment.Pipeline.Hash {
		n.Version = ""
	}
	return n
}

// story lists one item's events.
type story struct {
	*inquiry
	ctx         context.Context //nolint:containedctx // A story lasts only for one visit.
	item        history.Item
	stored      item.Item
	state       *history.State
	startsEmpty bool
	events      int
	err         error
}

func (s *story) Take(step history.Step[note]) {
	e := Event{Name: s.item.Name(), Record: history.SourceOf(step.Position), Job: step.Note.Job, Document: step.Note.Document}
	var operations []string
	for _, w := range step.Writes.List {
		operations = append(operations, w.Op.String())
	}
	if step.Writes.Function {
		operations = append(operations, change.Transact.String())
	}
	e.Operation = strings.Join(operations, ", ")
	e.Outcome, e.Why = s.outcomeOf(step)
	if step.Fate == history.Redriven {
		e.Why = joined(e.Why, "it failed at first, and was redriven")
	}
	if version := step.Note.Version; version != "" {
		e.Why = joined(e.Why, "pipeline "+version+" processed it, and may have written something other than today's pipeline would")
	}
	if s.Period.Contains(step.Position.Arrival) {
		s.events++
		s.err = cmp.Or(s.err, s.result.Events.Add(e, s.item.Target.Key.Sort, fmt.Sprintf("%012d", s.events)))
	}
}

func joined(first, second string) string { return strings.TrimPrefix(first+"; "+second, "; ") }

func (s *story) Finish(context.Context, func() (item.Item, error)) error { return s.err }

func (s *story) outcomeOf(step history.Step[note]) (outcome, why string) {
	if s.misses(step) {
		return skipped, "if: exists found no item"
	}
	assumesItem := s.needsUnseenItem(step) && !guard.At(step.Position, "").Follows(s.stored)
	switch result := s.state.Take(step.Position, step.Fate, step.Writes, ""); {
	case step.Fate == history.Duplicate:
		return skipped, "it is a duplicate"
	case step.Fate == history.Failed:
		return failed, s.failureOf(step)
	case step.Fate == history.Parked:
		return parked, "its key is hot"
	case step.Fate == history.Abandoned:
		return pending, "Lambda gave up on its batch, which waits in the bucket for sluice redrive"
	case step.Fate == history.Unsettled:
		return pending, "the worker has not finished with it"
	case step.Fate == history.Untraceable:
		return unknown, "it failed, and was redriven in a changed form or under an unknown pipeline"
	case step.Note.Refusal != "":
		return unknown, "it has no dead letter, though today's pipeline refuses it: " + step.Note.Refusal
	case step.Note.Skip != "":
		return skipped, step.Note.Skip
	case assumesItem:
		return unknown, "it was written only if the item existed by then; an earlier --since may show whether it did"
	default:
		return s.outcomeOfResult(step, result)
	}
}

func (s *story) outcomeOfResult(step history.Step[note], result change.Result) (outcome, why string) {
	const higher = "the item has a higher version, or a later put or delete"
	switch result.Outcome {
	case change.Written:
		// The stored version is from an earlier document, as the item's last write is.
		if s.state.ReplacedBy == step.Position && s.state.IsOutranked(s.stored) && guard.Of(s.stored).Before(guard.At(step.Position, "")) {
			return superseded, higher
		}
		return written, ""
	case change.Superseded:
		return superseded, higher
	case change.Skipped:
		return skipped, "the item did not pass the write's if"
	case change.Pending:
		return unknown, "its transaction succeeded, but what that wrote depends on more than the range shows"
	default:
		return unknown, "it has no dead letter, though the records before it would make it fail: " + retry.Message(result.Err)
	}
}

// needsUnseenItem reports whether a step that has succeeded has if: exists, and no earlier step says whether the item was there.
func (s *story) needsUnseenItem(step history.Step[note]) bool {
	needsItem := len(step.Writes.List) == 1 && step.Writes.List[0].IfExists && !step.Writes.List[0].MissFails
	return needsItem && s.state.Existence == history.Unseen && step.Fate <= history.Redriven
}

// misses reports whether the stored item shows that such a step found nothing.
func (s *story) misses(step history.Step[note]) bool {
	stamp := guard.At(step.Position, "")
	// An item that is missing, or has been put since, shows nothing. Then the whole stream must say that nothing made it before.
	showsNothing := s.stored == nil || stamp.Precedes(s.stored) && (!guard.Merged(s.stored) || stamp.ReplacedSince(s.stored))
	neverMerged := s.stored != nil && !guard.Stamped(s.stored)
	return s.needsUnseenItem(step) && (stamp.StartedSince(s.stored) || neverMerged || showsNothing && s.startsEmpty)
}

func (s *story) failureOf(step history.Step[note]) string {
	f, err := s.Deployment.Status().Failure(s.ctx, step.Note.Job, step.Position.ID())
	s.err = cmp.Or(s.err, err)
	switch f.Resolution {
	case jobstatus.Unknown:
		return "a counter refused its update, or its transaction failed"
	case jobstatus.Dropped:
		return f.Reason + ": " + f.Error + "; its dead letter was dropped"
	default:
		return f.Reason + ": " + f.Error
	}
}
