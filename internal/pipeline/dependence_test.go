package pipeline_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

var keyedByID = item.Schema{Key: table.Key}

// story is documents that are delivered in order, and what they leave.
type story struct {
	file                      string
	documents, items, letters []string
}

// check delivers the documents one at a time, and again as one batch.
func (s story) check(t *testing.T) {
	for _, size := range []int{1, len(s.documents)} {
		Virtual(t, Options{Pipeline: s.file, Schema: keyedByID}, func(_ *testing.T, b *Bed) {
			for batch := range slices.Chunk(s.documents, size) {
				b.Deliver(batch...)
			}
			b.WantItems(s.items...)
			b.WantLetters(s.letters...)
		})
	}
}

func TestWritesThatDependOnTheStoredItem(t *testing.T) {
	for name, s := range map[string]story{
		"the first put wins": {
			file:      "if: absent",
			documents: []string{`{"id":"a","n":1}`, `{"id":"a","n":2}`, `{"id":"b"}`, `{"id":"b","n":3}`},
			items:     []string{`{"id":"a","n":1}`, `{"id":"b"}`},
		},
		"a late payment does not undo a shipment": {
			file: `
routes:
  - when: {status: placed}
    writes: [{if: absent, set: {open: yes}}]
  - when: {status: paid}
    writes: [{write: merge, if: &early {status: [placed, paid]}}]
  - when: {status: shipped}
    writes: [{write: merge, if: *early, remove: [open]}]
  - writes: [{write: delete, if: {status: placed}, else: fail}]`,
			documents: []string{
				`{"id":"a","status":"placed"}`, `{"id":"a","status":"shipped","open":1}`, `{"id":"a","status":"paid"}`, `{"id":"a"}`,
				`{"id":"b","status":"placed"}`, `{"id":"b"}`, `{"id":"c","status":"paid"}`,
			},
			items:   []string{`{"id":"a","status":"shipped"}`},
			letters: []string{"does not pass the write's if"},
		},
		"if reads the document": {
			file: "if: {at: [{present: false}, {below: '{at}'}]}",
			documents: []string{
				`{"id":"a","at":"2026-03-01T09:00Z"}`, `{"id":"a","at":"2026-03-01T10:00+02:00"}`, `{"id":"a"}`,
				`{"id":"b","at":9}`, `{"id":"b","at":10}`,
			},
			items:   []string{`{"at":"2026-03-01T09:00Z","id":"a"}`, `{"at":10,"id":"b"}`},
			letters: []string{"field at is missing, and the write's if needs it"},
		},
		"stock does not go below zero": {
			file: `
routes:
  - when: {take: {present: true}}
    writes:
      - {write: update, pick: id, add: {stock: "{minus}"}, if: {stock: {at_least: "{take}"}}, else: fail}
      - {write: update, set: {id: sold}, add: {n: "{take}"}}
  - writes: [{write: update, pick: id, add: {stock: "{give}"}}]`,
			documents: []string{
				`{"id":"a","give":5}`, `{"id":"a","take":3,"minus":-3}`, `{"id":"a","take":3,"minus":-3}`, `{"id":"a","take":2,"minus":-2}`,
			},
			items:   []string{`{"id":"a","stock":0}`, `{"id":"sold","n":5}`},
			letters: []string{"does not pass the write's if"},
		},
		"an update only of an item that exists": {
			file: "routes: [{when: {new: true}, writes: [{write: merge, pick: id}]}, " +
				"{writes: [{write: update, if: exists, pick: id, add: {n: 1}}]}]",
			documents: []string{`{"id":"a"}`, `{"id":"a","new":true}`, `{"id":"a"}`, `{"id":"b"}`},
			items:     []string{`{"id":"a","n":1}`},
		},
		"a merge with once and append": {
			file: "write: merge\nomit: [at, score]\nonce: {first: '{at}'}\nappend: {games: {score: '{score}', at: '{at}'}}\nkeep: 2",
			documents: []string{
				`{"id":"a","at":1,"score":7}`, `{"id":"a","at":2,"score":8}`, `{"id":"a","score":9}`, `{"id":"a","first":0,"games":0}`,
			},
			items: []string{`{"first":1,"games":[{"at":2,"score":8},{"score":9}],"id":"a"}`},
		},
		"a put with once and append": {
			file:      "once: {first: '{n}'}\nappend: {all: '{n}'}",
			documents: []string{`{"id":"a","n":1,"x":1}`, `{"id":"a","n":2}`, `{"id":"a"}`},
			items:     []string{`{"all":[1,2],"first":1,"id":"a","n":2}`},
			letters:   []string{"field n is missing, and once.first needs it"},
		},
		"a deep merge": {
			file:      "write: merge\ndeep: true",
			documents: []string{`{"id":"a","s":{"x":1,"y":{"p":1}}}`, `{"id":"a","s":{"y":{"q":2}}}`},
			items:     []string{`{"id":"a","s":{"x":1,"y":{"p":1,"q":2}}}`},
		},
		"a put and a delete keep newer attributes": {
			file: "version: v\nroutes: [{when: {k: m}, writes: [{write: merge, omit: [k, v]}]}, " +
				"{when: {k: p}, writes: [{omit: [k, v]}]}, {writes: [{write: delete}]}]",
			documents: []string{
				`{"id":"a","k":"m","v":5,"x":5}`, `{"id":"a","k":"p","v":3,"x":3,"y":3}`,
				`{"id":"b","k":"m","v":1,"y":1}`, `{"id":"b","k":"m","v":5,"x":5}`, `{"id":"b","v":3}`,
			},
			items: []string{`{"id":"a","x":5,"y":3}`, `{"id":"b","x":5}`},
		},
		"a source delete has no condition": {
			file:      "if: absent\nelse: fail\nonce: {first: '{n}'}\ndelete_when: {gone: true}",
			documents: []string{`{"id":"a","n":1}`, `{"id":"a","gone":true}`},
		},
		"a DynamoDB change's time is a deep merge's version": {
			file: "format: dynamodb\nwrite: merge\ndeep: true",
			documents: []string{
				dynamoChange("MODIFY", 1772357400002, `,"NewImage":{"id":{"S":"a"},"x":{"N":"2"}}`),
				dynamoChange("INSERT", 1772357400001, `,"NewImage":{"id":{"S":"a"},"x":{"N":"1"},"y":{"N":"1"}}`),
				`{"Item":{"id":{"S":"a"},"x":{"N":"0"},"z":{"N":"0"}}}`,
			},
			items: []string{`{"id":"a","x":2,"y":1,"z":0}`},
		},
	} {
		t.Run(name, s.check)
	}
}

