package writer_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator/front"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/redrive"
	. "github.com/sluice/sluice/internal/testbed"
)

func TestStoredVersionDecidesWhereTheGuardIsAbsent(t *testing.T) {
	for _, test := range []struct{ pipeline, stored, sent, want string }{
		{"version: n", `"n":90`, `"n":9`, `"n":90`},
		{"version: n", `"n":90`, `"n":100`, `"n":100`},
		{"version: n", `"a":"old","n":90`, `"a":"new","n":90`, `"a":"new","n":90`},
		{"version: n", `"a":"no version"`, `"n":1`, `"n":1`},
		{"version: n", `"n":"2026-01-01T12:00:00Z"`, `"n":"2026-01-01T13:00:00+02:00"`, `"n":"2026-01-01T12:00:00Z"`},
		{"version: m.n", `"m":{"n":90}`, `"m":{"n":9}`, `"m":{"n":90}`},
		{"version: m[1]", `"m":[0,90]`, `"m":[99,9]`, `"m":[0,90]`},
		{"version: m[0]", `"m":[90]`, `"m":[9]`, `"m":[90]`},
		{"version: m[1]", `"m":[90]`, `"m":[0,9]`, `"m":[0,9]`},
		{"version: m.n", `"m":[90]`, `"m":{"n":9}`, `"m":{"n":9}`},
		{"version: n\nset: {best: '{n}'}\nomit: n", `"best":90`, `"n":9`, `"best":90`},
		{"version: n\ndelete_when: {op: delete}", `"n":90`, `"n":9,"op":"delete"`, `"n":90`},
	} {
		Virtual(t, Options{Pipeline: test.pipeline}, func(_ *testing.T, b *Bed) {
			b.Store(doc(test.stored))
			b.Deliver(doc(test.sent))
			b.WantItems(doc(test.want))
			b.WantLetters()
		})
	}
}

func TestMergeDoesNotHideTheStoredVersion(t *testing.T) {
	const routes = "routes: [{when: {m: 1}, writes: [{write: merge}]}, {writes: [{version: n}]}]"
	Virtual(t, Options{Pipeline: routes}, func(_ *testing.T, b *Bed) {
		b.Store(doc(`"n":90`))
		b.Deliver(doc(`"m":1`))
		b.Deliver(doc(`"n":9`))
		b.WantItems(doc(`"m":1,"n":90`))
	})
}

func TestStoredVersionThatCannotBeComparedIsLeftToTheOperator(t *testing.T) {
	for choice, want := range map[change.OnConflict]string{change.Keep: `"n":"best"`, change.Overwrite: `"n":9`} {
		Virtual(t, Options{Pipeline: "version: n"}, func(t *testing.T, b *Bed) {
			b.Store(doc(`"n":"best"`))
			b.Deliver(doc(`"n":9`))
			b.WantLetters("cannot be compared: its attribute n is neither a number nor")
			Equal(t, "redriven", Must(b.Redrive(redrive.Redrive{OnConflict: choice}))(t).Redriven, 1)
			b.WantItems(doc(want))
		})
	}
}

func TestStoredVersionThatKeepsChangingEndsInADeadLetter(t *testing.T) {
	Virtual(t, Options{Pipeline: "version: n"}, func(_ *testing.T, b *Bed) {
		stored := 0
		b.Fail(func(call front.Call) bool {
			if b.WritesWith("_sluiceVer")(call) {
				stored++
				b.Store(doc(fmt.Sprintf(`"n":%d`, stored)))
			}
			return false
		}, front.Fault{})
		b.Deliver(doc(`"n":1000`))
		b.WantLetters("exhausted: retries exhausted: the item kept changing")
	})
}

func TestStoredNumberIsNotComparedWithATimestamp(t *testing.T) {
	Virtual(t, Options{Pipeline: "version: n"}, func(_ *testing.T, b *Bed) {
		b.Store(doc(`"n":1800000000`))
		b.Deliver(doc(`"n":"2020-01-01T00:00:00Z"`))
		b.WantLetters("its attribute n is a number in one of the two, and a timestamp in the other")
	})
}

func TestGoTransformsVersionIsFoundByItsValue(t *testing.T) {
	versionSeven := &pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
		value, _, err := item.Parse(d.Data)
		seven, _ := item.ParseDecimal("7")
		return []change.Write{{Fields: item.Fields(value), Version: seven.Sortable()}}, err
	}}
	const stored = `"a":9,"b":3`
	for _, test := range []struct {
		sent, want string
		letters    []string
	}{
		{`"a":7,"b":1`, stored, nil},
		{`"a":1,"b":7`, `"a":1,"b":7`, nil},
		{`"a":7,"b":7`, stored, []string{"several attributes of the write equal its version"}},
		{`"a":1,"b":1`, stored, []string{"no attribute of the write is known to be its version"}},
	} {
		Virtual(t, Options{Code: versionSeven}, func(_ *testing.T, b *Bed) {
			b.Store(doc(stored))
			b.Deliver(doc(test.sent))
			b.WantItems(doc(test.want))
			b.WantLetters(test.letters...)
		})
	}
}

func TestConditionalPutKeepsItsPlaceAmongVersions(t *testing.T) {
	const routes = "version: n\nroutes: [{when: {c: 1}, writes: [{if: exists}]}, {writes: [{}]}]"
	for _, size := range []int{1, 2} {
		Virtual(t, Options{Pipeline: routes}, func(_ *testing.T, b *Bed) {
			for batch := range slices.Chunk([]string{doc(`"c":1,"n":9`), doc(`"n":5`)}, size) {
				b.Deliver(batch...)
			}
			b.WantItems(doc(`"n":5`))
		})
	}
}

func TestVersionsOutOfOrderCostTheWorkerOneWriteAndNoRead(t *testing.T) {
	for _, options := range []Options{{Pipeline: "version: at"}, {Code: versionedCode}} {
		Virtual(t, options, func(t *testing.T, b *Bed) {
			reads := func(call front.Call) bool { return call.Operation == "GetItem" && call.Actions[0].Table == b.Table }
			calls := b.Fail(func(call front.Call) bool { return b.Writes(call) || reads(call) }, front.Fault{})
			b.Deliver(doc(`"at":2`), doc(`"at":3`), doc(`"at":1`))
			b.WantItems(doc(`"at":3`))
			Equal(t, "writes and reads", calls.Load(), 1)
		})
	}
}

func TestPutThatIsSupersededStandsForThoseBeforeIt(t *testing.T) {
	Virtual(t, Options{Pipeline: "version: at"}, func(t *testing.T, b *Bed) {
		b.Deliver(doc(`"at":9`))
		calls := b.Fail(b.Writes, front.Fault{})
		Equal(t, "outcomes", b.Deliver(doc(`"at":1`), doc(`"at":2`)).Outcomes, map[change.Outcome]int{change.Superseded: 2})
		Equal(t, "calls", calls.Load(), 1)
	})
}
