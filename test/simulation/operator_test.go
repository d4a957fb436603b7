package simulation

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/redrive"
	"github.com/sluice/sluice/internal/retry"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// This file does what an operator does: deploy, redrive and repair.

// The words by which an operator knows two causes of failure.
const passedText, countersText = "reached the item first", "holds counters"

// deploySecond deploys the second revision, if there is one and it is not deployed yet.
func (s *simulation) deploySecond() {
	if s.revision == s.second {
		return
	}
	s.step++
	s.tell("deployed %+v", s.second)
	s.Calm()
	s.readLetters()
	for _, d := range s.documents {
		// A parcel holds its writes ready made, so a parked document is finished with the pipeline.
		d.beforeDeploy = s.progressOf(d, nil)
	}
	s.revision, s.deployedAt, s.Pipeline = s.second, s.step, testbed.Pipeline(s.T, s.pipelineFile(s.second))
	if code := s.code(s.second); code != nil {
		s.Pipeline = testbed.Must(s.Pipeline.WithCode(*code))(s.T)
	}
	s.restart()
}

// revisionsOf lists the revisions under which a document may have been processed.
func (s *simulation) revisionsOf(d *document) []revision {
	switch {
	case s.deployedAt == 0:
		return []revision{s.first}
	case d.beforeDeploy == notBegun:
		return []revision{s.second}
	case d.beforeDeploy == finished && d.lateUntil < s.deployedAt:
		return []revision{s.first}
	default:
		return []revision{s.first, s.second}
	}
}

// redrive makes a pass with a worker of its own, and notes what it says. It is safe for concurrent use.
func (s *simulation) redrive(pass redrive.Redrive) (_ redrive.Result, err error) {
	pass.Worker, err = s.Consumer(slog.New(slog.DiscardHandler))
	if err != nil {
		return redrive.Result{}, err
	}
	pass.Worker.WindowDocuments, pass.Worker.ReadRecord = s.window, s.readRecord
	pass.Force = s.deployedAt > 0
	pass.Doubting = func(doubt change.Doubt) {
		s.tell("  a warning of %v: %s", doubt.Key, doubt.Why)
		s.mu.Lock()
		defer s.mu.Unlock()
		if doubt.Table == s.Table {
			s.warned[key{doubt.Key.Partition, doubt.Key.Sort}] = true
		}
	}
	result, err := pass.Run(s.T.Context())
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.redrivesCutShort = append(s.redrivesCutShort, s.step)
	}
	if err == nil && pass.Mended == nil && result.Batches.Left == 0 {
		for _, d := range s.documents {
			d.inBucket = false
		}
	}
	return result, err
}

// stormyRedrive is a plain one, one from an export, or two at once. What it leaves is checked, whatever it says.
func (s *simulation) stormyRedrive() {
	letters, passes := s.readLetters(), []redrive.Redrive{{}}
	switch s.IntN(3) {
	case 0:
		passes = append(passes, redrive.Redrive{})
	case 1:
		var export []string
		for _, letter := range letters {
			export = append(export, string(testbed.Must(letter.Editable())(s.T)))
		}
		passes[0].Mended = testbed.Lines(export...)
	}
	w := s.stormy()
	var running sync.WaitGroup
	for _, pass := range passes {
		running.Go(func() {
			result, err := s.redrive(pass)
			s.tell("redrive, from an export %t: %v; %+v, %v", pass.Mended != nil, w, result, err)
		})
	}
	running.Wait()
	s.queued = nil
	time.Sleep(dlq.HiddenFor + time.Second) // The messages that a killed redrive received show again.
}

// calmRedrive reports whether it came to its end.
func (s *simulation) calmRedrive(onConflict change.OnConflict) (ended bool) {
	s.step++
	s.calm()
	s.readLetters()
	for _, d := range s.documents {
		d.stillFails = ""
	}
	result, err := s.redrive(redrive.Redrive{OnConflict: onConflict, Failing: func(f jobstatus.Failure) {
		if d := s.documentWith(f.ID); d.flaw != invalid {
			s.tell("  still fails: %v: %s", d, f.Error)
			d.stillFails = f.Error
		}
	}})
	s.tell("calm redrive: %+v, %v", result, err)
	s.queued = nil
	time.Sleep(time.Second)
	// If the only calls get a Retry-After of a day, that looks like an outage, and a redrive leaves its letters.
	defers := func(d *document) bool { return d.late() && strings.Contains(d.text, breakingText+" defers") }
	if _, waited := errors.AsType[*retry.Outage](err); waited && !s.callsMended.Load() && slices.ContainsFunc(s.documents, defers) {
		return false
	}
	if err != nil || result.Unseen+result.Batches.Left > 0 {
		s.T.Fatalf("ending: a redrive with nothing going wrong gave %+v, %v", result, err)
	}
	return true
}

// repair redrives, mends what is broken, redrives again, and decides the differences that a redrive shows.
func (s *simulation) repair() {
	if !s.revision.guard {
		return
	}
	// The first pass takes in the bucket's batches, and so makes dead letters for the next.
	if !s.calmRedrive(change.Leave) {
		s.callsMended.Store(true)
		s.calmRedrive(change.Leave)
	}
	if s.counters {
		// A parcel that waited for an abandoned batch's debt can only go now, and its documents' adds are in it.
		s.drainAll()
		tables := s.readTables()
		s.checkAddsFollowOutcomes(tables, s.openFailures())
		s.checkTotals(tables)
		s.setBrokenTotal(item.Number("0"))
	}
	s.callsMended.Store(true)
	s.calmRedrive(change.Leave)
	differs := func(d *document) bool { return strings.Contains(d.stillFails, passedText) }
	for _, d := range s.documents {
		// A conditional write may have missed only because the write that makes its item differs.
		d.kept = differs(d) || d.stillFails != "" && d.condition != model.Always && slices.ContainsFunc(s.history(d.key), differs)
	}
	if slices.ContainsFunc(s.documents, differs) {
		s.calmRedrive(change.Keep)
	}
}

func (s *simulation) setBrokenTotal(value item.Value) {
	if s.counters {
		testbed.Must(s.DynamoDB.UpdateItem(s.T.Context(), &dynamodb.UpdateItemInput{
			TableName: &s.totalsTable, Key: item.Item{"pk": item.String(brokenTotal), "sk": item.String("total")},
			UpdateExpression:         new("SET #sum = :value"),
			ExpressionAttributeNames: map[string]string{"#sum": "sum"}, ExpressionAttributeValues: item.Item{":value": value},
		}))(s.T)
	}
}
