package record

import (
	"bytes"
	"slices"
)

// repack makes one aggregate of each run of records that share a sequence number. With enhanced fan-out, Lambda may unpack an
// aggregate and deliver its records one by one. Each would then get the same position, and all but the first would look like repeats.
// Packed again, they get the positions that a reader of the stream gives them.
func repack(records []Record) []Record {
	packed := records[:0]
	for len(records) > 0 {
		first, run := records[0], 1
		for run < len(records) && isSameRecord(first.Position, records[run].Position) {
			run++
		}
		if run > 1 {
			var contents []Inner
			for _, r := range records[:run] {
				contents = append(contents, Inner{PartitionKey: r.PartitionKey, Data: r.Data})
			}
			first = first.packing(contents)
		}
		packed, records = append(packed, first), records[run:]
	}
	return packed
}

func isSameRecord(p, q Position) bool {
	return p.Sequence == q.Sequence && p.Shard == q.Shard && p.Stream == q.Stream
}

// Locate finds a record that Lambda has delivered within the whole record, as the stream has it. endsWhole says that the batch goes on
// with another record, so that none of the whole can be still to come.
//
// before has the inner records that come before the delivered ones, and is nil if there are none. through has those and the delivered
// ones. If inner records are equal, the delivered ones may fit in several places. before then ends at the first of those places, and
// through at the last, so that no document is left out.
func Locate(delivered, whole Record, endsWhole bool) (before *Record, through Record, isPart bool) {
	aggregate, err := DecodeAggregate(whole.Data)
	if err != nil {
		return nil, delivered, false
	}
	part := delivered.innerRecords()
	// AWS says that fan-out drops the inner records whose partition key is not the aggregate's. If it has delivered one, it drops none.
	kept := slices.DeleteFunc(slices.Clone(aggregate.Records), func(inner Inner) bool { return inner.PartitionKey != whole.PartitionKey })
	for _, all := range [][]Inner{kept, aggregate.Records} {
		if starts := placesOf(part, all, endsWhole); len(starts) > 0 {
			if starts[0] > 0 {
				before = new(delivered.packing(all[:starts[0]]))
			}
			return before, delivered.packing(all[:starts[len(starts)-1]+len(part)]), true
		}
	}
	return nil, delivered, false
}

// innerRecords gives what Lambda delivered under the record's sequence number.
func (r Record) innerRecords() []Inner {
	if !r.Repacked {
		return []Inner{{Data: r.Data}}
	}
	aggregate, _ := DecodeAggregate(r.Data) // It cannot fail, because repack has encoded it.
	return aggregate.Records
}

// packing gives the record with other contents. It leaves out their tags, as Lambda does when it unpacks them.
func (r Record) packing(contents []Inner) Record {
	var aggregate Aggregate
	for _, inner := range contents {
		aggregate.Records = append(aggregate.Records, Inner{PartitionKey: inner.PartitionKey, Data: inner.Data})
	}
	r.Data, r.Repacked = aggregate.Encode(), true
	return r
}

// placesOf lists the indexes in all at which part could begin.
func placesOf(part, all []Inner, onlyAtEnd bool) (starts []int) {
	sameData := func(a, b Inner) bool { return bytes.Equal(a.Data, b.Data) }
	for start := 0; start+len(part) <= len(all); start++ {
		end := start + len(part)
		if (!onlyAtEnd || end == len(all)) && slices.EqualFunc(part, all[start:end], sameData) {
			starts = append(starts, start)
		}
	}
	return starts
}
