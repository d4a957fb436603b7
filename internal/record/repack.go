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
			var aggregate Aggregate
			for _, r := range records[:run] {
				aggregate.Records = append(aggregate.Records, Inner{PartitionKey: r.PartitionKey, Data: r.Data})
			}
			first.Data, first.MayBePart = aggregate.Encode(), true
		}
		packed, records = append(packed, first), records[run:]
	}
	return packed
}

func isSameRecord(p, q Position) bool {
	return p.Sequence == q.Sequence && p.Shard == q.Shard && p.Stream == q.Stream
}

// AsUnpacked is a record of the stream, without the inner records that fan-out drops: those whose partition key is not the aggregate's.
// Its documents then have the positions that they had in Lambda's batches. If part, which Lambda has delivered, has such an inner
// record, then Lambda drops none, and the record stays whole.
func AsUnpacked(whole, part Record) Record {
	aggregate, err := DecodeAggregate(whole.Data)
	if err != nil {
		return whole
	}
	aggregate.Records = slices.DeleteFunc(aggregate.Records, func(inner Inner) bool { return inner.PartitionKey != whole.PartitionKey })
	delivered, err := DecodeAggregate(part.Data)
	if err != nil {
		delivered.Records = []Inner{{Data: part.Data}}
	}
	for _, inner := range delivered.Records {
		if !slices.ContainsFunc(aggregate.Records, func(kept Inner) bool { return bytes.Equal(kept.Data, inner.Data) }) {
			return whole
		}
	}
	whole.Data = aggregate.Encode()
	return whole
}
