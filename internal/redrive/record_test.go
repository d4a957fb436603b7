package redrive_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

// These tests are about a letter that is a whole record, which a person has mended into several documents.

func mendedInto(b *Bed, documents ...string) redrive.Redrive {
	b.Deliver("\xff")
	letter := b.Letters()[0]
	letter.Data = []byte(strings.Join(documents, "\n"))
	return redrive.Redrive{Mended: Lines(string(Must(letter.Editable())(b.T)))}
}

func TestDocumentsOfOneLetterKeepTheirOrder(t *testing.T) {
	Virtual(t, Options{Pipeline: everyKind}, func(t *testing.T, b *Bed) {
		pass := mendedInto(b, writes(`put "a":1`, `merge "a":2,"b":2`, `amend "b":3`)...)
		Equal(t, "redriven", run(b, pass).Redriven, 1)
		b.WantItems(`{"a":2,"b":3,"pk":"a","sk":"s"}`)
	})
}

func TestDocumentsOfOneLetterWithOneIDAreAppliedOnce(t *testing.T) {
	Virtual(t, Options{Pipeline: orders}, func(t *testing.T, b *Bed) {
		Equal(t, "redriven", run(b, mendedInto(b, order, order)).Redriven, 1)
		b.WantItems(sumOfOrder, `{"n":5,"pk":"order","sk":"s"}`)
	})
}

func TestOnlyTheMergesOfItsItemWaitBehindALettersDocumentThatFails(t *testing.T) {
	Virtual(t, Options{Pipeline: merges}, func(t *testing.T, b *Bed) {
		pass := mendedInto(b, doc(`"a":"unlucky"`), doc(`"b":2`), `{"pk":"other","sk":"s"}`)
		b.Fail(b.WritesWith("unlucky"), front.Fault{Code: front.ServerError})
		Contains(t, whyNot(b, pass), "InternalServerError")
		b.WantItems(`{"pk":"other","sk":"s"}`)
	})
}

func TestLetterWhoseDocumentsUpdatesCannotBeSummedSaysSo(t *testing.T) {
	Virtual(t, Options{Pipeline: counted}, func(t *testing.T, b *Bed) {
		Contains(t, whyNot(b, mendedInto(b, count, reset)), "use an attribute in different ways")
		b.WantItems()
	})
}

func TestLetterThatCouldNotBeExpandedIsExpandedInItsRedrive(t *testing.T) {
	Virtual(t, Options{Pipeline: "{each: all, pick: [pk, sk]}"}, func(t *testing.T, b *Bed) {
		b.Deliver(`{"all":7}`)
		letter := b.Letters()[0]
		letter.Data = []byte(`{"all":[{"pk":"a","sk":"s"},{"pk":"b","sk":"s"}]}`)
		Equal(t, "redriven", run(b, redrive.Redrive{Mended: Lines(string(Must(letter.Editable())(t)))}).Redriven, 1)
		b.WantItems(`{"pk":"a","sk":"s"}`, `{"pk":"b","sk":"s"}`)
	})
}
