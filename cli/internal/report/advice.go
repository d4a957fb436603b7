package report

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/apply"
	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/writer"
)

// advice is for the causes whose reason starts with its own, and whose text has its mention.
// In a step, CHOSEN stands for the flags that choose the cause's dead letters.
type advice struct{ reason, mention, step string }

// forSoundRecords is tried first, in order. These failures are mended with no change to their records.
var forSoundRecords = []advice{
	{"", "the stored item is the cause; the counter's item", "The records are fine, but a value in the table is wrong. " +
		"Correct the counter's item, which each error names (sluice dlq export CHOSEN lists them all), then: sluice redrive CHOSEN"},
	{"", "the stored item is the cause", "The records are fine, but a value in the table is wrong. " +
		"Correct the stored item, which the failure's key names, then: sluice redrive CHOSEN"},
	{"", writer.ErrVersionUnknown.Error(), "Another program wrote these items, and Sluice cannot tell whether they are newer. " +
		"To leave them: sluice redrive CHOSEN --on-conflict keep. To apply the records: sluice redrive CHOSEN --on-conflict overwrite"},
	{"", "was written off", "These documents update a table that is gone. Create it again and run sluice redrive CHOSEN, " +
		"or take it out of the pipeline and add --force. To give them up: sluice dlq drop CHOSEN"},
	{"exhausted", apply.ErrBehindParked.Error(), "These writes must come after parked documents. " +
		"Wait until those are written, or run sluice write-off --parcels if the parking queue was purged. Then: sluice redrive CHOSEN"},
	{"exhausted", "every write to its key was throttled", afterThrottling},
	{"exhausted", "nothing was admitted", afterThrottling}, // The same failure, as earlier releases stored it.
	{"exhausted", "the service", "The service kept failing. Once it is healthy: sluice redrive CHOSEN"},
	{"exhausted", "DynamoDB", "The records are fine, but DynamoDB kept failing. Once it has recovered: sluice redrive CHOSEN"},
	{"exhausted", "", "A dependency kept failing. Once it has recovered: sluice redrive CHOSEN"},
	{"rejected", writer.ErrOvertaken.Error(), "Later records have changed these items. " +
		"sluice redrive CHOSEN writes the documents that do not conflict with them, and shows how the others differ. " +
		"For those, add --on-conflict keep to keep the stored values, or --on-conflict overwrite"},
}

// forDoubtfulRecords is tried next, in order. Its last entry applies to every cause.
var forDoubtfulRecords = []advice{
	// The letter that would create the item has another cause, and perhaps another job or an earlier arrival, so this redrive has no filter.
	{"", "its item does not exist", "These writes found no item. If the record that creates it is a dead letter too, " +
		"redrive them together, which applies them in order: sluice redrive (with no filter). If the item should not exist: " +
		"sluice dlq drop CHOSEN"},
	{"rejected", "the service", "The service refuses these records. Fix the service and run sluice redrive CHOSEN, or " + mend},
	{"invalid", "the record is … bytes long", "The line was too long to send. Split it, send it again, then: sluice dlq drop CHOSEN"},
	{"invalid", "table's key", "If the key has another name in the records, " +
		"map it with set in the pipeline file and run sluice redrive CHOSEN --force. Otherwise " + mend},
	{"invalid", "the row ", "To correct them, " + mend},
	{"invalid", "cell ", "To correct them, " + mend},
	{"invalid", "bad JSON", "Fix the producer. Then " + mend},
	{"invalid", "encoded twice", "Fix the producer, which encodes each record twice. Then " + mend},
	{"", "", "If the pipeline or the transform is at fault, fix it and run sluice redrive CHOSEN --force. Otherwise " + mend},
}

const afterThrottling = "DynamoDB throttled every attempt. " +
	"Raise the table's or index's capacity, or wait until the key gets fewer writes, then: sluice redrive CHOSEN --rate 100"

const mend = "edit the records: sluice dlq export CHOSEN -o failed.jsonl, and sluice redrive --from failed.jsonl"

// forSpreadsheets makes a step export CSV, for a job that was sent from a spreadsheet.
var forSpreadsheets = strings.NewReplacer("-o failed.jsonl", "--format csv -o failed.csv", "failed.jsonl", "failed.csv")

func nextStep(c Cause, job string, arrived *Range) string {
	if c.id == "" {
		return "There are too many causes to tell apart. Deal with the listed ones, and run sluice report again"
	}
	chosen := "--job=" + terminal.Quote(job) + " --cause=" + c.id + arrived.flags()
	a, _ := firstFor(slices.Concat(forSoundRecords, forDoubtfulRecords), c.Reason, c.Cause)
	return strings.ReplaceAll(a.step, "CHOSEN", chosen)
}

// NeedsChange reports whether a failure may be its record's fault. Otherwise the record is to be redriven as it is.
func NeedsChange(reason, message string) bool {
	_, sound := firstFor(forSoundRecords, reason, message)
	return !sound
}

func firstFor(list []advice, reason, message string) (_ advice, found bool) {
	text := cause.Of(message)
	for _, a := range list {
		if strings.HasPrefix(reason, a.reason) && strings.Contains(text, a.mention) {
			return a, true
		}
	}
	return advice{}, false
}
