package report_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/cause"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestMessagesThatDifferInAValueAreOneCause(t *testing.T) {
	for pair, same := range map[[2]string]bool{
		{"field a has 39 digits", "field a has 41 digits"}: true, {`HTTP 404: "no place a"`, `HTTP 404: "no place b"`}: true,
		{"field a is missing", "field b is missing"}: false, {`HTTP 404: "no"`, `HTTP 400: "no"`}: false,
	} {
		Equal(t, fmt.Sprint(pair), cause.Of(pair[0]) == cause.Of(pair[1]), same)
	}
}

func TestReportGroupsFailuresAndLeavesTheQueueAlone(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		long := func(key string, digits int) string {
			return fmt.Sprintf(`{"pk":%q,"sk":"s","n":%s}`, key, strings.Repeat("1", digits))
		}
		started := time.Now()
		b.Deliver(long("hot", 39), long("cold", 40), "{")
		time.Sleep(90 * time.Second)
		b.Deliver(long("hot", 41))
		queueCalls := b.Fail(func(call front.Call) bool { return call.Service == "sqs" }, front.Fault{Code: front.Denied})
		r := Must(report.Read(t.Context(), b.Status(), record.Unassigned))(t)
		first := r.Causes[0]
		Equal(t, "the first cause", []any{first.Cause, first.Count, first.FirstAt.Sub(started), first.LastAt.Sub(started), first.Keys},
			[]any{
				"field n has … significant digits, and DynamoDB holds 38",
				3,
				time.Duration(0),
				90 * time.Second,
				[]report.KeyCount{{Key: "hot", Count: 2}, {Key: "cold", Count: 1}},
			})
		Equal(t, "causes, the timeline's ends and calls to the queue",
			[]int{len(r.Causes), r.Timeline[0].Count, r.Timeline[len(r.Timeline)-1].Count, int(queueCalls.Load())},
			[]int{2, 3, 1, 0})
		Contains(
			t,
			first.NextStep,
			"sluice dlq export --job=_unassigned --cause="+first.ID,
			"fix it and run sluice redrive --job=_unassigned --cause="+first.ID+" --force",
		)
	})
}

func TestUsersTextStaysText(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		const job = "=1+1<script>\x1b[2J\u202e'"
		b.Deliver(Aggregate(record.Label{Job: job}, "@SUM(A1)<img src=x>\x1b]0;x\a\u009b", `{"pk":"-2+3\"><b>\u001b\r","sk":"s","<i>":1e999}`))
		r := Must(report.Read(t.Context(), b.Status(), job))(t)
		var page, table, text, asJSON strings.Builder
		Check(t, r.WriteHTML(&page))
		Check(t, r.WriteCSV(&table))
		Check(t, terminal.WriteJSON(&asJSON, r))
		r.Print(&terminal.Page{Out: &text})
		for _, out := range []string{page.String(), table.String(), text.String(), asJSON.String()} {
			Contains(t, out, "SUM(A1)")
			Equal(t, "an escape code in "+out, strings.ContainsAny(out, "\x1b\a\r\u009b\u202e"), false)
		}
		for _, markup := range []string{"<script", "<img", `3"><b>`, "field <i>"} {
			Equal(t, markup, strings.Contains(page.String(), markup), false)
		}
		for _, row := range Must(csv.NewReader(strings.NewReader(table.String())).ReadAll())(t) {
			for _, cell := range row {
				Equal(t, "a formula in "+cell, strings.IndexAny(cell, "=+-@") == 0, false)
			}
		}
	})
}

func TestCauseChoosesExactlyItsLetters(t *testing.T) {
	Virtual(t, Options{}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"pk":"a"}`, `{"pk":"b"}`, `{"sk":"a"}`)
		// A failure keeps 400 bytes of its message, perhaps cut inside a character, and a letter 1,000.
		for _, start := range []string{"a", "ab"} {
			b.Fail(b.Writes, front.Fault{Code: start + strings.Repeat("é", 300)})
			b.Deliver(Many(3, `{"pk":"%d","sk":"s"}`)...)
		}
		causes := Must(report.Read(t.Context(), b.Status(), record.Unassigned))(t).Causes
		Equal(t, "causes", len(causes), 4)
		for _, c := range causes {
			time.Sleep(time.Second)
			exported := Must(redrive.Export(t.Context(), b.Queue(), redrive.Filter{Cause: c.ID}, func(dlq.Letter) error { return nil }, nil))(t)
			Equal(t, c.Cause, exported.Exported, c.Count)
		}
	})
}
