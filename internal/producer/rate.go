package producer

import (
	"context"

	"golang.org/x/time/rate"
)

// callsPerSecond spreads a rate over each second. A full aggregate can have thousands of documents, which the worker would write
// all at once. More calls would be smoother, but a lane makes one at a time, and five still fit at round trips of 200 ms.
const callsPerSecond = 5

// documentsPerCall is zero without a Rate.
func (s *Sender) documentsPerCall() int {
	if s.Rate == 0 {
		return 0
	}
	return max(s.Rate/callsPerSecond, 1)
}

func (s *Sender) newDocumentRate() *rate.Limiter {
	if s.Rate == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(s.Rate), s.documentsPerCall())
}

// awaitRate waits until the rate allows a call. A call can have more documents than the limiter grants at once: a line
// that the pipeline expands travels whole, and a resumed send keeps the aggregates that it began with.
func (s *send) awaitRate(ctx context.Context, documents int) error {
	if s.documentRate == nil {
		return nil
	}
	for most := s.documentRate.Burst(); documents > 0; documents -= most {
		if err := s.documentRate.WaitN(ctx, min(documents, most)); err != nil {
			return err
		}
	}
	return nil
}

// warnOfUnevenRate is for a resumed send whose aggregates can have more than a second's documents.
func (s *send) warnOfUnevenRate() {
	planned := s.plan.DocumentsPerCall
	if s.Rate > 0 && (planned == 0 || planned > s.Rate) && s.Warn != nil {
		s.Warn("documents will arrive in bursts, and meet --rate only on average: the send began with no rate or a much higher one, " +
			"and a resumed send must keep the size of its aggregates")
	}
}
