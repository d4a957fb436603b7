package counter_test

import (
	"bytes"
	"compress/gzip"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// threeDocuments is a debt to the counters a and b. Its documents add to a, to both, and to b.
func threeDocuments() *counter.Debt {
	var tally counter.Tally
	tally.Add(counter.Document{Position: position(1), Job: "x", Updates: []change.Change{adding("a", "1")}, Notes: counter.OnlyUpdates})
	tally.Add(counter.Document{Position: position(2), Job: "y", Updates: []change.Change{adding("a", "2"), adding("b", "4")}})
	tally.Add(counter.Document{Position: position(3), Job: "x", Updates: []change.Change{adding("b", "8")}, Notes: counter.Missed})
	return tally.Debt()
}

func roundTrip(t *testing.T, debt *counter.Debt) *counter.Debt {
	t.Helper()
	packed, err := debt.Encode()
	if err != nil {
		t.Fatal(err)
	}
	read, err := counter.Decode(packed)
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func TestTallyHasOneSumForEachItem(t *testing.T) {
	equal(t, "the debt of no documents", new(counter.Tally).Debt(), nil)
	debt := threeDocuments()
	equal(t, "sums", len(debt.Sums), 2)
	equal(t, "totals", []item.Item{debt.Sums[0].Update.Add, debt.Sums[1].Update.Add}, []item.Item{number("n", "3"), number("n", "12")})
	equal(t, "shares", [][]int{debt.Sums[0].Documents, debt.Sums[1].Documents}, [][]int{{0, 1}, {1, 2}})
	equal(t, "jobs", debt.Jobs, []string{"x", "y"})
}

func TestTallyRefusesADocumentIfOneOfItsUpdatesClashes(t *testing.T) {
	var tally counter.Tally
	tally.Add(counter.Document{Updates: []change.Change{adding("a", "1")}})
	raises := update("a", change.Counters{Max: number("n", "1")})
	equal(t, "it takes another add", tally.Takes(counter.Document{Updates: []change.Change{adding("b", "1"), adding("a", "1")}}), true)
	equal(t, "it takes a max of the same attribute", tally.Takes(counter.Document{Updates: []change.Change{adding("b", "1"), raises}}), false)
	raises.Table = "other"
	equal(t, "it takes that in another table", tally.Takes(counter.Document{Updates: []change.Change{raises}}), true)
}

func TestFullTallyFitsInOneItem(t *testing.T) {
	noise := func(length int) string {
		text := make([]byte, length)
		for i := range text {
			text[i] = byte('#' + rand.IntN(56))
		}
		return string(text)
	}
	for name, test := range map[string]struct {
		next        func(n int) change.Change
		least, most int
	}{
		"many counters": {func(n int) change.Change { return adding(strconv.Itoa(n), "1") }, 1000, 1000},
		"long keys":     {func(int) change.Change { return adding(noise(2000), "1") }, 50, 200},
		"one hot item":  {func(int) change.Change { return adding("a", "1") }, 10_000, 40_000},
		"a growing set": {func(int) change.Change { return update("a", change.Counters{Union: texts("s", noise(2000))}) }, 50, 200},
	} {
		tally, taken := new(counter.Tally), 0
		for ; taken <= test.most; taken++ {
			updates := []change.Change{test.next(taken)}
			if !tally.Takes(counter.Document{Updates: updates}) {
				break
			}
			tally.Add(counter.Document{Position: position(taken), Updates: updates})
		}
		const largestDocument = 128 << 10
		packed, err := tally.Debt().Encode()
		if err != nil || taken < test.least || taken > test.most || len(packed)+largestDocument > item.MaxBytes {
			t.Errorf("%s: %d documents take %d bytes, with error %v; want %d to %d", name, taken, len(packed), err, test.least, test.most)
		}
		equal(t, name+": a document without updates can still join", tally.Takes(counter.Document{}), true)
	}
}

func TestDocumentFailsWithItsFirstRefusedSum(t *testing.T) {
	a, b := new(adding("a", "1")).Target(), new(adding("b", "1")).Target()
	nameA, nameB := counter.Name(a), counter.Name(b)
	debt := threeDocuments()
	equal(t, "fates with no refusal", debt.Fates(), []counter.Fate{
		{Job: "x", Notes: counter.OnlyUpdates, Added: []string{nameA}},
		{Job: "y", Added: []string{nameA, nameB}},
		{Job: "x", Notes: counter.Missed, Added: []string{nameB}},
	})

	debt.Sums[1].Refusal = "b is text"
	second := counter.Fate{Job: "y", Refusal: "b is text", Table: "t", Key: b.Key, Added: []string{nameA}}
	third := counter.Fate{Job: "x", Notes: counter.Missed, Refusal: "b is text", Table: "t", Key: b.Key}
	bare := debt.WithoutAmounts()
	refusals := roundTrip(t, bare).Refusals()
	equal(t, "refusals by position",
		[]*counter.Fate{refusals.Of(position(1)), refusals.Of(position(2)), refusals.Of(position(3)), refusals.Of(position(4))},
		[]*counter.Fate{nil, &second, &third, nil})
	equal(t, "amounts in the copy and in the debt",
		[]item.Item{bare.Sums[0].Update.Add, debt.Sums[0].Update.Add}, []item.Item{nil, number("n", "3")})

	debt.Sums[0].Refusal, debt.Sums[0].Added = "a's max is text", true
	equal(t, "a fate with two refusals, of which the first made its adds",
		debt.Fates()[1], counter.Fate{Job: "y", Refusal: "a's max is text", Table: "t", Key: a.Key, Added: []string{nameA}})
}

func TestFormat2DebtHasFatesWithoutNotes(t *testing.T) {
	debt := threeDocuments()
	debt.Notes = nil
	equal(t, "the first document's notes", roundTrip(t, debt).Fates()[0].Notes, 0)
}

func TestCountersHaveDifferentNames(t *testing.T) {
	names := map[string]bool{}
	for _, parts := range [][3]string{{"t", "a", "b"}, {"u", "a", "b"}, {"t", "a", "c"}, {"t", "ab", ""}, {"ta", "", "b"}} {
		names[counter.Name(change.Target{Table: parts[0], Key: item.Key{Partition: parts[1], Sort: parts[2]}})] = true
	}
	equal(t, "names", len(names), 5)
}

func TestDebtIsReadAsItWasStored(t *testing.T) {
	debt := threeDocuments()
	debt.Letters = []counter.Letter{{ID: "id", Digest: "digest", Added: []string{"counter"}}}
	debt.Sums[1].Refusal, debt.Sums[1].Added = "no", true
	u := &debt.Sums[0].Update
	u.Fields = item.Item{"pk": item.Binary([]byte{0xff, 0}), "name": item.Object(item.Item{"empty": item.Null()})}
	u.Add, u.Max, u.Min = number("n", "0."+strings.Repeat("7", 38)), item.Item{"last": item.String("z")}, number("least", "-1")
	u.Union, u.Remove = texts("seen", "a", "b"), []string{"gone"}
	u.Stamp, u.SetBy = stamp(1), map[string]guard.Stamp{"name": stamp(2), "gone": stamp(3)}
	equal(t, "the debt", roundTrip(t, debt), debt)
}

// A counter's name comes from its key, and a redrive that saw another name would add again.
func TestStoredDebtKeepsABinaryKey(t *testing.T) {
	fields := item.Item{"pk": item.Binary([]byte{0xff, 0xfe})}
	schema, err := item.ParseKey("pk:B")
	if err != nil {
		t.Fatal(err)
	}
	debt := threeDocuments()
	debt.Sums[0].Update.Key, err = schema.ConformKey(fields)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the key", roundTrip(t, debt).Sums[0].Update.Key, debt.Sums[0].Update.Key)
}

func TestDamagedDebtIsNotRead(t *testing.T) {
	zip := func(text string) []byte {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write([]byte(text)) // A buffer takes everything.
		_ = writer.Close()
		return packed.Bytes()
	}
	for name, packed := range map[string][]byte{
		"empty": nil, "not gzip": []byte(`{"sums":[]}`), "cut short": zip(`{"sums":[`),
		"an amount without a type": zip(`{"sums":[{"update":{"add":{"n":1},"max":{"m":{"N":"1"}}}}]}`),
	} {
		if _, err := counter.Decode(packed); err == nil {
			t.Errorf("a debt that is %s was read", name)
		}
	}
}
