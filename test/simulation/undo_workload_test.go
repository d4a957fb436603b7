package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluice/sluice/test/internal/model"
)

// This file has the shop that the undo simulation runs: its documents, its right pipeline, and the ways to get that wrong.

// mistake is one thing that is wrong in a pipeline.
type mistake string

const (
	wrongPrefix     mistake = "a wrong key"
	wrongKeyField   mistake = "another order's key"
	putsCard        mistake = "a put keeps the card"
	mergesCard      mistake = "a merge keeps the card"
	wrongStatus     mistake = "a merge sets a wrong value"
	dropsPayments   mistake = "payments are skipped"
	dropsCancels    mistake = "deletes are skipped"
	deletesShipped  mistake = "a delete in place of a merge"
	wrongAmount     mistake = "a wrong amount"
	wrongTotalKey   mistake = "a wrong counter item"
	extraCounter    mistake = "a counter too many"
	missingCounters mistake = "a max and a union too few"
	wrongVersion    mistake = "a wrong version"
)

// shop is what a seed's right pipeline does.
type shop struct {
	// versioned gives puts and deletes a version, conditional gives shipments if: exists, and dedupes turns dedupe on.
	versioned, conditional, dedupes bool
}

func newShop(random *rand.Rand) shop {
	return shop{versioned: random.IntN(3) == 0, conditional: random.IntN(3) == 0, dedupes: random.IntN(3) == 0}
}

// shopPipeline is the right one. shop.pipeline fills in the words in capitals.
const shopPipeline = `park_after: 500ms
DEDUPE
routes:
  - when: {type: placed}
    writes:
      - {set: {pk: "ORDER#{id}", sk: ORDER, status: placed}, pick: [cents, rev], VERSION}
      - write: update
        set: {pk: "SHOP#{shop}", sk: TOTAL, name: "shop {shop}"}
        add: {orders: 1, revenue: "{cents}"}
        ` + maxAndUnion + `
  - {when: {type: paid}, writes: [` + payment + `]}
  - {when: {type: shipped}, writes: [` + shipment + `]}
  - {when: {type: cancelled}, writes: [` + cancel + `]}
`

const (
	maxAndUnion = `max: {largest: "{cents}"}` + "\n        " + `union: {cards: "{card}"}`
	payment     = `{write: merge, set: {pk: "ORDER#{id}", sk: ORDER, status: paid, paid: "{cents}"}, pick: [shop]}`
	shipment    = `{write: merge, set: {pk: "ORDER#{id}", sk: ORDER, status: shipped}, pick: [carrier], CONDITION}`
	cancel      = `{write: delete, set: {pk: "ORDER#{id}", sk: ORDER}, VERSION}`
)

// edits make the mistakes, in an order in which each still finds its text.
var edits = []struct {
	mistake
	right, wrong string
}{
	{dropsPayments, payment, ""},
	{dropsCancels, cancel, ""},
	{deletesShipped, shipment, cancel},
	{wrongKeyField, `{id}", sk: ORDER, status: placed`, `{other}", sk: ORDER, status: placed`},
	{wrongPrefix, "ORDER#", "ORD#"},
	{putsCard, "[cents, rev]", "[cents, rev, card]"},
	{mergesCard, "[shop]", "[shop, card]"},
	{wrongStatus, "status: paid", "status: placed"},
	{wrongAmount, `revenue: "{cents}"`, `revenue: "{rev}"`},
	{wrongTotalKey, "SHOP#{shop}", "ALL"},
	{extraCounter, "orders: 1", "orders: 1, again: 2"},
	{missingCounters, maxAndUnion, ""},
	{wrongVersion, "VERSION", "version: cents"},
}

func (s shop) pipeline(made ...mistake) string {
	text := shopPipeline
	for _, edit := range edits {
		if slices.Contains(made, edit.mistake) {
			text = strings.ReplaceAll(text, edit.right, edit.wrong)
		}
	}
	only := func(on bool, setting string) string { return map[bool]string{true: setting}[on] }
	return strings.NewReplacer(
		"DEDUPE", only(s.dedupes, "dedupe: {by: event}"), ", VERSION", only(s.versioned, ", version: rev"),
		", CONDITION", only(s.conditional, ", if: exists"),
	).Replace(text)
}

// event is one of the shop's documents.
type event struct {
	text, order string
	model.Document
}

// event makes the document of a number. Order 0 is hot.
func (s shop) event(random *rand.Rand, number, orders int) event {
	id, cents, rev := pick(random, 0, random.IntN(orders), random.IntN(orders)), 1+random.Int64N(500), int64(number+20-random.IntN(20))
	kind := pick(random, "placed", "placed", "placed", "paid", "paid", "shipped", "shipped", "cancelled")
	card, carrier := fmt.Sprint("card", random.IntN(4)), fmt.Sprint("carrier", number)
	const format = `{"event":"e%d","type":%q,"id":%d,"other":%d,"shop":%d,"cents":%d,"rev":%d,"card":%q,"carrier":%q}`
	e := event{text: fmt.Sprintf(format, number, kind, id, random.IntN(2*orders), id%2, cents, rev, card, carrier), order: fmt.Sprint(id)}
	e.Text = e.text
	if s.dedupes {
		e.ID = fmt.Sprint(number)
	}
	w := model.Write{Key: model.Key{Partition: fmt.Sprint("ORDER#", id), Sort: "ORDER"}}
	switch kind {
	case "placed":
		w.Kind, w.Set = model.Put, model.Item{"status": model.Text("placed"), "cents": model.Number(cents), "rev": model.Number(rev)}
	case "paid":
		w.Kind, w.Set = model.Merge, model.Item{"status": model.Text("paid"), "paid": model.Number(cents), "shop": model.Number(id % 2)}
	case "shipped":
		w.Kind, w.Set = model.Merge, model.Item{"status": model.Text("shipped"), "carrier": model.Text(carrier)}
		if s.conditional {
			w.If = model.ExistsSkip
		}
	default:
		w.Kind = model.Delete
	}
	if s.versioned && w.Kind != model.Merge {
		w.Version = rev
	}
	e.Writes = []model.Write{w}
	if w.Kind == model.Put {
		e.Writes = append(e.Writes, model.Write{
			Kind: model.Update, Key: model.Key{Partition: fmt.Sprint("SHOP#", id%2), Sort: "TOTAL"},
			Set: model.Item{"name": model.Text(fmt.Sprint("shop ", id%2))},
			Add: map[string]int64{"orders": 1, "revenue": cents}, Max: map[string]int64{"largest": cents}, Union: map[string]string{"cards": card},
		})
	}
	return e
}
