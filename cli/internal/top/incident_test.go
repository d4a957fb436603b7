package top_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/cli/internal/top"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// tolerance says how far a number on the screen may be from the truth. The number must lie between the least and the greatest
// value that was true in the last `late` seconds, give or take slack, plus a share of that value. docs/top.md states the same delays.
type tolerance struct {
	late         int
	slack, share float64
}

var (
	// The lag and the state of a shard whose batch is abandoned change when the bucket is next listed.
	lagTolerance      = tolerance{late: 12, slack: 5}
	progressTolerance = tolerance{late: 1, slack: 1}
	// A shard's rate is compared with its averages over 10 s and over a minute.
	rateTolerance = tolerance{late: 10, slack: 1, share: 0.15}
	// While shards write to a hot key too, its units are the sum of two averages, which cover slightly different times.
	unitsTolerance, sharedUnitsTolerance = tolerance{late: 12, slack: 2}, tolerance{late: 12, slack: 2, share: 0.15}
	parkedTolerance                      = tolerance{late: 50}
	oldestTolerance                      = tolerance{late: 50, slack: 3}
	downTolerance                        = tolerance{late: 3, slack: 1}
	waitingTolerance                     = tolerance{late: 12}
	letterTolerance                      = tolerance{late: 61}
	bucketTolerance                      = tolerance{late: 12}
	jobTolerance                         = tolerance{late: 3}
	// A shard and its parcels share one estimate of a job's progress, which shows only the one that has got furthest.
	processedTolerance = tolerance{late: 6}
)

func TestEveryNumberOfAWholeIncident(t *testing.T) {
	Virtual(t, Options{Shards: worldShards, Parking: true, Pipeline: worldPipeline}, func(t *testing.T, b *Bed) {
		const total = 100_000
		Check(t, b.Status().Declare(t.Context(), worldJob, total))
		w := newWorld(b)
		defer w.end()
		a := &auditor{world: w, t: t, total: total, live: Must(top.NewMonitor(t.Context(), b.Deployment))(t)}
		traffic := func(shards ...int) func() {
			return func() {
				for _, shard := range shards {
					w.send(shard, ordinary, 3+shard)
				}
			}
		}

		w.send(3, ordinary, 1) // This shard gets nothing more.
		a.during("calm traffic", 40, traffic(0, 1, 2))
		a.expect("4 shards: 3 busy, 1 idle. 12 documents a second.", "No dead letters.")

		a.during("a hot key on two shards", 40, func() {
			traffic(0, 1, 2)()
			w.send(0, hot, 30)
			w.send(1, hot, 20)
		})
		a.during("its parked documents are written", 30, traffic(0, 1, 2))
		a.expect(`^ +(19|20|21) +\d+ +\w+  ` + b.Table + " hot$")
		a.during("the last of them are written", 50, traffic(0, 1, 2))

		a.during("one large parcel", 1, func() { w.send(0, hot, 1500) })
		a.during("it takes two invocations, and the shards are idle", 40, func() {})
		a.expect("4 idle", `^ +(19|20|21) +[\d,]+ +\w+  `+b.Table+" hot$")
		a.during("the parcel ends", 50, traffic(0, 1, 2))

		w.change(func() { w.attempts[2] = 2 })
		w.setDown(true)
		a.during("the table goes down", 1, traffic(0, 1, 2))
		a.during("the outage", 27, traffic(0, 1))
		a.expect("4 shards: 3 waiting, 1 idle. 0 documents a second.", "^Down for 2[78]s, with 3 shards waiting: table "+b.Table)
		a.during("Lambda abandons the last batch of a shard", 130, traffic(0, 1))
		a.expect("4 shards: 2 waiting, 2 idle.", "^Down for 2m3[78]s, with 2 shards waiting", "^1 abandoned batch")

		w.setDown(false)
		a.during("recovery", 40, traffic(0, 1))
		a.expect("4 shards: 2 busy, 2 idle.", "^1 abandoned batch")
		Equal(t, "batches left", Must((&redrive.Redrive{Worker: w.newWorker()}).Run(t.Context()))(t).Batches.Left, 0)
		w.change(func() { w.abandoned = nil })

		a.during("a bad producer", 7, func() {
			w.send(0, invalid, 1)
			w.send(1, unmatched, 2)
		})
		a.during("traffic ends", 70, func() {})
		a.expect("4 shards: 4 idle. 0 documents a second.", "^7 dead letters.", `^ +14 +- +- +-  `+worldJob)

		w.end()
		b.Set(front.Conditions{EmptyPages: 30})
		for range 6 {
			time.Sleep(time.Hour)
			a.phase, w.history = "a long quiet time", nil
			a.read(true)
			a.expect("4 shards: 4 idle. 0 documents a second.")
		}
	})
}

