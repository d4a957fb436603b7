package transform_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
)

// parseWrite reads a text such as "merge? a=1 g=null". After the kind, ? is if: exists, and ! is that with else: fail.
// Then a=1 sets, a+1 adds, a>1 is a max, a<1 a min, a|1 a union, and @1 is a version. g is an index's key.
func parseWrite(text string) change.Write {
	words := strings.Fields(text)
	kind := strings.TrimRight(words[0], "?!")
	w := change.Write{
		Op:       map[string]change.Op{"put": change.Put, "merge": change.Merge, "delete": change.Delete, "update": change.Update}[kind],
		IfExists: kind != words[0], MissFails: strings.HasSuffix(words[0], "!"),
		Fields:   item.Item{"pk": item.String("p")},
		Counters: change.Counters{Add: item.Item{}, Max: item.Item{}, Min: item.Item{}, Union: item.Item{}},
	}
	for _, word := range words[1:] {
		switch name, value := word[:1], word[min(2, len(word)):]; {
		case name == "@":
			w.Version = word[1:]
		case value == "null":
			w.Fields[name] = item.Null()
		default:
			map[byte]item.Item{'=': w.Fields, '+': w.Add, '>': w.Max, '<': w.Min, '|': w.Union}[word[1]][name] = item.Number(value)
		}
	}
	return w
}

// describe writes a change as parseWrite reads it.
func describe(c change.Change) string {
	var words []string
	for sign, values := range map[string]item.Item{"=": c.Fields, "+": c.Add, ">": c.Max, "<": c.Min, "|": c.Union} {
		for name, value := range values {
			if name != "pk" && !item.IsReserved(name) {
				text, _ := item.ScalarText(value)
				words = append(words, name+sign+text)
			}
		}
	}
	for _, name := range c.Remove {
		words = append(words, name+"=null")
	}
	kind := c.Op.String()
	if c.MissFails {
		kind += "!"
	} else if c.IfExists {
		kind += "?"
	}
	slices.Sort(words)
	return strings.Join(append([]string{kind}, words...), " ")
}

func check(t *testing.T, writes ...change.Write) transform.Checked {
	t.Helper()
	schema := Must(item.ParseKey("pk:S"))(t)
	schema.Indexed = Must(item.ParseKey("g:N"))(t).Key
	tables := func(name string) (transform.Table, error) { return transform.Table{Name: name, Schema: schema}, nil }
	at := record.Position{Shard: "s", Sequence: "1", Arrival: time.Unix(1e9, 0)}
	return Must(transform.Traits{Guard: true}.Check(at, writes, tables))(t)
}

func fold(t *testing.T, document string) transform.Checked {
	t.Helper()
	var writes []change.Write
	for text := range strings.SplitSeq(document, ",") {
		writes = append(writes, parseWrite(text))
	}
	return check(t, writes...)
}

func TestWritesToOneItemFoldIntoWhatTheyGiveOneByOne(t *testing.T) {
	for document, want := range map[string]string{
		"put a=1, put b=2":                  "put b=2",
		"put @1 a=1, put @1 b=2":            "put b=2",
		"put a=1 b=1, merge b=2 c=2":        "put a=1 b=2 c=2",
		"put a=1 g=1, merge g=null":         "put a=1",
		"put a=1, delete":                   "delete",
		"merge a=1 g=null, put b=2":         "put b=2",
		"merge a=1 b=1, merge b=2":          "merge a=1 b=2",
		"merge g=1, merge g=null":           "merge g=null",
		"merge g=null, merge g=2":           "merge g=2",
		"merge g=null, merge a=2":           "merge a=2 g=null",
		"merge g=null, merge g=null":        "merge g=null",
		"delete, put a=2":                   "put a=2",
		"merge a=1, delete, merge b=2":      "put b=2",
		"delete, merge a=2 g=null":          "put a=2",
		"put a=1, merge! b=2":               "put a=1 b=2",
		"merge a=1, put? b=2":               "put b=2",
		"delete, merge? a=2":                "delete",
		"delete, put? a=2":                  "delete",
		"merge? a=1, put b=2":               "put b=2",
		"put? a=1, delete":                  "delete",
		"put? a=1, merge? b=2":              "put? a=1 b=2",
		"merge! a=1, merge? b=2":            "merge! a=1 b=2",
		"merge? a=1, put! b=2":              "put! b=2",
		"update n+1 a=1, update n+2 a=2":    "update a=2 n+3",
		"put a=1, update n+1, update m>5":   "put a=1, update m>5 n+1",
		"delete, update n+1":                "delete, update n+1",
		"update n+1, merge! a=2":            "update n+1, merge a=2",
		"update a=1 b=1 g=null, merge a=2":  "update b=1 g=null, merge a=2",
		"update g=null n+1, merge g=2":      "update n+1, merge g=2",
		"update g=1 n+1, merge g=null":      "update n+1, merge g=null",
		"update n+1, merge n=5, update n+2": "update n+2, merge n=5",
		"put a=1, update n+1, merge b=2":    "put a=1 b=2, update n+1",

		"update a+1 b>1 c<1 d|1 n+1, merge a=2 b=2 c=2 d=2": "update n+1, merge a=2 b=2 c=2 d=2",
	} {
		checked := fold(t, document)
		var got []string
		for _, c := range checked.Changes {
			got = append(got, describe(c))
		}
		Equal(t, fmt.Sprintf("%s (refusal: %v)", document, checked.Refusal), strings.Join(got, ", "), want)
	}
}

func TestWritesThatNoOneCallCanMakeAreRefused(t *testing.T) {
	const differ = "differ in their version or their condition"
	for document, want := range map[string]string{
		"put @1, put @2":         differ,
		"put @1, merge a=1":      differ,
		"merge? a=1, merge b=2":  differ,
		"put? a=1, merge b=2":    differ,
		"merge! a=1, put b=2":    differ,
		"delete, merge! a=1":     differ,
		"update n+1, put a=1":    "holds counters",
		"update n+1, delete":     "holds counters",
		"update n+1, update n>1": "use an attribute in different ways",
	} {
		t.Run(document, func(t *testing.T) {
			checked := fold(t, document)
			Refused(t, checked.Refusal, want)
			Equal(t, "changes", len(checked.Changes), 0)
		})
	}
}

func TestWritesToOtherItemsAreNotFolded(t *testing.T) {
	otherKey, otherTable := parseWrite("delete"), parseWrite("delete")
	otherKey.Fields["pk"], otherTable.Table = item.String("q"), "other"
	Equal(t, "changes", len(check(t, parseWrite("put"), parseWrite("update n+1"), otherKey, otherTable).Changes), 4)
}

func TestUpdateClaimsNoAttributeThatALaterMergeSets(t *testing.T) {
	Equal(t, "the attributes that it sets", slices.Collect(maps.Keys(fold(t, "update a=1 b=1, merge a=2").Changes[0].SetBy)), []string{"b"})
}

func TestFoldedWriteIsMeasuredAgain(t *testing.T) {
	Equal(t, "the size", fold(t, "put a=1, merge b=2").Changes[0].Size, fold(t, "put a=1 b=2").Changes[0].Size)

	put, merge, half := parseWrite("put"), parseWrite("merge"), item.String(strings.Repeat("x", item.MaxBytes/2))
	put.Fields["a"], merge.Fields["b"] = half, half
	Refused(t, check(t, put, merge).Refusal, "400")
	Equal(t, "the attributes of the put that was asked for", len(put.Fields), 2)
}
