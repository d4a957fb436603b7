package mend_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/cli/internal/input"
	"github.com/sluice/sluice/cli/internal/mend"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestARowWithABadCellIsNotRedrivenUntilThatIsCorrected(t *testing.T) {
	var letter dlq.Letter
	Virtual(t, Options{}, func(_ *testing.T, b *Bed) {
		bad := record.Inner{PartitionKey: "k", Data: []byte("row:,a,#N/A"), Line: 2, Refusal: "cell B2 has the error #N/A"}
		b.Deliver(string(record.Aggregate{Records: []record.Inner{bad}}.Encode()))
		letter = b.Letters()[0]
	})
	var export strings.Builder
	Check(t, (&mend.Writer{Out: &export, Sheet: jobstatus.Sheet{Columns: []string{"id", "note"}, Delimiter: ","}}).Write(letter))
	refusalOf := func(text string) string {
		file := Must(input.Options{}.Open("failed.csv", strings.NewReader(text), record.MaxLineBytes))(t)
		return Collect(t, Must(mend.Letters(file))(t))[0].Refusal
	}
	Contains(t, refusalOf(export.String()), "the column note still has the error #N/A")
	Equal(t, "once it is corrected", refusalOf(strings.Replace(export.String(), "#N/A", "fine", 1)), "")
}
