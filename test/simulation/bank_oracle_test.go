package simulation

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// search looks for an order in which the model gives all that can be seen. Each shard's documents keep their order, and a
// child shard follows its parent. A transaction that was redriven runs at any time after its place. With one shard and no
// redrive there is only one order to try.
type search struct {
	*bank
	stored   tables
	failures map[string]jobstatus.Failure
	// tried has the points from which no order leads to the end.
	tried map[string]bool
	// furthest describes the point at which the longest order ended.
	furthest string
	longest  int
}

// mostPoints ends a search that is going to fail. One that succeeds hardly ever has to go back.
const mostPoints = 20_000

// point is the model after some documents.
type point struct {
	*model.Tables
	// next is the number of each shard's documents that have had their place.
	next []int
	// late are the transactions that have had their place, and are yet to be redriven.
	late            []*deed
	deposits, steps int
}

func (b *bank) newSearch() *search {
	b.Calm()
	s := &search{bank: b, stored: b.readTables(), failures: map[string]jobstatus.Failure{}, tried: map[string]bool{}}
	for _, job := range []string{transactionsJob, plainJob} {
		for failure, err := range b.Status().Failures(b.T.Context(), job) {
			testbed.Check(b.T, err)
			s.failures[failure.ID] = failure
		}
	}
	return s
}

func (b *bank) checkSomeOrder() {
	b.checkMoney()
	s, start := b.newSearch(), point{Tables: model.New(), next: make([]int, len(b.shards))}
	for _, k := range b.accounts {
		start.Items[k.in(mainTable)] = model.Item{"cents": model.Number(openingCents), "owner": model.Text("the application")}
	}
	if !s.sawLaterPut() && !s.leadsToEnd(start) {
		b.T.Fatalf("table: no order of the documents gives what is stored. The longest ends with\n%s", s.furthest)
	}
}

// sawLaterPut reports whether the worker has warned that a transaction did. It may only if a put could pass one of a shard's
// first, whose call had failed: see docs/rare-cases.md.
func (s *search) sawLaterPut() bool {
	if !strings.Contains(s.Log.String(), "a transaction ran out of order") {
		return false
	}
	for _, lane := range s.lanes {
		if first := slices.IndexFunc(lane, func(d *deed) bool { return d.job == transactionsJob }); first >= 0 {
			if _, failed := s.failedCalls.Load(lane[first].text); failed {
				return true
			}
		}
	}
	s.T.Fatalf("order: a transaction has seen a later write of its shard\n%s", s.Log)
	return false
}

// checkRepaired wants each document to be counted once, and no transaction to be left that would succeed.
func (b *bank) checkRepaired() {
	// A redriven write of the pipeline file gives way to a later put, and leaves no digest of what it read.
	if b.form == coded {
		b.checkSomeOrder()
	}
	s, counts, added := b.newSearch(), map[string]*jobstatus.Counts{transactionsJob: {}, plainJob: {}}, model.Number(0)
	for _, d := range b.deeds {
		if s.failures[d.position.ID()].Resolution == jobstatus.Open {
			counts[d.job].Failed++
			s.checkStillFails(d)
			continue
		}
		counts[d.job].Succeeded++
		if d.job == transactionsJob && !d.repeats && s.stored[d.receipt] == nil {
			b.T.Fatalf("table: %v counts as succeeded, and was never committed", d)
		}
		if !d.repeats && d.writes[len(d.writes)-1].Key == total("all") {
			added++
		}
	}
	for job, want := range counts {
		b.WantCounts(job, int(want.Succeeded), int(want.Failed))
	}
	if got, _ := s.stored[total("all")]["n"].(model.Number); got != added {
		b.T.Fatalf("totals: %d documents that add have succeeded, and the total is %d", added, got)
	}
}

func (s *search) checkStillFails(d *deed) {
	now := model.New()
	now.Items = maps.Clone(s.stored)
	why, _ := s.stillFails.Load(d.position.ID())
	// The redrive leaves a write of the pipeline file to a person, if a later transaction has deleted its item without seeing it.
	mayStay := now.Apply(model.Document{Writes: d.writes}) == model.Failed || s.form == routed && strings.Contains(fmt.Sprint(why), passedText)
	if d.job == transactionsJob && (s.stored[d.receipt] != nil || !mayStay) {
		s.T.Fatalf("table: %v counts as failed, but it was committed or would succeed now: %v", d, why)
	}
}

