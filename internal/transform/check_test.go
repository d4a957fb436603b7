package transform_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
)

func checkWith(t *testing.T, traits transform.Traits, writes ...change.Write) transform.Checked {
	t.Helper()
	at := record.Position{Shard: "s", Sequence: "1", Arrival: time.Unix(1e9, 0)}
	return Must(traits.Check(at, writes, transform.Only(transform.Table{Name: "own", Schema: Must(item.ParseKey("pk:S"))(t)})))(t)
}

// wantRefusal takes an empty text for no refusal.
func wantRefusal(t *testing.T, checked transform.Checked, text string) {
	t.Helper()
	if text == "" {
		Check(t, checked.Refusal)
	} else {
		Refused(t, checked.Refusal, text)
	}
}

func TestWritesThatCannotKeepThePromisesAreRefused(t *testing.T) {
	const unguarded = "with guard: false a write is a plain put or delete"
	for write, refusals := range map[string]struct{ withGuard, without string }{
		"put": {}, "delete": {}, "delete?": {},
		"put?": {"", unguarded}, "put @1": {"", unguarded}, "delete @1": {"", unguarded}, "merge": {"", unguarded}, "update": {"", unguarded},
		"merge @1": {"a merge cannot have a version", unguarded}, "update?": {"cannot depend on its item's existence", unguarded},
		"put a+1": {"a put has no counters", "a put has no counters"}, "merge a|1": {"a merge has no counters", unguarded},
		"update a+1 a>1": {"field a is named twice", unguarded}, "update a=1 a<1": {"field a is named twice", unguarded},
	} {
		t.Run(write, func(t *testing.T) {
			wantRefusal(t, checkWith(t, transform.Traits{Guard: true}, parseWrite(write)), refusals.withGuard)
			wantRefusal(t, checkWith(t, transform.Traits{}, parseWrite(write)), refusals.without)
		})
	}
}

func TestAmountsMustSuitTheirCounters(t *testing.T) {
	mixed, _, _ := item.Parse([]byte(`[1,"a"]`))
	withNull, _, _ := item.Parse([]byte(`[1,null]`))
	for _, test := range []struct {
		counters change.Counters
		refusal  string
	}{
		{change.Counters{Add: item.Item{"a": item.String("1"), "b": item.Bool(true)}}, "field a is a string, and add needs a number"},
		{change.Counters{Max: item.Item{"a": item.Bool(true)}}, "max needs a number or a string"},
		{change.Counters{Union: item.Item{"a": mixed}}, "all of one kind"},
		{change.Counters{Add: item.Item{"_sluiceAt": item.Number("1")}}, "a name that is kept for Sluice"},
		{change.Counters{Add: item.Item{"a": item.Null(), "b": nil}, Min: item.Item{"a": item.String("x")}, Union: item.Item{"c": withNull}}, ""},
	} {
		update := parseWrite("update")
		update.Counters = test.counters
		wantRefusal(t, check(t, update), test.refusal)
	}
}

func TestLimitsAllowTheirLastFieldAndWrite(t *testing.T) {
	for kind, limit := range map[string]int{"merge": change.MaxMergeFields, "update": change.MaxUpdateFields} {
		w := parseWrite(kind + " g=null")
		for len(w.Fields) < limit {
			w.Fields[fmt.Sprint("f", len(w.Fields))] = item.Number("1")
		}
		wantRefusal(t, check(t, w), "")
		w.Fields["more"] = item.Number("1")
		wantRefusal(t, check(t, w), fmt.Sprintf("%d fields, over the limit of %d", limit+1, limit))
	}
	var writes []change.Write
	for range transform.MaxWrites {
		writes = append(writes, parseWrite("put"))
	}
	wantRefusal(t, check(t, writes...), "")
	wantRefusal(t, check(t, append(writes, parseWrite("put"))...), "101 writes")
}

func TestOneDocumentsUpdatesMustFitInADebt(t *testing.T) {
	large := func(kind, table string) change.Write {
		w := parseWrite(kind)
		w.Table, w.Fields["text"] = table, item.String(strings.Repeat("x", 70_000))
		return w
	}
	wantRefusal(t, check(t, large("update", "a"), large("put", "b")), "")
	wantRefusal(t, check(t, large("update", "a"), large("update", "b")), "over the limit of 128 KiB")
}

// DynamoDB's limit on an item's size counts the guard's attributes too.
func TestSizeOfAPutIncludesWhatItsGuardAdds(t *testing.T) {
	for _, traits := range []transform.Traits{{}, {Guard: true}} {
		for _, write := range []string{"put a=1", "put? a=1", "put a=1 @1"} {
			for _, c := range checkWith(t, traits, parseWrite(write)).Changes {
				Equal(t, "the size of "+write, c.Size, Must(item.Measure(c.Fields, 0))(t))
			}
		}
	}
}

func TestRefusalNamesATableThatIsNotTheDeploymentsOwn(t *testing.T) {
	for table, want := range map[string]string{"": "", "own": "in table own, ", "other": "in table other, "} {
		w := parseWrite("merge @1")
		w.Table = table
		before, _, _ := strings.Cut(checkWith(t, transform.Traits{Guard: true}, w).Refusal.Error(), "a merge")
		Equal(t, "the start of the refusal", before, want)
	}
	keyless := change.Write{Table: "other", Fields: item.Item{}}
	wantRefusal(t, checkWith(t, transform.Traits{}, keyless), "")
	keyless.Table = "own"
	wantRefusal(t, checkWith(t, transform.Traits{}, keyless), "pk")
}

func TestSizeOfAMergeIncludesItsBaseOnlyInAPipelineThatAlsoPuts(t *testing.T) {
	sizeOf := func(write string, puts bool) int {
		return checkWith(t, transform.Traits{Guard: true, Merges: true, Puts: puts}, parseWrite(write)).Changes[0].Size
	}
	put, merge, withBase := sizeOf("put a=1", true), sizeOf("merge a=1", false), sizeOf("merge a=1", true)
	Equal(t, "a merge's flag", merge-put, len("_sluiceMerged")+1)
	Equal(t, "a base is larger than a stamp's two values", withBase-merge > 2*12, true)
}
