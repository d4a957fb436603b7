package report

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
)

// A parcel that is written off leaves one failure in each of its jobs, which stands for all the job's documents in it.

const (
	lostCause = "parked documents were lost with their parcel, and have no dead letter"
	lostStep  = "Sluice has no copy of these. Send them again from their producer, or read them back from the stream while it has them. " +
		"Sent again, they count as new data"
)

func isLoss(f jobstatus.Failure) bool { return ledger.OriginNamed(f.ID).Kind == change.FromParcel }

// documentsOf is how many documents a failure stands for. The text of a loss starts with that number.
func documentsOf(f jobstatus.Failure) int {
	if !isLoss(f) {
		return 1
	}
	first, _, _ := strings.Cut(f.Error, " ")
	documents, _ := strconv.Atoi(first) // If it is no number, the failure counts as one document.
	return max(documents, 1)
}

// sampleOf is what an example shows: the start of the document, or for a loss, where in the stream its documents were.
func sampleOf(f jobstatus.Failure) string {
	if isLoss(f) {
		return f.Error
	}
	return f.Excerpt
}
