package template_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/template"
	. "github.com/sluice/sluice/internal/testbed"
)

// filled is, as JSON, what a template makes of a document whose field v is the given JSON, or absent.
func filled(t *testing.T, text, v string) string {
	payload := `{"other":"o","a|b":"bar"}`
	if v != "" {
		payload = `{"v":` + v + `,` + payload[1:]
	}
	document, _, err := item.Parse([]byte(payload))
	Check(t, err)
	value, err := Must(template.Parse(text))(t).Value(template.Scope{Document: document}, "set.out")
	if err != nil {
		return "invalid: " + err.Error()
	}
	return string(Must(json.Marshal(item.Plain(value)))(t))
}

func TestFilters(t *testing.T) {
	nines := strings.Repeat("9", 38)
	for _, test := range [][3]string{
		{"{v | date} {v | hour} {v | month}", `"2026-03-01T00:30:00+01:00"`, `"2026-02-28 2026-02-28T23 2026-02"`},
		{"{v | date Asia/Tokyo} {v | hour Asia/Tokyo} {v | month Asia/Tokyo}", `"2026-02-28T15:00Z"`, `"2026-03-01 2026-03-01T00 2026-03"`},
		{"{v | hour Asia/Kolkata}", `1772357400`, `"2026-03-01T15"`},
		{"{v | hour America/Denver}", `"2026-03-01T02:00"`, `"2026-02-28T19"`},
		{"{v | date America/Denver} {v | month America/Denver}", `"2026-03-01"`, `"2026-03-01 2026-03"`},
		{"{v | hour America/Denver}", `20260301`, `"2026-03-01T00"`},
		// The clocks go back at 01:00 UTC, so the hour from two to three is shown twice.
		{"{v | hour Europe/Oslo}", `"2026-10-25T00:30Z"`, `"2026-10-25T02"`},
		{"{v | hour Europe/Oslo}", `"2026-10-25T01:30Z"`, `"2026-10-25T02"`},
		{"{v | hour Europe/Oslo}", `"2026-10-25T02:30Z"`, `"2026-10-25T03"`},
		{"{v | iso}", `1772357400`, `"2026-03-01T09:30:00.000Z"`},
		{"{v | iso}", `1772357400.25`, `"2026-03-01T09:30:00.250Z"`},
		{"{v | iso}", `"1772357400123"`, `"2026-03-01T09:30:00.123Z"`},
		{"{v | iso}", `1772357400123456`, `"2026-03-01T09:30:00.123456Z"`},
		{"{v | iso}", `1772359199999999999`, `"2026-03-01T09:59:59.999999999Z"`},
		{"{v | iso}", `-0.5`, `"1969-12-31T23:59:59.500Z"`},
		{"{v | epoch}", `"2026-03-01T09:30Z"`, "1772357400"},
		{"{v | epoch}", `"2026-03-01 10:30+01"`, "1772357400"},
		{"{v | epoch}", `"20260301T093000,9Z"`, "1772357400"},
		{"{v | epoch}", `"20260301T1030+0100"`, "1772357400"},
		{"{v | date}", `20260301`, `"2026-03-01"`},
		{"{v | date}", `null`, "null"},
		{"{v | pad 40}", nines, `"00` + nines + `"`},
		{"{v | pad 4}", `"007"`, `"0007"`},
		{"{v | pad 4}", `1e2`, `"0100"`},
		{"{v | pad 3}", `4.50`, `"004.5"`},
		{"{v | trim | lower}/{v | upper}", `" Éa "`, `"éa/ ÉA "`},
		{"{v | number}", `" +0` + nines + `"`, nines},
		{"{v | string}", `1.50`, `"1.50"`},
		{"{v | or other}", "", `"o"`},
		{"{v | or other}", `""`, `"o"`},
		{"{v | or other}", `0`, "0"},
		{"{v | or absent | default n/a yet}", `null`, `"n/a yet"`},
		{"{v | default 007}", "", `"007"`},
		{"{v | default 0 | number}", "", "0"},
		{`{v | default "a | b"}`, "", `"a | b"`},
		{"{v | required}", `false`, "false"},
		{"{a|b}", "", `"bar"`},
		{"{v[x | y]}", `{"x | y":1}`, "1"},
	} {
		Equal(t, test[0]+" of "+test[1], filled(t, test[0], test[1]), test[2])
	}
}

func TestFiltersRefuseWhatTheyCannotDoExactly(t *testing.T) {
	for _, test := range [][3]string{
		{"{v | date}", `"01/02/2026"`, `field v is "01/02/2026", and the filter date in set.out needs an ISO 8601`},
		{"{v | hour}", `1e30`, "needs an ISO 8601"},
		{"{v | date}", "", "field v is missing"},
		{"{v | pad 2}", `100`, "up to 2 digits"},
		{"{v | pad 2}", `-1`, "not negative"},
		{"{v | pad 2}", `"x"`, "needs a number"},
		{"{v | number}", `"1,5"`, "needs a number"},
		{"{v | number}", `"1` + strings.Repeat("1", 38) + `"`, "39 significant digits"},
		{"{v | lower}", `[]`, "field v is a list"},
		{"X#{v | required}", `" "`, "not blank"},
		{"{v | required}", `null`, "field v is null"},
	} {
		Contains(t, filled(t, test[0], test[1]), "invalid: ", test[2])
	}
}