// leadsToEnd tries each step that fits, depth first.
func (s *search) leadsToEnd(p point) bool {
	name := fmt.Sprint(p.next, p.late, p.deposits, p.Items)
	if s.tried[name] {
		return false
	}
	s.tried[name] = true
	if len(s.tried) > mostPoints {
		s.T.Fatalf("table: no order was found in %d steps. The longest ends with\n%s", mostPoints, s.furthest)
	}
	if p.steps >= s.longest {
		s.longest, s.furthest = p.steps, s.describe(p)
	}
	ended := len(p.late) == 0 && p.deposits == len(s.deposits)
	for i, from := range s.shards {
		ended = ended && p.next[i] == len(s.lanes[from])
	}
	if ended {
		return reflect.DeepEqual(s.comparable(p.Items), s.comparable(s.stored))
	}
	return slices.ContainsFunc(s.stepsFrom(p), s.leadsToEnd)
}

// comparable leaves the owed totals out while a batch in the bucket may have an open debt. checkRepaired compares them afterwards.
func (s *search) comparable(all tables) tables {
	if s.repaired || !slices.ContainsFunc(s.deeds, func(d *deed) bool { return d.abandoned }) {
		return all
	}
	rest := tables{}
	for k, stored := range all {
		owed := k.Table == totalsTable && k != total("quota")
		if owed {
			stored = maps.Clone(stored)
			delete(stored, "n")
		}
		if !owed || len(stored) > 0 {
			rest[k] = stored
		}
	}
	return rest
}

// stepsFrom gives the steps that fit. If one of them spoils nothing for the documents to come, no other needs to be tried.
func (s *search) stepsFrom(p point) (steps []point) {
	for choices := range s.choicesAt(p) {
		if len(choices) > 0 && !slices.ContainsFunc(choices, func(next point) bool { return s.spoils(p, next) }) {
			return choices
		}
		steps = append(steps, choices...)
	}
	return steps
}

// choicesAt gives, for each document or deposit that may come next, the points to which it may lead.
func (s *search) choicesAt(p point) iter.Seq[[]point] {
	p.steps++
	return func(yield func([]point) bool) {
		streamEnded := true
		for i, from := range s.shards {
			parent := slices.Index(s.shards, from.parent)
			if p.next[i] == len(s.lanes[from]) || parent >= 0 && p.next[parent] < len(s.lanes[from.parent]) {
				continue
			}
			next := p
			next.next, streamEnded = slices.Clone(p.next), false
			next.next[i]++
			d := s.lanes[from][p.next[i]]
			readings := s.readings(next, d)
			if len(readings) > 1 && d.job == plainJob {
				later := s.deeds[slices.Index(s.deeds, d)+1:]
				readings = slices.DeleteFunc(readings, func(r point) bool { return !s.profileMayEnd(r, d.profile, later) })
			}
			if !yield(readings) {
				return
			}
		}
		if p.deposits < len(s.deposits) && !yield(s.depositing(p)) {
			return
		}
		for i := 0; i < len(p.late) && (streamEnded || s.redrivesEarly); i++ {
			next := p
			next.late = slices.Delete(slices.Clone(p.late), i, i+1)
			if !yield(s.succeeding(next, p.late[i], p.late[i].writes)) {
				return
			}
		}
	}
}

// profileMayEnd looks ahead at one profile alone. Otherwise the search would multiply the readings of all the failed plain writes.
func (s *search) profileMayEnd(p point, profile model.Key, later []*deed) bool {
	ofProfile := func(d *deed) bool { return d.profile == profile }
	at := slices.IndexFunc(later, ofProfile)
	if at < 0 {
		return slices.ContainsFunc(p.late, ofProfile) || reflect.DeepEqual(p.Items[profile], s.stored[profile])
	}
	return slices.ContainsFunc(s.readings(p, later[at]), func(next point) bool { return s.profileMayEnd(next, profile, later[at+1:]) })
}

