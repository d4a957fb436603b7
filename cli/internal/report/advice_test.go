package report

import (
	"testing"

	"github.com/sluice/sluice/internal/jobstatus"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestThrottledKeyGetsItsAdviceInTheWordsOfEitherRelease(t *testing.T) {
	for _, why := range []string{
		"every write to its key was throttled until its attempts ran out",
		"nothing was admitted for its key for a whole retry budget",
	} {
		throttled := Cause{id: "c", Reason: "exhausted", Cause: "retries exhausted: " + why + ": DynamoDB PutItem: ThrottlingException"}
		Contains(t, nextStep(throttled, "j", nil), "DynamoDB throttled every attempt", "sluice redrive --job=j --cause=c --rate 100")
	}
}

func TestAdviceDoesNotBlameSoundRecords(t *testing.T) {
	for message, want := range map[string]string{
		`DynamoDB refused the counter "sum": the stored item is the cause`: "The records are fine, but a value in the table is wrong. " +
			"Correct the stored item, which the failure's key names, then: sluice redrive --job=j --cause=c",
		"write 2 has else: fail, and its item does not exist": "These writes found no item. " +
			"If the record that creates it is a dead letter too, " +
			"redrive them together, which applies them in order: sluice redrive (with no filter). " +
			"If the item should not exist: sluice dlq drop --job=j --cause=c",
	} {
		for _, reason := range []string{"invalid", "rejected"} {
			Equal(t, reason+": "+message, nextStep(Cause{id: "c", Reason: reason, Cause: message}, "j", nil), want)
		}
	}
}

func TestFirstStepCountsTheRecordsThatNeedNoChange(t *testing.T) {
	failures := []jobstatus.Failure{
		{Reason: "invalid", Error: "field sk is missing"},
		{Reason: "rejected", Error: "write 2 has else: fail, and its item does not exist"},
		{Reason: "rejected", Error: `the service answered HTTP 400: "the stored item is the cause"`},
		{Reason: "rejected", Error: `DynamoDB refused the counter "sum": the stored item is the cause`},
		{Reason: "exhausted", Error: "retries exhausted: the service answered HTTP 503"},
	}
	const start, table = "Redrive before you correct anything. ", " For 1, the problem is in the table: see the next step under their cause."
	for open, want := range map[int]string{
		3: "",
		4: start + "No change is needed to 1 of 4 failed records." + table,
		5: start + "No change is needed to 2 of 5 failed records." + table +
			" For the 1 that only ran out of attempts: sluice redrive --job=j --reason=exhausted",
	} {
		var sound soundRecords
		for _, f := range failures[:open] {
			sound.add(f)
		}
		Equal(t, "the first step", sound.firstStep("j", nil, open), want)
	}
}