// auditor reads top, and compares the text of each screen with the world's truth.
type auditor struct {
	*world
	t     *testing.T
	total int
	live  *top.Monitor
	phase string
	// screen is the latest that was checked.
	screen     string
	complaints map[string]bool
}

// during calls produce once a second. Meanwhile one top stays open, and every 10 s a new one takes a single reading.
func (a *auditor) during(phase string, seconds int, produce func()) {
	a.phase = phase
	produced := make(chan struct{})
	go func() {
		defer close(produced)
		for range seconds {
			produce()
			time.Sleep(time.Second)
		}
	}()
	for readings := 1; ; readings++ {
		select {
		case <-produced:
			a.read(true)
			return
		case <-time.After(2*time.Second + 10*time.Millisecond):
			a.read(readings%5 == 0)
		}
	}
}

func (a *auditor) read(alsoOnce bool) {
	if alsoOnce {
		a.check(Must(top.NewMonitor(a.t.Context(), a.Deployment))(a.t))
	}
	a.check(a.live)
}

// expect matches the latest screen with regular expressions, so that no phase passes by showing nothing.
func (a *auditor) expect(patterns ...string) {
	a.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(a.screen) {
			a.t.Errorf("%s: the screen lacks %q:\n%s", a.phase, pattern, a.screen)
		}
	}
}

// complain reports each kind of mistake once in a phase.
func (a *auditor) complain(what, format string, arguments ...any) {
	if a.complaints == nil {
		a.complaints = map[string]bool{}
	}
	if !a.complaints[a.phase+what] {
		a.complaints[a.phase+what] = true
		a.t.Errorf("%s: %s: %s\n%s", a.phase, what, fmt.Sprintf(format, arguments...), a.screen)
	}
}

// cells gives the groups of the first line that matches. If there is none, every cell is a dash, which stands for zero.
func (a *auditor) cells(pattern string) []string {
	expression := regexp.MustCompile("(?m)" + pattern)
	if found := expression.FindStringSubmatch(a.screen); found != nil {
		return found[1:]
	}
	return slices.Repeat([]string{"-"}, expression.NumSubexp())
}

// number reads a count, or a duration in seconds.
func (a *auditor) number(cell string) float64 {
	if cell == "-" {
		return 0
	}
	if d, err := time.ParseDuration(cell); err == nil {
		return d.Seconds()
	}
	return Must(strconv.ParseFloat(strings.ReplaceAll(cell, ",", ""), 64))(a.t)
}

// recent is the truth of the last seconds, and of now.
func (a *auditor) recent(seconds int) []truth {
	since := time.Now().Add(-time.Duration(seconds+1) * time.Second)
	return a.history[slices.IndexFunc(a.history, func(t truth) bool { return !t.at.Before(since) }):]
}

func (a *auditor) compare(what, cell string, allowed tolerance, values ...func(truth) float64) {
	least, most := math.Inf(1), math.Inf(-1)
	for _, t := range a.recent(allowed.late) {
		for _, value := range values {
			least, most = min(least, value(t)), max(most, value(t))
		}
	}
	least, most = least*(1-allowed.share)-allowed.slack, most*(1+allowed.share)+allowed.slack
	if cell == "?" {
		a.complain(what, "it is not known, and should be from %.1f to %.1f", least, most)
	} else if shown := a.number(cell); shown < least || shown > most {
		a.complain(what, "it is %s, and should be from %.1f to %.1f", cell, least, most)
	}
}

