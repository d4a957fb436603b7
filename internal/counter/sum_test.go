package counter_test

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/counter"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer/guard"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	exported := cmp.Exporter(func(reflect.Type) bool { return true })
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), exported); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func position(sequence int) record.Position {
	return record.Position{Shard: "s", Sequence: strconv.Itoa(sequence), Arrival: time.Unix(1e9, 0)}
}

func stamp(sequence int) guard.Stamp { return guard.At(position(sequence), "") }

func number(name, text string) item.Item { return item.Item{name: item.Number(text)} }

func texts(name string, members ...string) item.Item {
	return item.Item{name: &types.AttributeValueMemberSS{Value: members}}
}

func update(pk string, counters change.Counters) change.Change {
	return change.Change{Op: change.Update, Table: "t", Key: item.Key{Partition: pk, Sort: "s"}, Counters: counters}
}

func adding(pk, amount string) change.Change {
	return update(pk, change.Counters{Add: number("n", amount)})
}

func sumOf(t *testing.T, updates ...change.Change) *counter.Sum {
	t.Helper()
	sum := new(counter.Sum)
	for i, u := range updates {
		if !sum.Takes(&u) {
			t.Fatalf("the sum does not take update %d", i)
		}
		sum.Add(&u)
	}
	return sum
}

func TestAddsAreExact(t *testing.T) {
	for want, amounts := range map[string][]string{
		"0.3": {"0.1", "0.2"}, "0": {"5", "-7", "2"}, "9007199254740993": {"9007199254740992", "1"}, "1000.001": {"1e3", "1e-3"},
		strings.Repeat("9", 38): {strings.Repeat("9", 37) + "8", "1"},
	} {
		var updates []change.Change
		for _, amount := range amounts {
			updates = append(updates, adding("a", amount))
		}
		equal(t, fmt.Sprint("the sum of ", amounts), sumOf(t, updates...).Update().Add, number("n", want))
	}
}

func TestSumKeepsTheExtremesAndEveryMember(t *testing.T) {
	var updates []change.Change
	for _, text := range []string{"9", "10", "2", "9"} {
		updates = append(updates, update("a", change.Counters{
			Max:   item.Item{"most": item.Number(text), "last": item.String(text)},
			Min:   item.Item{"least": item.Number(text), "first": item.String(text)},
			Union: texts("seen", text),
		}))
	}
	got := sumOf(t, updates...).Update()
	equal(t, "max", got.Max, item.Item{"most": item.Number("10"), "last": item.String("9")})
	equal(t, "min", got.Min, item.Item{"least": item.Number("2"), "first": item.String("10")})
	members := got.Union["seen"].(*types.AttributeValueMemberSS).Value
	equal(t, "union", slices.Sorted(slices.Values(members)), []string{"10", "2", "9"})
	equal(t, "the target", []any{got.Op, got.Target()}, []any{change.Update, updates[0].Target()})
}

func TestLastUpdateToSetOrRemoveAnAttributeWins(t *testing.T) {
	first, second := update("a", change.Counters{}), update("a", change.Counters{})
	first.Stamp, second.Stamp = stamp(1), stamp(2)
	first.Fields = item.Item{"kept": item.Number("1"), "changed": item.Number("1"), "gone": item.Number("1")}
	first.Remove = []string{"back"}
	first.SetBy = map[string]guard.Stamp{"kept": stamp(1), "changed": stamp(1), "gone": stamp(1), "back": stamp(1)}
	second.Fields, second.Remove = item.Item{"changed": item.String("two"), "back": item.Number("2")}, []string{"gone"}
	second.SetBy = map[string]guard.Stamp{"changed": stamp(2), "gone": stamp(2), "back": stamp(2)}

	got := sumOf(t, first, second).Update()
	equal(t, "set", got.Fields, item.Item{"kept": item.Number("1"), "changed": item.String("two"), "back": item.Number("2")})
	equal(t, "removed", got.Remove, []string{"gone"})
	equal(t, "set by", got.SetBy, map[string]guard.Stamp{"kept": stamp(1), "changed": stamp(2), "gone": stamp(2), "back": stamp(2)})
	equal(t, "the stamp", got.Stamp, stamp(1))
	equal(t, "the first update's own value", first.Fields["changed"], item.Number("1"))
}

