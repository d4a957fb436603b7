package report

import (
	"testing"

	. "github.com/sluice/sluice/internal/testbed"
)

func TestAdviceDoesNotBlameSoundRecords(t *testing.T) {
	for message, want := range map[string]string{
		`DynamoDB refused the counter "sum": the stored item is the cause`: "The records are sound, and a value in the table is not. " +
			"Correct the stored item, which the failure's key names, then: sluice redrive --job=j --cause=c",
		"write 2 has else: fail, and its item does not exist": "These writes found no item. If the item's earlier records are dead letters, " +
			"redrive those together with these, which applies them in order: sluice redrive (with no filter). " +
			"If the item is rightly gone: sluice dlq drop --job=j --cause=c",
	} {
		for _, reason := range []string{"invalid", "rejected"} {
			Equal(t, reason+": "+message, nextStep(Cause{id: "c", Reason: reason, Cause: message}, "j", nil), want)
		}
	}
}
