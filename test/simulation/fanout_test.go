package simulation

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/record"
)

// This file does what Lambda may do with enhanced fan-out: it delivers an aggregate's records one by one.

// unpack gives an aggregate's documents as records of their own, with one sequence number. It leaves an aggregate whole if two of them are
// equal. The worker may then settle a document before Lambda has delivered it, which the checks of each step do not expect.
func (r *kinesisRecord) unpack() (parts []*kinesisRecord) {
	for i, d := range r.documents {
		if slices.ContainsFunc(r.documents[:i], func(e *document) bool { return e.text == d.text }) {
			return []*kinesisRecord{r}
		}
		part := &kinesisRecord{Record: r.Record, documents: []*document{d}, era: r.era, firstIndex: i}
		part.Data, parts = []byte(d.text), append(parts, part)
	}
	return parts
}

// readRecord stands in for the worker's read of the stream.
func (s *simulation) readRecord(_ context.Context, at record.Position) (*record.Record, error) {
	whole := s.onStream[at.ID()]
	return &whole, nil
}

// batchEnd moves a batch's end out of an aggregate, unless the worker has just seen another one of this shard unpacked.
// docs/deployment.md says why it can overlook the first.
func (s *shard) batchEnd(end int) int {
	for end < len(s.waiting) && s.waiting[end].firstIndex > 0 && !s.unpackedIn[s.waiting[end].era] {
		end++
	}
	return end
}

// noteUnpacked remembers the eras in which the worker has checkpointed a batch with two records of one aggregate.
func (s *shard) noteUnpacked(handled []*kinesisRecord) {
	for i, r := range handled {
		if i > 0 && r.firstIndex > 0 {
			s.unpackedIn[r.era] = true
		}
	}
}
