package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/jobstatus"
)

// line is one row of the screen. Users' text comes last in it, where no length or width can move a figure.
type line struct {
	text string
	tone tone
	// wraps is for a line whose end matters. Others are cut at the screen's edge.
	wraps bool
}

type tone int

const (
	plain tone = iota
	heading
	caution
	alarm
)

var tones = map[State]tone{Waiting: alarm, Stuck: alarm, Unread: alarm, Paused: caution, Unknown: caution, Behind: caution}

// shownRows limits the tables of hot keys and of jobs on the screen, so that the shards stay in sight.
const shownRows = 5

// Print writes the whole snapshot as plain text.
func (s Snapshot) Print(page *terminal.Page) {
	for _, l := range s.lines(math.MaxInt) {
		page.Line("%s", l.text)
	}
}

func row(t tone, format string, arguments ...any) line {
	return line{text: terminal.Safe(fmt.Sprintf(format, arguments...)), tone: t}
}

// sentence is a row that wraps on a narrow screen, where any other row is cut off.
func sentence(t tone, format string, arguments ...any) line {
	l := row(t, format, arguments...)
	l.wraps = true
	return l
}

// unknown stands for a number that cannot be known now.
const unknown = "?"

// lines has the shards last, because there may be thousands. Other tables have at most limit rows.
func (s Snapshot) lines(limit int) []line {
	lines := []line{row(heading, "%s  %s -> %s", s.At.Format("15:04:05 MST"), s.Stream, s.Table), s.shardsLine(), s.deadLettersLine()}
	lines = append(lines, s.abandonedLines()...)
	if len(s.Paused) > 0 {
		lines = append(lines, s.pausedLine())
	}
	for _, o := range s.Outages {
		lines = append(lines, s.outageLine(o))
	}
	lines = slices.Concat(lines, s.slowCountersLines(limit), s.searchLines())
	for _, problem := range s.Problems {
		lines = append(lines, sentence(caution, "Not read: %s", problem))
	}
	return slices.Concat(lines,
		table(row(heading, keyColumns, "UNITS/S", "PARKED", "OLDEST", "HOT KEY"), s.HotKeys, s.keyRow, limit),
		table(row(heading, keyColumns, "UNITS/S", "PARKED", "OLDEST", "KEY WHOSE PARTITION OTHERS FILL"), s.ShutOut, s.keyRow, limit),
		table(row(heading, jobColumns, "PROCESSED", "TOTAL", "FAILED", "LAST PROGRESS", "RUNNING JOB"), s.Jobs, s.jobRow, limit),
		table(row(heading, skipColumns, "UNMATCHED", "MISSED", "DUPLICATES", "BY RULE", "SKIPPED IN JOB"), s.jobsWithSkips(), skipRow, limit),
		table(row(heading, shardColumns, "SHARD", "STATE", "LAG", "DOCS/S", "PARKED", "LAST PROGRESS"), s.Shards, s.shardRow, math.MaxInt))
}

const (
	keyColumns   = "%11s  %11s  %9s  %s"
	jobColumns   = "%11s  %11s  %9s  %13s  %s"
	skipColumns  = "%11s  %11s  %10s  %10s  %s"
	shardColumns = "%-20s  %-7s  %8s  %9s  %11s  %13s"
)

func table[Row any](head line, rows []Row, format func(Row) line, limit int) []line {
	if len(rows) == 0 {
		return nil
	}
	lines := []line{{}, head}
	for _, r := range rows[:min(len(rows), limit)] {
		lines = append(lines, format(r))
	}
	if len(rows) > limit {
		lines = append(lines, row(plain, "%11s  more; --once lists all", terminal.Count(len(rows)-limit)))
	}
	return lines
}

func (s Snapshot) shardsLine() line {
	counts, perSecond, worst := map[State]int{}, 0.0, plain
	for _, shard := range s.Shards {
		counts[shard.State]++
		perSecond, worst = perSecond+shard.Rate, max(worst, tones[shard.State])
	}
	var states []string
	for _, state := range byUrgency {
		if counts[state] > 0 {
			states = append(states, terminal.Count(counts[state])+" "+string(state))
		}
	}
	speed := terminal.Some(int64(math.Ceil(perSecond)), "document") + " a second."
	if partial := slices.ContainsFunc(s.Shards, func(shard Shard) bool { return shard.RateUnknown }); partial && perSecond > 0 {
		speed = "At least " + speed
	} else if partial {
		speed = "The documents a second are unknown."
	}
	return sentence(worst, "%s: %s. %s", terminal.Some(len(s.Shards), "shard"), strings.Join(states, ", "), speed)
}

