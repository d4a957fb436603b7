package history

import (
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/spill"
	"github.com/sluice/sluice/internal/statustable"
)

// Name is an item as a result names it.
type Name struct {
	Table string `json:"table"`
	// Key has the partition key, and the sort key if there is one, as `sluice explain` takes them.
	Key []string `json:"key"`
}

// Name names the item.
func (it Item) Name() Name {
	return Name{it.Target.Table, []string{it.Target.Key.Partition, it.Target.Key.Sort}[:len(it.Key)]}
}

// Text is the name for people.
func (n Name) Text() string { return strings.Join(n.Key, " / ") + " in " + n.Table }

// Source is a document as a result names it.
type Source struct {
	Shard    string    `json:"shard"`
	Sequence string    `json:"sequenceNumber"`
	Index    int       `json:"index"`
	Arrival  time.Time `json:"arrivalTime"`
}

// SourceOf is zero for the zero position.
func SourceOf(p record.Position) Source { return Source{p.Shard, p.Sequence, p.Index, p.Arrival} }

func (s Source) String() string {
	return s.Place() + " at " + s.Arrival.UTC().Format(statustable.TimeLayout)
}

// Place names the document without its time.
func (s Source) Place() string {
	if s.Index > 0 {
		return fmt.Sprintf("document %d of record %s in %s", s.Index+1, s.Sequence, s.Shard)
	}
	return fmt.Sprintf("record %s in %s", s.Sequence, s.Shard)
}

// Difference is an attribute that is not as it should be. Either value is nil where the item lacks it, or should.
type Difference struct {
	Attribute string          `json:"attribute"`
	Stored    json.RawMessage `json:"stored,omitempty"`
	Expected  json.RawMessage `json:"expected,omitempty"`
	// Record is the document that should have given the value.
	Record Source `json:"record,omitzero"`
}

// DifferenceOf takes nil for a missing value.
func DifferenceOf(attribute string, stored, expected item.Value, by record.Position) Difference {
	return Difference{attribute, item.ValueJSON(stored), item.ValueJSON(expected), SourceOf(by)}
}

// List is what a result says of single items, or documents. It is kept on disk, as there may be millions.
// Its zero value is empty. It must be closed.
type List[Entry any] struct{ sorter spill.Sorter }

// Add takes in an entry with what it is sorted by. It is safe for concurrent use.
func (l *List[Entry]) Add(e Entry, order ...string) error {
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return l.sorter.Add([]byte(strings.Join(order, "\x00")), value)
}

// All gives the entries. An error ends them.
func (l *List[Entry]) All() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for stored, err := range l.sorter.All() {
			var e Entry
			if err == nil {
				err = json.Unmarshal(stored.Value, &e)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// Close frees the temporary file.
func (l *List[Entry]) Close() { l.sorter.Close() }
