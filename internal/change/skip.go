package change

// Skip is why a document succeeded without all of its writes being made.
type Skip int

// The reasons. Jobs count each, so that nothing is skipped unseen.
const (
	NotSkipped Skip = iota
	ByRule          // skip_when, a route with no writes, or a Go transform that gave none
	Unmatched       // no route matches it, and the pipeline has unmatched: skip
	Missed          // a write had if: exists, and its item was not there
	Repeated        // dedupe found that a producer had sent it before
)
