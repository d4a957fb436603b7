package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

func (p *patient) owe(age time.Duration) {
	p.Pipeline = Pipeline(p.T, "{write: update, set: {pk: a, sk: s}, add: {n: 1}}")
	p.Restart()
	p.Fail(p.Writes, front.Fault{Code: front.Denied})
	p.Process(p.Records("{}"))
	p.Calm()
	time.Sleep(age)
}

func (p *patient) park(age time.Duration) {
	p.Restart()
	p.Fail(p.WritesWith("slow"), front.Fault{Code: front.Throughput, Reason: front.HotKeyRange})
	p.Deliver(append([]string{`{"pk":"hot","sk":"s"}`}, Many(9, `{"pk":"hot","sk":"slow%d"}`)...)...)
	p.Calm()
	time.Sleep(age)
}

func TestGoingBackIsExplainedAndIsNoComplaint(t *testing.T) {
	for want, prepare := range map[string]func(*patient){
		"safe to go back to a release of format 1 or 2 | first disable the stream's mapping": func(*patient) {},
		"not safe now, because | 1 open debt | run doctor again | mappings enabled":          func(p *patient) { p.owe(14 * time.Minute) },
		"not safe now, because | could not read 1 open parcel":                               func(p *patient) { p.park(time.Hour) },
		"safe to go back to a release of format 2 | not safe now, because 1 dead letter":     func(p *patient) { p.Deliver("{") },
	} {
		report := examine(t, prepare)
		Equal(t, want, complaints(report), nil)
		Contains(t, report.Findings[len(report.Findings)-1].Detail, strings.Split(want, " | ")...)
	}
}

func TestStuckWorkIsAWarningThatNamesTheWriteOff(t *testing.T) {
	var table string
	got := complaints(examine(t, func(p *patient) {
		table = p.Table
		p.owe(16 * time.Minute)
	}))
	Contains(t, fmt.Sprint(len(got), got), "1 [warning: open debts", "waited for up to 16m", "sluice write-off --debts-to "+table)

	purged := func(age time.Duration) []string {
		return complaints(examine(t, func(p *patient) {
			p.park(age)
			p.TakeParcels()
		}))
	}
	Equal(t, "a young parcel", purged(time.Minute), nil)
	got = purged(6 * time.Minute)
	Contains(t, fmt.Sprint(len(got), got), "1 [warning: open parcels", "sluice write-off --parcels")
}

func TestScanThatRunsOutOfTimeIsNotChecked(t *testing.T) {
	got := complaints(examine(t, func(p *patient) { p.slowScan = true }))
	Contains(t, fmt.Sprint(len(got), got), "2 [not_checked: open debts", "within 2s", "--scan-timeout", "not_checked: going back")
}
