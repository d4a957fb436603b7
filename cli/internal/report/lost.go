package report

import "github.com/sluice/sluice/internal/jobstatus"

// A parcel that is written off leaves one failure in each of its jobs, which stands for all the job's documents in it.

const (
	lostCause = "parked documents were lost with their parcel, and have no dead letter"
	lostStep  = "Sluice has no copy of these. Send them again from their producer, or read them back from the stream while it has them. " +
		"Sent again, they count as new data"
)

func isLoss(f jobstatus.Failure) bool { return f.Lost > 0 }

// documentsOf is how many documents a failure stands for.
func documentsOf(f jobstatus.Failure) int { return max(f.Lost, 1) }

// sampleOf is what an example shows: an excerpt of the document, or for a loss, where in the stream its documents were.
func sampleOf(f jobstatus.Failure) string {
	if isLoss(f) {
		return f.Error
	}
	return f.Excerpt
}