func TestSumTakesOneUseOfEachAttribute(t *testing.T) {
	n := number("n", "1")
	uses := map[string]change.Change{
		"set":              {Fields: n},
		"add":              {Counters: change.Counters{Add: n}},
		"max":              {Counters: change.Counters{Max: n}},
		"min":              {Counters: change.Counters{Min: n}},
		"max of strings":   {Counters: change.Counters{Max: item.Item{"n": item.String("1")}}},
		"union of strings": {Counters: change.Counters{Union: texts("n", "1")}},
		"union of numbers": {Counters: change.Counters{Union: item.Item{"n": &types.AttributeValueMemberNS{Value: []string{"1"}}}}},
		"union of bytes":   {Counters: change.Counters{Union: item.Item{"n": &types.AttributeValueMemberBS{Value: [][]byte{{1}}}}}},
	}
	for earlier, first := range uses {
		for later, second := range uses {
			equal(t, earlier+" takes "+later, sumOf(t, first).Takes(&second), earlier == later)
		}
		equal(t, earlier+" takes a removal", sumOf(t, first).Takes(&change.Change{Remove: []string{"n"}}), earlier == "set")
	}
}

func TestSumTakesOnlyWhatOneCallCanMake(t *testing.T) {
	large := sumOf(t, adding("a", "1e37"))
	equal(t, "a total of 38 digits fits", large.Takes(new(adding("a", "1"))), true)
	equal(t, "one of 39 fits", large.Takes(new(adding("a", "0.1"))), false)

	var names []change.Change
	for i := range change.MaxUpdateFields {
		names = append(names, update("a", change.Counters{Add: number(strconv.Itoa(i), "1")}))
	}
	equal(t, "a full sum takes a name that it has", sumOf(t, names...).Takes(&names[0]), true)
	equal(t, "it takes one more", sumOf(t, names...).Takes(new(adding("a", "1"))), false)
}

// DynamoDB charges for a string by the bytes of its name and its value, and the size sets the pace of a hot counter.
func TestSumKnowsItsSize(t *testing.T) {
	var sum counter.Sum
	grown := []int{
		sum.Add(&change.Change{Fields: item.Item{"name": item.String("abcdef")}}),
		sum.Add(&change.Change{Fields: item.Item{"name": item.String("ab")}}),
		sum.Add(&change.Change{Counters: change.Counters{Max: item.Item{"m": item.String("b")}}}),
		sum.Add(&change.Change{Counters: change.Counters{Max: item.Item{"m": item.String("aaaa")}}}),
	}
	equal(t, "growth", grown, []int{10, -4, 2, 0})
	equal(t, "size", sum.Update().Size, 8)
}

func TestTotalIsRoundedOnlyInItsDecimals(t *testing.T) {
	whole := "1" + strings.Repeat("0", 36) // 37 digits leave room for one decimal.
	for _, test := range []struct {
		stored, amount, rounded string
		tooLarge                bool
	}{
		{"1", "2", "", false},
		{"100000", "5.551115123125783e-17", "", false},
		{"0.00000000000000005551115123125783", "1000000", "1000000.0000000000000000555111512312578", false},
		{whole, "0.26", whole + ".3", false},
		{whole, "0.25", whole + ".2", false},
		{whole, "0.35", whole + ".4", false},
		{"-" + whole, "-0.26", "-" + whole + ".3", false},
		{whole + "0", "1", "", false},
		{whole + "0", "0.6", whole + "1", false},
		{whole + "00", "1", "", true},
		{"1", whole + "00", "", false},
	} {
		want, what := item.Item{}, test.stored+" + "+test.amount
		if test.rounded != "" {
			want = number("n", test.rounded)
		}
		equal(t, what, counter.RoundedTotals(number("n", test.amount), number("n", test.stored)), want)
		if test.rounded == "" {
			tooLarge := counter.TooLargeToAddTo(item.Number(test.stored), item.Number(test.amount))
			equal(t, what+" is the stored number's fault", tooLarge, test.tooLarge)
		}
	}
	for _, stored := range []item.Item{{}, {"n": item.String("1")}} {
		equal(t, "totals without a stored number", counter.RoundedTotals(number("n", "1"), stored), nil)
		equal(t, "it is too large", counter.TooLargeToAddTo(stored["n"], item.Number("1")), false)
	}
}

func TestSumGrowsByTheStampOfAnAttributeOnlyWhenItIsFirstSet(t *testing.T) {
	var sum counter.Sum
	var growth []int
	for sequence := range 2 {
		u := update("a", change.Counters{})
		u.Fields, u.SetBy = item.Item{"name": item.String("x")}, map[string]guard.Stamp{"name": stamp(sequence)}
		growth = append(growth, sum.Add(&u))
	}
	equal(t, "growth", growth, []int{sum.Update().Size + len("name") + len(stamp(0).Text()), 0})
}

func TestStoredNumberIsToBlameFrom38WholeDigitsOn(t *testing.T) {
	amount := item.Number(strings.Repeat("9", 38))
	for digits, blamed := range map[int]bool{37: false, 38: true} {
		equal(t, "the stored number is too large", counter.TooLargeToAddTo(item.Number(strings.Repeat("7", digits)), amount), blamed)
	}
}
