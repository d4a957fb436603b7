package forecast

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/preload"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transform"
)

// A sample keeps the first records, up to these limits. The first is the largest batch that Lambda makes.
const mostRecords, mostDocuments, mostBytes = 10_000, 20_000, 64 << 20

// Sample is the user's records, with what their pipeline makes of each.
type Sample struct {
	Pipeline *pipeline.Pipeline
	// Tables has each table's key by its name in a write, and Items what the tables start with.
	Tables map[string]item.Schema
	Items  preload.Tables

	records           []sampled
	documents, memory int
}

// sampled is one Kinesis record. It has a plan for each document.
type sampled struct {
	line     record.Line
	contents record.Contents
	plans    []transform.Plan
}

// Add keeps a record, unless the sample is full. Each plan must come from transform.Preview.
func (s *Sample) Add(line record.Line, contents record.Contents, plans []transform.Plan) {
	if s.isFull() {
		return
	}
	s.records, s.documents = append(s.records, sampled{line, contents, plans}), s.documents+len(plans)
	s.memory += len(line.Data) + contents.Inflated
	for _, plan := range plans {
		s.memory += plan.Memory
	}
}

func (s *Sample) isFull() bool {
	return len(s.records) >= mostRecords || s.documents >= mostDocuments || s.memory >= mostBytes
}

// recordBytes is the mean size of a record.
func (s *Sample) recordBytes() float64 {
	total := 0
	for _, r := range s.records {
		total += len(r.line.Data)
	}
	return float64(total) / float64(len(s.records))
}

// byShard gives the first records, with those of each shard together and in their order. A shard sees only some of the keys,
// so its batch repeats an item more often than as many records of the whole stream do.
func (s *Sample) byShard(count, shards int) []sampled {
	type placed struct {
		shard int
		sampled
	}
	places := make([]placed, count)
	for i, r := range s.records[:count] {
		hash := sha256.Sum256([]byte(s.partitionKey(r)))
		places[i] = placed{int(binary.BigEndian.Uint32(hash[:])>>1) % shards, r}
	}
	slices.SortStableFunc(places, func(a, b placed) int { return cmp.Compare(a.shard, b.shard) })
	records := make([]sampled, count)
	for i, p := range places {
		records[i] = p.sampled
	}
	return records
}

// partitionKey is the producer's, or else the key of the record's item, as `sluice send` would choose it.
// Records that write to many items all get the empty key, and so keep the file's order.
func (s *Sample) partitionKey(r sampled) string {
	traits := s.Pipeline.Traits()
	if r.line.PartitionKey != "" || traits.Expands || traits.Spreads || len(r.plans) == 0 {
		return r.line.PartitionKey
	}
	d := r.contents.Documents[0]
	// Ignore the error: Check fails only for a table that it cannot find, and transform.Only finds every table.
	checked, _ := traits.Check(d.Position, []change.Write{s.Pipeline.MainItem(d)}, transform.Only(transform.Table{Schema: s.Tables[""]}))
	return checked.Key.String()
}