func TestVersionedMergesGiveOneItemInAnyOrder(t *testing.T) {
	s := story{
		file: "write: merge\ndeep: true\nversion: at",
		documents: []string{
			`{"id":"a","at":1,"s":{"fan":1,"led":{"r":1,"g":1}}}`, `{"id":"a","at":2,"s":{"led":{"r":2}}}`,
			`{"id":"a","at":3,"s":{"fan":3}}`, `{"id":"a","at":4,"s":{"led":{"b":4}}}`,
		},
		items: []string{`{"at":4,"id":"a","s":{"fan":3,"led":{"b":4,"g":1,"r":2}}}`},
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 4 {
		random.Shuffle(len(s.documents), func(i, j int) { s.documents[i], s.documents[j] = s.documents[j], s.documents[i] })
		s.check(t)
	}
}

func TestOnceAndAppendReadTheReply(t *testing.T) {
	const file = "service: {url: 'http://geo.example/{n}'}\nomit: [n]\nonce: {home: '{$reply.city}'}\nappend: {seen: {in: '{$reply.city}'}}"
	service := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"/1": `{"city":"Oslo"}`, "/2": `{"city":"Rome"}`}[r.URL.Path])
	})
	Virtual(t, Options{Pipeline: file, Schema: keyedByID, Service: service}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"id":"a","n":1}`, `{"id":"a","n":2}`)
		b.WantItems(`{"home":"Oslo","id":"a","seen":[{"in":"Oslo"},{"in":"Rome"}]}`)
	})
}

func TestOnlyAWriteThatMustReadIsATransaction(t *testing.T) {
	const update = "write: update\nadd: {n: 1}\n"
	for file, want := range map[string]string{
		"if: exists":                "[false]",
		"write: delete\nif: exists": "[false]",
		"write: merge\nremove: [a]\ndeep: false\nwhen: {v: 1}": "[false]",
		"version: v":                     "[false]",
		update:                           "[false]",
		update + "if: exists":            "[true]",
		update + "once: {a: '{absent}'}": "[true]",
		"write: merge\nversion: v":       "[true]",
		"routes: [{writes: [{write: merge, version: v}, {version: v}, {}, {version: v, table: other}]}]": "[true true false false]",
	} {
		p := Pipeline(t, file)
		var depends []bool
		for _, w := range p.Plan(documents(p, `{"id":"a","v":1}`)[0]).Writes {
			depends = append(depends, w.Dependence != nil)
		}
		Equal(t, file, fmt.Sprint(depends), want)
		Equal(t, file+": the trait", p.Traits().Transacts, slices.Contains(depends, true))
	}
}

func TestIfNamesTheAttributesThatItTests(t *testing.T) {
	p := Pipeline(t, "if: {b.x: 1, b.y: 2, '[a.b]': {present: false}}")
	Equal(t, "tested", p.Plan(documents(p, `{"id":"a"}`)[0]).Writes[0].Dependence.Tested, []string{"a.b", "b"})
}

func TestASourceDeleteKeepsOnlyByAttribute(t *testing.T) {
	p := Pipeline(t, "write: merge\nversion: v\nif: {a: 1}\nelse: fail\nremove: b\nappend: {c: 1}\non_delete: delete\ndelete_when: {v: 1}")
	w := p.Plan(documents(p, `{"id":"a","v":1}`)[0]).Writes[0]
	Equal(t, "the write", fmt.Sprint(w.Op, w.MissFails, w.Remove), "delete false []")
	Equal(t, "its dependence", *w.Dependence, change.Dependence{ByAttribute: true})
}

func TestAKeyCannotBeBuiltOn(t *testing.T) {
	Refused(t, Pipeline(t, "once: {id: a}").Fit("", table).Impossible, "has id in remove, once or append")
}

func TestMistakesInDependentKeysFailWithTheirLine(t *testing.T) {
	const merge, unguarded = "write: merge\n", "guard: false\n"
	for text, cause := range map[string]string{
		"if: missing":        `line 1: if: "missing" is not one of exists, absent`,
		"if: [exists]":       "line 1: expected a single value",
		"if: {}":             "line 1: if: needs at least one field",
		"if: {.: 1}":         "needs paths that start with an attribute's name",
		"if: {_sluiceAt: 1}": "does not start with _sluice",
		"if:\n  a: '{b'":     "line 2: if.a: a brace",
		"service: {url: 'http://h'}\nif: {a: '{$reply}'}": "line 2: if.a: cannot read $reply",
		"remove: [a]":                                  "line 1: remove: needs write: merge",
		merge + "remove: [a.b]":                        `line 2: remove: "a.b" is not a top-level attribute`,
		"deep: true":                                   "line 1: deep: needs write: merge",
		"keep: 3":                                      "line 1: keep: needs append",
		"append: {a: 1}\nkeep: 0":                      "line 2: keep:",
		"append:\n  a: {b}":                            "line 2: append.a.b: has no value; put quotes",
		"append:\n  a: {b: {c: 1}}":                    "line 2: expected a single value",
		"write: delete\nonce: {a: 1}":                  "line 2: once: cannot go with write: delete",
		"set: {a: 1}\nonce: {a: 1}":                    "line 2: once.a: is named twice in one put: set has a too",
		merge + "append: {a: 1}\nremove: a":            "line 3: remove.a: is named twice in one merge",
		"write: update\nadd: {a: 1}\nappend: {a: 1}":   "line 3: append.a: is named twice in one update",
		"ttl: {attribute: a, after: 1d}\nonce: {a: 1}": "line 2: once.a: is named twice",
		unguarded + "if: absent":                       "line 2: if: cannot go with guard: false",
		unguarded + "if: {a: 1}":                       "line 2: if: cannot go with guard: false",
		unguarded + "once: {a: 1}":                     "line 2: once: cannot go with guard: false",
		unguarded + "append: {a: 1}":                   "line 2: append: cannot go with guard: false",
		unguarded + merge + "deep: true":               "line 2: write: merge cannot go with guard: false",
	} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, cause)
	}
}