// plainNames has the dependencies whose stored names use the engine's words. JSON keeps the stored names, which scripts may match.
var plainNames = map[string]string{
	"the drain of parked writes": "the writing of parked documents",
	"claims in the status table": "dedupe ids in the status table",
}

func (s Snapshot) outageLine(o Outage) line {
	waiting := terminal.Some(o.Shards, "shard")
	if o.Shards == 0 {
		waiting = terminal.Some(o.Parked, "parked document")
	}
	return sentence(alarm, "Down for %s, with %s waiting: %s", s.since(o.Since), waiting, cmp.Or(plainNames[o.Dependency], o.Dependency))
}

// searchLines explains an idle shard whose lag is not known.
func (s Snapshot) searchLines() []line {
	if !slices.ContainsFunc(s.Shards, func(shard Shard) bool { return shard.State == Idle && shard.Lag == nil }) {
		return nil
	}
	const why = "An idle shard with a lag of ? got no record in the last %.0f minutes. top is still searching it for older ones."
	return []line{sentence(plain, why, recentTime.Minutes())}
}

func (s Snapshot) deadLettersLine() line {
	const late = "SQS's count can be a minute late."
	switch {
	case s.DeadLetters == nil:
		return row(caution, "Dead letters: unknown.")
	case *s.DeadLetters == 0:
		return row(plain, "No dead letters. %s", late)
	default:
		return row(caution, "%s. %s", terminal.Some(*s.DeadLetters, "dead letter"), late)
	}
}

func (s Snapshot) keyRow(k HotKey) line {
	name := k.Table + " " + k.Key
	switch {
	case k.Key == "":
		name = k.Table + ", as a whole"
	case k.Index != "":
		name = k.Table + ", index on " + k.Index + ": " + k.Key
	}
	units := unknown
	if k.Units != nil {
		units = terminal.Count(*k.Units)
	}
	return row(plain, keyColumns, units, countIfAny(k.Parked), s.since(k.Oldest), name)
}

func (s Snapshot) jobRow(j jobstatus.Status) line {
	total := "-"
	if j.Total != nil {
		total = terminal.Count(*j.Total)
	}
	return row(plain, jobColumns, terminal.Count(j.Processed), total, terminal.Count(j.Failed), s.ago(j.UpdatedAt), j.Job)
}

func (s Snapshot) jobsWithSkips() []jobstatus.Status {
	var jobs []jobstatus.Status
	if s.Unassigned != nil {
		jobs = append(jobs, *s.Unassigned)
	}
	jobs = append(jobs, s.Jobs...)
	return slices.DeleteFunc(jobs, func(j jobstatus.Status) bool { return j.Skipped == jobstatus.Skips{} })
}

func skipRow(j jobstatus.Status) line {
	s := j.Skipped
	return row(plain, skipColumns, countIfAny(s.Unmatched), countIfAny(s.Missed), countIfAny(s.Duplicates), countIfAny(s.ByRule), j.Job)
}

func (s Snapshot) shardRow(shard Shard) line {
	lag, perSecond, parked := unknown, unknown, unknown
	if shard.Lag != nil {
		lag = short(shard.Lag.duration())
	}
	if !shard.RateUnknown {
		perSecond = rate(shard.Rate)
	}
	progress := unknown
	if !shard.ParkedUnknown {
		parked, progress = countIfAny(shard.Parked), s.ago(shard.MovedAt)
	}
	return row(tones[shard.State], shardColumns, shard.ID, shard.State, lag, perSecond, parked, progress)
}

func (s Snapshot) since(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return short(s.At.Sub(t))
}

func (s Snapshot) ago(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return s.since(t) + " ago"
}

// short is a duration in its two largest units.
func short(d time.Duration) string {
	switch seconds := int(max(d, 0).Round(time.Second).Seconds()); {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	default:
		return fmt.Sprintf("%dh%02dm", seconds/3600, seconds/60%60)
	}
}

// rate rounds up, so that a trickle is not shown as none.
func rate(perSecond float64) string { return terminal.Count(int64(math.Ceil(perSecond))) }

func countIfAny[N int | int64](n N) string {
	if n == 0 {
		return "-"
	}
	return terminal.Count(n)
}
