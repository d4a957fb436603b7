package pipeline_test

import (
	"testing"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestBadFiltersFailWithTheirLine(t *testing.T) {
	for filter, cause := range map[string]string{
		"day":                `"day" is not a filter; the filters are date,`,
		"pad":                "needs a width",
		"pad x":              "needs a width",
		"iso UTC":            "takes no argument",
		"date Europe/Berlim": `the filter date needs an IANA time zone, such as Europe/Berlin, and "Europe/Berlim" is not one`,
		"hour Local":         "needs an IANA time zone",
		"hour localtime":     "needs an IANA time zone",
		"month +01:00":       "needs an IANA time zone",
		"or":                 "is not a filter",
		"or a..b":            "not a path",
	} {
		_, err := pipeline.Parse([]byte("set:\n  a: b\n  c: '{v | "+filter+"}'"), "")
		Refused(t, err, "line 3: set.c: ", cause)
	}
}

func TestMergeCannotLeaveOutARequiredField(t *testing.T) {
	Contains(t, build(t, "write: merge\nset: {out: '{v | required}'}", `{"id":"a"}`), "invalid: field v is missing")
}