// compareParked allows for the documents that were written too lately to be counted.
func (a *auditor) compareParked(what, cell string, shards ...int) {
	before := a.recent(parkedTolerance.late)[0]
	parked := func(withWritten bool) func(truth) float64 {
		return count(func(t truth) (documents int) {
			for _, shard := range shards {
				documents += t.shards[shard].parked
				if withWritten {
					documents += t.shards[shard].unparked - before.shards[shard].unparked
				}
			}
			return documents
		})
	}
	a.compare(what, cell, tolerance{late: 1}, parked(false), parked(true))
}

// perSecond turns a total into its average growth over some seconds.
func (a *auditor) perSecond(seconds int, total func(truth) int) func(truth) float64 {
	return func(t truth) float64 {
		since := t.at.Add(-time.Duration(seconds) * time.Second)
		before := a.history[max(slices.IndexFunc(a.history, func(other truth) bool { return other.at.After(since) })-1, 0)]
		return float64(total(t)-total(before)) / max(t.at.Sub(before.at).Seconds(), float64(seconds))
	}
}

// age gives what an age would be now, had nothing changed since an earlier truth.
func age(of func(truth) time.Duration) func(truth) float64 {
	return func(t truth) float64 {
		if of(t) == 0 {
			return 0
		}
		return (of(t) + time.Since(t.at)).Seconds()
	}
}

func count(of func(truth) int) func(truth) float64 {
	return func(t truth) float64 { return float64(of(t)) }
}

func (a *auditor) check(m *top.Monitor) {
	snapshot := m.Read(a.t.Context())
	a.sample()
	a.mu.Lock()
	defer a.mu.Unlock()
	var out strings.Builder
	snapshot.Print(&terminal.Page{Out: &out})
	a.screen = out.String()
	if len(snapshot.Problems) > 0 {
		a.complain("problems", "%q", snapshot.Problems)
	}
	a.checkShards()
	a.checkHotKey()
	a.checkFailures()
	a.checkJob()
}

func (a *auditor) checkShards() {
	states, sum, unknown := map[string]int{}, 0.0, false
	for shard := range worldShards {
		row := a.cells(fmt.Sprintf(`^shardId-0+%d +(\w+) +(\S+) +(\S+) +(\S+) +(\S+)`, shard))
		state, lag, rate, parked, still := row[0], row[1], row[2], row[3], row[4]
		states[state]++
		of := func(t truth) shardTruth { return t.shards[shard] }
		name := fmt.Sprint("shard ", shard, "'s ")
		a.checkState(name, state, of)
		if searching := state == "idle" && strings.Contains(a.screen, "still searching"); lag != "?" || !searching {
			a.compare(name+"lag", lag, lagTolerance,
				age(func(t truth) time.Duration { return of(t).lag }))
		}
		a.compareParked(name+"parked documents", parked, shard)
		now := of(a.history[len(a.history)-1])
		if now.finished > 0 && now.still < time.Hour {
			a.compare(name+"last progress", still, progressTolerance, func(t truth) float64 { return of(t).still.Seconds() })
		}
		finished := func(t truth) int { return of(t).finished }
		switch {
		case rate == "?" && state != "idle" && state != "waiting" && (now.still > 10*time.Second || now.finished == 0):
			unknown = true
			continue
		case state == "idle" || state == "waiting" || now.still > 11*time.Second:
			a.compare(name+"rate", rate, tolerance{}, func(truth) float64 { return 0 })
		default:
			a.compare(name+"rate", rate, rateTolerance, a.perSecond(10, finished), a.perSecond(60, finished))
		}
		sum += a.number(rate)
	}
	for state, shards := range states {
		if a.cells(`^4 shards:.* (\d+) ` + state)[0] != strconv.Itoa(shards) {
			a.complain("the summary", "it does not have %d %s", shards, state)
		}
	}
	// Each row is rounded up.
	summary := a.cells(`^4 shards: [^.]*\. (At least )?([\d,]+) documents? a second`)
	if strings.Contains(a.screen, "The documents a second are unknown.") {
		summary = []string{"At least", "0"}
	}
	if shown := a.number(summary[1]); shown > sum || shown < sum-worldShards || unknown != (summary[0] != "") {
		a.complain("the summary", "the rows have %v documents a second, and whether one is unknown is %v", sum, unknown)
	}
}

