package record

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
