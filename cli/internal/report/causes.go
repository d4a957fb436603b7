package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/jobstatus"
)

// These limit what is shown of each cause.
const shownExamples, shownKeys, shownLines = 3, 10, 1000

// These limit a Builder's memory. Further causes are lumped together, and further keys are not counted.
const maxCauses, maxKeys = 200, 100_000

// Cause is the failures whose messages differ only in a value.
type Cause struct {
	// ID chooses its dead letters, as --cause. Only a job's report has it, for each cause that it tells apart.
	ID       string              `json:"id,omitempty"`
	Reason   string              `json:"reason"`
	Cause    string              `json:"cause"`
	Count    int                 `json:"count"`
	FirstAt  time.Time           `json:"firstAt"`
	LastAt   time.Time           `json:"lastAt"`
	Examples []jobstatus.Failure `json:"examples"`
	Keys     []KeyCount          `json:"keys"`
	// Lines are the first thousand, of the file that was sent.
	Lines    []int  `json:"lines"`
	NextStep string `json:"nextStep,omitempty"`

	id   string
	open bool
	lost bool
}

// KeyCount is how often something happened to a key.
type KeyCount struct {
	Key   string `json:"key"`
	Count int    `json:"count"`
}

// Top returns the keys with the highest counts.
func Top(counts map[string]int) []KeyCount {
	top := make([]KeyCount, 0, len(counts))
	for key, count := range counts {
		top = append(top, KeyCount{key, count})
	}
	slices.SortFunc(top, func(a, b KeyCount) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Key, b.Key)) })
	return slices.Clone(top[:min(len(top), shownKeys)])
}

// Builder groups failures in bounded memory. Its zero value is ready.
type Builder struct {
	groups map[string]*group
	keys   map[string]int
	// keyCount is the keys in all groups together.
	keyCount int
}

type group struct {
	Cause
	title cause.Title
	keys  map[string]int
}

// Add takes in a failure.
func (b *Builder) Add(f jobstatus.Failure) {
	g, message := b.groupOf(f)
	g.title.Add(message)
	g.open = g.open || f.Resolution == jobstatus.Open
	documents := documentsOf(f)
	g.lost = message == lostCause
	g.Count += documents
	if f.FailedAt.Before(g.FirstAt) {
		g.FirstAt = f.FailedAt
	}
	if f.FailedAt.After(g.LastAt) {
		g.LastAt = f.FailedAt
	}
	g.Examples = keepFirst(g.Examples, f, shownExamples, func(a, b jobstatus.Failure) int {
		return cmp.Or(a.Line-b.Line, a.FailedAt.Compare(b.FailedAt), cmp.Compare(a.ID, b.ID))
	})
	if f.Line > 0 && !slices.Contains(g.Lines, f.Line) {
		g.Lines = keepFirst(g.Lines, f.Line, shownLines, cmp.Compare[int])
	}
	if f.Key != "" && (g.keys[f.Key] > 0 || b.keyCount < maxKeys) {
		if g.keys[f.Key] == 0 {
			b.keyCount++
		}
		g.keys[f.Key] += documents
		b.keys[f.Key] += documents
	}
}

func (b *Builder) groupOf(f jobstatus.Failure) (_ *group, message string) {
	if b.groups == nil {
		b.groups, b.keys = map[string]*group{}, map[string]int{}
	}
	message = f.Error
	if isLoss(f) {
		message = lostCause
	}
	id := cause.ID(f.Reason, message)
	if b.groups[f.Reason+id] == nil && len(b.groups) >= maxCauses {
		id, message = "", "other causes"
	}
	name := f.Reason + id
	if b.groups[name] == nil {
		b.groups[name] = &group{Cause: Cause{id: id, Reason: f.Reason, FirstAt: f.FailedAt, Lines: []int{}}, keys: map[string]int{}}
	}
	return b.groups[name], message
}

func keepFirst[T any](sorted []T, value T, limit int, compare func(a, b T) int) []T {
	at, _ := slices.BinarySearchFunc(sorted, value, compare)
	sorted = slices.Insert(sorted, at, value)
	return sorted[:min(len(sorted), limit)]
}

// Causes returns the groups, largest first.
func (b *Builder) Causes() []Cause {
	causes := []Cause{}
	for g := range maps.Values(b.groups) {
		g.Cause.Cause, g.Keys = g.title.String(), Top(g.keys)
		causes = append(causes, g.Cause)
	}
	slices.SortFunc(causes, func(a, b Cause) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Cause, b.Cause))
	})
	return causes
}
