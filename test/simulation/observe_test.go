package simulation

import (
	"math/big"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/dlq"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/parking"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/test/internal/model"
)

// This file reads what a user can see: the tables, the two queues and the jobs' failures. The weather must be calm.

// tables is the items of the main table, the copies and the totals, in the model's terms.
type tables map[model.Key]model.Item

func (s *simulation) readTables() tables {
	all := tables{}
	read := func(used bool, name, nameInModel string) {
		if used {
			for _, stored := range s.scan(name) {
				all[keyOf(stored).in(nameInModel)] = s.modelled(stored)
			}
		}
	}
	read(true, s.Table, mainTable)
	read(s.copies, s.copiesTable, copiesTable)
	read(s.counters, s.totalsTable, totalsTable)
	return all
}

func (s *simulation) scan(table string) (items []item.Item) {
	for pages := dynamodb.NewScanPaginator(s.DynamoDB, &dynamodb.ScanInput{TableName: &table}); pages.HasMorePages(); {
		items = append(items, testbed.Must(pages.NextPage(s.T.Context()))(s.T).Items...)
	}
	return items
}

func keyOf(stored item.Item) key { return key{item.Text(stored["pk"]), item.Text(stored["sk"])} }

// modelled is a stored item without its key, and without Sluice's own attributes.
func (s *simulation) modelled(stored item.Item) model.Item {
	attributes := model.Item{}
	for name, value := range stored {
		if name == "pk" || name == "sk" || item.IsReserved(name) {
			continue
		}
		attributes[name] = s.modelledValue(name, value)
	}
	return attributes
}

func (s *simulation) modelledValue(name string, value item.Value) model.Value {
	switch value := value.(type) {
	case *types.AttributeValueMemberS:
		return model.Text(value.Value)
	case *types.AttributeValueMemberSS:
		return model.Set(slices.Sorted(slices.Values(value.Value)))
	case *types.AttributeValueMemberM:
		return s.modelled(value.Value)
	case *types.AttributeValueMemberL:
		var list model.List
		for _, element := range value.Value {
			list = append(list, s.modelledValue(name, element))
		}
		return list
	case *types.AttributeValueMemberN:
		number, _ := new(big.Rat).SetString(value.Value)
		if name == "sum" {
			number.Mul(number, big.NewRat(100, 1))
		}
		if number.IsInt() && number.Num().IsInt64() {
			return model.Number(number.Num().Int64())
		}
	}
	s.T.Fatalf("table: an item has %s = %v, which no documents give", name, item.Plain(value))
	return nil
}

func (s *simulation) documentWith(id string) *document {
	at := slices.IndexFunc(s.documents, func(d *document) bool { return slices.Contains(d.ids, id) })
	if at < 0 {
		s.T.Fatalf("letters: no document has the id %s", id)
	}
	return s.documents[at]
}

// readLetters reads the dead-letter queue, and notes which documents are late. Letters leave the queue only in a redrive,
// so a call before each redrive sees them all.
func (s *simulation) readLetters() []dlq.Letter {
	letters := s.Letters()
	s.queued = map[string]bool{}
	for _, letter := range letters {
		d := s.documentWith(letter.ID)
		if !d.late() && d.flaw != invalid {
			s.tell("  a dead letter: %v: %s", d, letter.Error)
		}
		s.queued[letter.ID], d.lateUntil = true, s.step
		d.callFailed = d.callFailed || !strings.Contains(letter.Error, "DynamoDB") && !strings.Contains(letter.Error, "item")
		d.heldUp = d.heldUp || !strings.Contains(letter.Error, countersText)
	}
	for _, d := range s.documents {
		if d.inBucket {
			d.lateUntil = s.step
		}
	}
	return letters
}

// readParked is the ids of the documents that are stored to be applied: in the queue, and not counted by their parcel's ledger.
func (s *simulation) readParked() map[string]bool {
	parked := map[string]bool{}
	for _, p := range s.parcels {
		if p.deleted {
			continue
		}
		message := testbed.Must(parking.Decode(*p.Body))(s.T)
		own := testbed.Must(s.Ledgers().Open(s.T.Context(), message.First, ledger.OriginNamed(message.Name)))(s.T)
		refusals := testbed.Must(own.Refusals(s.T.Context(), message.First))(s.T)
		for _, d := range testbed.Must(s.Worker.Parking.Open(s.T.Context(), message))(s.T) {
			at := d.Document.Position
			refused := len(refusals) > 0 && refusals[0].Refusals.Of(at) != nil
			if !own.Covers(at) || own.OwesUpdatesAt(at) || refused {
				parked[at.ID()] = true
				if len(s.documents) > 0 { // The bank keeps its own.
					s.documentWith(at.ID()).parkedUntil = s.step
				}
				s.usage.noteParked(d.Writes)
			}
		}
	}
	return parked
}

// progressOf is how far a document has come. The letters must have just been read.
func (s *simulation) progressOf(d *document, parked map[string]bool) progress {
	switch {
	case d.deliveredAt == 0:
		return notBegun
	case d.unread > 0 || d.inBucket || d.in(s.queued) || d.in(parked):
		return underWay
	default:
		return finished
	}
}

// openFailures is the ids of the failures that count against their jobs.
func (s *simulation) openFailures() map[string]bool {
	open := map[string]bool{}
	for _, job := range append([]string{record.Unassigned}, jobs...) {
		for failure, err := range s.Status().Failures(s.T.Context(), job) {
			testbed.Check(s.T, err)
			if failure.Resolution == jobstatus.Open {
				open[failure.ID] = true
			}
		}
	}
	return open
}