func (s *search) depositing(p point) []point {
	d := s.deposits[p.deposits]
	if !reflect.DeepEqual(p.Items[d.to], d.before) {
		return nil
	}
	p.Tables, p.deposits = p.Clone(), p.deposits+1
	p.Apply(model.Document{Writes: []model.Write{{Kind: model.Merge, Key: d.to, Set: model.Item{"cents": centsOf(d.before) + 1}}}})
	return []point{p}
}

// spoils reports whether a step changes an item which a document or a deposit to come has read as it was before the step.
// So does putting an abandoned document off until the stream's end, as it may only have to wait for another shard's step.
func (s *search) spoils(before, after point) bool {
	if last := len(after.late) - 1; last == len(before.late) && after.late[last].abandoned && !s.redrivesEarly {
		return true
	}
	var reads []tables
	note := func(d *deed, digest string) {
		if read, known := s.reads.Load(fmt.Sprint(d.receipt) + " " + digest); known {
			reads = append(reads, read.(tables))
		}
	}
	toCome := slices.Clone(after.late)
	for i, from := range s.shards {
		for _, d := range s.lanes[from][after.next[i]:] {
			note(d, strings.TrimPrefix(s.failures[d.position.ID()].Error, refusedText))
			toCome = append(toCome, d)
		}
	}
	for _, d := range toCome {
		note(d, fmt.Sprint(s.stored[d.receipt]["saw"]))
	}
	for _, d := range s.deposits[after.deposits:] {
		reads = append(reads, tables{d.to: d.before})
	}
	for _, read := range reads {
		for k, stored := range read {
			if reflect.DeepEqual(before.Items[k], stored) && !reflect.DeepEqual(after.Items[k], stored) {
				return true
			}
		}
	}
	return false
}

// readings gives the points to which a document may lead at its own place.
func (s *search) readings(p point, d *deed) []point {
	failure, failed := s.failures[d.position.ID()]
	committed, nothing := s.stored[d.receipt] != nil, p
	if committed && !d.repeats {
		nothing.late = append(slices.Clip(p.late), d)
	}
	_, sent := s.sent.Load(d)
	switch refused := strings.Contains(failure.Error, refusedText) || strings.Contains(failure.Error, "else: fail"); {
	case d.repeats && failed:
		return nil
	case d.repeats, d.abandoned && !committed:
		return []point{nothing}
	case d.abandoned:
		return append(s.succeeding(p, d, d.writes), nothing)
	case !failed:
		return s.succeeding(p, d, d.writes)
	case sent: // A write that was exhausted may have been made. Its document's updates were not.
		return append(s.succeeding(p, d, d.writes[:1]), nothing)
	case refused && !s.failsAs(p, d, failure.Error):
		return nil
	default:
		return []point{nothing}
	}
}

// succeeding gives the point after a document's writes, if they succeed in the model and have read what they did in the table.
func (s *search) succeeding(p point, d *deed, writes []model.Write) []point {
	p.Tables = p.Clone()
	if p.Apply(model.Document{Writes: writes}) == model.Failed || !reflect.DeepEqual(p.Items[d.receipt], s.stored[d.receipt]) {
		return nil
	}
	return []point{p}
}

// failsAs reports whether a transaction fails in the model, and if it has a function, after the same reads.
func (s *search) failsAs(p point, d *deed, cause string) bool {
	w, same := d.writes[0], true
	if function := w.Function; function != nil {
		w.Function = func(tx model.Tx) error {
			err := function(tx)
			same = err != nil && err.Error() == cause
			return err
		}
	}
	return p.Clone().Apply(model.Document{Writes: []model.Write{w}}) == model.Failed && same
}

func (s *search) describe(p point) string {
	var text lines
	for i, from := range s.shards {
		if p.next[i] < len(s.lanes[from]) {
			d := s.lanes[from][p.next[i]]
			text.add(true, "next: %v, abandoned %t, %q", d, d.abandoned, s.failures[d.position.ID()].Error)
		}
	}
	text.add(true, "late: %v; %d of %d deposits", p.late, p.deposits, len(s.deposits))
	all := maps.Clone(s.stored)
	maps.Copy(all, p.Items)
	for k := range all {
		differs := k.Sort != "receipt" && !reflect.DeepEqual(p.Items[k], s.stored[k])
		text.add(differs, "%v: the model has %v, and the table %v", k, p.Items[k], s.stored[k])
	}
	return strings.Join(text, "\n")
}
