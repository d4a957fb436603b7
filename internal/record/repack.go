package record

import (
	"bytes"
	"hash/crc32"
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

// Locate finds the inner records that Lambda has delivered in the whole aggregate, as the stream has it. endsWhole says that they
// must be its last ones, because another record follows them in the batch. dropsNone is what DropsNone has found.
//
// before has the inner records that come before the delivered ones, and is nil if there are none. through has those and the delivered
// ones. Equal inner records may fit in several places: x fits twice in [x y x]. To leave no document out, before then ends at the
// first place, and through at the last.
func Locate(delivered, whole Record, endsWhole, dropsNone bool) (before *Record, through Record, isPart bool) {
	all, ownKey := whole.unpack()
	inner, part := ownKey, delivered.innerRecords()
	if dropsNone {
		inner = all
	}
	starts := placesOf(part, inner, endsWhole)
	if len(starts) == 0 {
		return nil, delivered, false
	}
	if starts[0] > 0 {
		before = new(delivered.packing(inner[:starts[0]]))
	}
	return before, delivered.packing(inner[:starts[len(starts)-1]+len(part)]), true
}

// DropsNone reports whether Lambda has delivered an inner record whose partition key is not the aggregate's. AWS says that fan-out
// drops those, and the positions of the others depend on whether it does.
//
// earlier is the Checksum of the aggregate's start, as earlier batches had it, or zero if that is not known.
func DropsNone(delivered, whole Record, endsWhole bool, earlier uint32) bool {
	all, ownKey := whole.unpack()
	part := delivered.innerRecords()
	needsOtherKeys := len(placesOf(part, all, endsWhole)) > 0 && len(placesOf(part, ownKey, endsWhole)) == 0
	hadOtherKeys := earlier != 0 && beginsWith(all, earlier) && !beginsWith(ownKey, earlier)
	return needsOtherKeys || hadOtherKeys
}

// unpack gives an aggregate's inner records, and those of them that have its own partition key. Any other record has none.
func (r Record) unpack() (all, ownKey []Inner) {
	aggregate, _ := DecodeAggregate(r.Data) // After an error it is empty.
	hasOtherKey := func(inner Inner) bool { return inner.PartitionKey != r.PartitionKey }
	return aggregate.Records, slices.DeleteFunc(slices.Clone(aggregate.Records), hasOtherKey)
}

// Checksum is the CRC-32 of the data that Lambda delivered under the record's sequence number.
func (r Record) Checksum() (sum uint32) {
	for _, inner := range r.innerRecords() {
		sum = crc32.Update(sum, crc32.IEEETable, inner.Data)
	}
	return sum
}

// beginsWith reports whether some first records together have a Checksum.
func beginsWith(records []Inner, checksum uint32) bool {
	var sum uint32
	for _, inner := range records {
		sum = crc32.Update(sum, crc32.IEEETable, inner.Data)
		if sum == checksum {
			return true
		}
	}
	return false
}

// innerRecords gives what Lambda delivered under the record's sequence number.
func (r Record) innerRecords() []Inner {
	if !r.Repacked {
		return []Inner{{Data: r.Data}}
	}
	aggregate, _ := DecodeAggregate(r.Data) // It cannot fail, because repack has encoded it.
	return aggregate.Records
}

// packing gives a copy of the record whose data is an aggregate of contents. It leaves out their tags, as Lambda does.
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