// checkState wants a state that has been true lately.
func (a *auditor) checkState(name, state string, of func(truth) shardTruth) {
	was := func(t truth) bool {
		s := of(t)
		return map[string]bool{
			"waiting": s.failing,
			"idle":    s.lag < time.Second,
			"busy":    !s.failing && s.lag < time.Minute && (s.lag > 0 || s.still < 5*time.Second),
			"behind":  !s.failing && s.lag >= time.Minute,
		}[state]
	}
	if !slices.ContainsFunc(a.recent(waitingTolerance.late), was) {
		a.complain(name+"state", "it is %s, with %+v", state, of(a.history[len(a.history)-1]))
	}
}

func (a *auditor) checkHotKey() {
	row := a.cells(`^ +(\S+) +(\S+) +(\S+)  ` + a.Table + ` hot$`)
	units, parked, oldest := row[0], row[1], row[2]
	a.compareParked("the parked documents", parked, 0, 1, 2, 3)
	a.compare("the oldest parked document", oldest, oldestTolerance, age(func(t truth) time.Duration { return t.oldestParked }))
	young, over := a.recent(16)[0].parked == 0, a.history[len(a.history)-1].parked == 0
	if young && (units == "?" || units == "-") || over && units == "-" { // The first measurement takes a while, and the row ends with the key.
		return
	}
	used := func(t truth) int { return t.hotUnits }
	allowed := unitsTolerance
	if time.Since(a.hotSentAt) < 15*time.Second {
		allowed = sharedUnitsTolerance
	}
	a.compare("the hot key's units", units, allowed, a.perSecond(2, used), a.perSecond(10, used))
}

func (a *auditor) checkFailures() {
	outage := a.cells(`^Down for (\w+), with (\d+) shards? waiting`)
	a.compare("the outage's length", outage[0], downTolerance, age(func(t truth) time.Duration { return t.downFor }))
	a.compare("the shards that wait", outage[1], waitingTolerance, count(func(t truth) int { return t.shardsWaiting }))
	a.compare("the dead letters", a.cells(`^(\d+) dead letter`)[0], letterTolerance, count(func(t truth) int { return t.failed }))
	bucket := a.cells(`^(\d+) abandoned batch.* (\w+) ago`)
	a.compare("the abandoned batches", bucket[0], bucketTolerance, count(func(t truth) int { return t.abandoned }))
	a.compare("the oldest abandoned batch", bucket[1], tolerance{late: bucketTolerance.late, slack: 1},
		age(func(t truth) time.Duration { return t.oldestAbandoned }))
}

func (a *auditor) checkJob() {
	row := a.cells(`^ +(\S+) +(\S+) +(\S+) +(\S+) ago  ` + worldJob + `$`)
	a.compare("the job's processed", row[0], processedTolerance, count(func(t truth) int { return t.processed }))
	a.compare("the job's total", row[1], tolerance{}, count(func(truth) int { return a.total }))
	a.compare("the job's failed", row[2], jobTolerance, count(func(t truth) int { return t.failed }))
	if now := a.history[len(a.history)-1]; now.jobStill < time.Hour {
		a.compare("the job's last progress", row[3], tolerance{late: 3, slack: 2}, func(t truth) float64 { return t.jobStill.Seconds() })
	}
	skipped := a.cells(`^ +(\S+) +- +- +-  ` + worldJob + `$`)
	a.compare("the job's unmatched", skipped[0], jobTolerance, count(func(t truth) int { return t.unmatched }))
}
