package cause_test

import (
	"testing"

	"github.com/sluice/sluice/internal/cause"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestAWorkbooksBadCellsAreOneCauseForEachColumn(t *testing.T) {
	var title cause.Title
	for _, message := range []string{"cell B2 has the error #N/A", "cell B310 has the error #N/A"} {
		Equal(t, "the cause", cause.Of(message), "cell B… has the error #N/A")
		title.Add(message)
	}
	Equal(t, "the title", title.String(), "cell B… has the error #N/A")
}
