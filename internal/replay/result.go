package replay

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/record"
)

// Documents counts those of the range.
type Documents struct {
	// Chosen were processed by the old pipeline, and Differing are those of them for which today's has other writes.
	Chosen    int `json:"chosen"`
	Differing int `json:"differing"`
	// Failed ones are dead letters, which are left to a redrive.
	Failed int `json:"deadLetters"`
	// Unfinished ones are left to a later replay, because they, or others around them, are parked or in the bucket.
	Unfinished int `json:"unfinished"`
	// Refused ones were skipped by the old pipeline, and today's finds them invalid. They get no dead letter.
	Refused int `json:"refused"`
	// Replayed ones stand under a third pipeline, to which an earlier replay has taken them.
	Replayed int `json:"replayed"`
	// DedupedOtherwise ones have another dedupe id today. What was skipped as a duplicate stays skipped, and the rest stays applied.
	DedupedOtherwise int `json:"dedupedOtherwise"`
}

// Kind is what a repair does to its item.
type Kind string

// The kinds of repair.
const (
	Created Kind = "created"
	Changed Kind = "changed"
	Deleted Kind = "deleted"
)

// Example is one item's repair.
type Example struct {
	history.Name
	Kind       Kind                 `json:"change"`
	Attributes []history.Difference `json:"attributes"`
}

// AttributeCount says what becomes of one attribute in the items that are changed.
type AttributeCount struct {
	Attribute string `json:"attribute"`
	Set       int    `json:"set"`
	Removed   int    `json:"removed"`
}

// Left is an item that is not, or not wholly, as today's pipeline would have made it.
type Left struct {
	history.Name
	// Exact says that this is right, because something newer has changed it.
	Exact bool   `json:"exact"`
	Why   string `json:"why"`
}

// Result says what a replay has done, or would do. It must be closed.
type Result struct {
	record.Period
	DryRun bool `json:"dryRun"`
	// Was and Now are the pipelines' versions.
	Was       string    `json:"was,omitempty"`
	Now       string    `json:"now"`
	Documents Documents `json:"documents"`
	// Unsettled names the shards in which the worker has yet to settle records that the old pipeline may have begun.
	Unsettled []string `json:"unsettledShards"`
	// Expired says that some of the chosen records are no longer in the stream.
	Expired bool `json:"expired"`

	Created    int              `json:"created"`
	Changed    int              `json:"changed"`
	Deleted    int              `json:"deleted"`
	Attributes []AttributeCount `json:"attributes"`
	Examples   []Example        `json:"examples"`
	// Inexact and Newer count the items in Left.
	Inexact  int      `json:"inexact"`
	Newer    int      `json:"newer"`
	Warnings []string `json:"warnings"`

	Left history.List[Left] `json:"-"`

	mu sync.Mutex
}

func newResult(r Replay) *Result {
	result := &Result{Period: r.Period, DryRun: true, Now: r.Deployment.Pipeline.Hash, Warnings: []string{}}
	if r.Old != nil {
		result.Was = r.Old.Traits().Version
	}
	result.restart(r.DryRun)
	return result
}

// restart begins a visit of all items. What earlier visits have really changed stays counted.
func (r *Result) restart(dryRun bool) {
	if r.DryRun {
		r.Created, r.Changed, r.Deleted, r.Attributes, r.Examples = 0, 0, 0, []AttributeCount{}, []Example{}
	}
	r.Left.Close()
	r.DryRun, r.Inexact, r.Newer = dryRun, 0, 0
}

// Mended is the number of items that are created, changed or deleted.
func (r *Result) Mended() int { return r.Created + r.Changed + r.Deleted }

// IsExact reports whether the tables are, or would be, as today's pipeline would have left them, but for dead letters.
func (r *Result) IsExact() bool {
	ds := r.Documents
	return r.Inexact+ds.Unfinished+ds.Refused+ds.Replayed+ds.DedupedOtherwise+len(r.Unsettled) == 0 && !r.Expired
}

// Close frees the list.
func (r *Result) Close() { r.Left.Close() }

func (r *Result) change(made *repair) {
	const examplesOfKind, mostAttributes = 3, 200
	r.mu.Lock()
	defer r.mu.Unlock()
	kind, count := Changed, &r.Changed
	if made.stored == nil {
		kind, count = Created, &r.Created
	} else if made.next == nil {
		kind, count = Deleted, &r.Deleted
	}
	*count++
	if *count <= examplesOfKind {
		r.Examples = append(r.Examples, Example{made.Name(), kind, append([]history.Difference{}, made.differences...)})
		slices.SortFunc(r.Examples, func(a, b Example) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), slices.Compare(a.Key, b.Key)) })
	}
	if kind != Changed {
		return
	}
	byName := func(c AttributeCount, name string) int { return cmp.Compare(c.Attribute, name) }
	for _, d := range made.differences {
		at, known := slices.BinarySearchFunc(r.Attributes, d.Attribute, byName)
		switch {
		case !known && len(r.Attributes) == mostAttributes:
			continue
		case !known:
			r.Attributes = slices.Insert(r.Attributes, at, AttributeCount{Attribute: d.Attribute})
		}
		if d.Expected == nil {
			r.Attributes[at].Removed++
		} else {
			r.Attributes[at].Set++
		}
	}
}

// leave lists an item if there is anything to say of it.
func (r *Result) leave(it history.Item, inexact []string, newer string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	left := Left{it.Name(), len(inexact) == 0, cmp.Or(strings.Join(inexact, "; "), newer)}
	switch {
	case left.Why == "":
		return nil
	case left.Exact:
		r.Newer++
	default:
		r.Inexact++
	}
	return r.Left.Add(left, it.Table.Name, it.Target.Key.Partition, it.Target.Key.Sort)
}
