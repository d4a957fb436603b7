package pipeline_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

// debeziumChange has null for an empty row.
func debeziumChange(op string, lsn int, before, after string) string {
	const event = `{"op":%q,"ts_ms":1,"source":{"table":"orders","lsn":%d},"before":%s,"after":%s}`
	return fmt.Sprintf(event, op, lsn, cmp.Or(before, "null"), cmp.Or(after, "null"))
}

const (
	oldImage, newImage = `,"OldImage":{"id":{"S":"a"},"n":{"N":"1"}}`, `,"NewImage":{"id":{"S":"b"},"n":{"N":"2"}}`
	byTimeToLive       = `{"userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},`
)

func TestOnDelete(t *testing.T) {
	const count = "write: update\nset: {id: all}\nadd: {n: '{n}'}\n"
	deleted := debeziumChange("d", 1, `{"id":"a","n":1}`, "")
	for _, test := range [][3]string{
		{"format: debezium\non_delete: delete", deleted, `delete {"id":"a"}`},
		{"format: debezium\non_delete: skip", deleted, "skipped"},
		{"format: debezium\non_delete: write", deleted, `put {"id":"a","n":1}`},
		{"format: debezium\n" + count + "on_delete: write", deleted, `update {"id":"all"} add {"n":1}`},
		{"format: debezium\n" + count + "on_delete: skip\nwhen: {op: d}", deleted, "skipped"},
		{"delete_when: {n: 0}\n" + count + "on_delete: skip", `{"n":0}{"n":1}`, `skipped | update {"id":"all"} add {"n":1}`},
		{
			"format: debezium\nwrite: merge\npick: id\nset: {last: '{op}'}\non_delete: write",
			debeziumChange("d", 1, `{"id":"a","n":null}`, ""),
			`merge {"id":"a","last":"d"}`,
		},
	} {
		Equal(t, test[0], build(t, test[0], test[1]), test[2])
	}
	keyOnly := debeziumChange("d", 1, `{"id":"a","n":0}`, "")
	Contains(t, build(t, "format: debezium\non_delete: write", keyOnly), "invalid: ", "REPLICA IDENTITY")
	Contains(t, build(t, "format: dynamodb\non_delete: write", dynamoChange("REMOVE", 1, "")), "invalid: ", "NEW_AND_OLD_IMAGES")
	Equal(t, "deletes", Pipeline(t, "format: debezium\non_delete: write").Traits().Deletes, false)
}

func TestExpiredItemsAreArchived(t *testing.T) {
	story{
		file: "format: dynamodb\nunmatched: skip\n" +
			"routes: [{when: {userIdentity.principalId: dynamodb.amazonaws.com}, writes: [{on_delete: write}]}]",
		documents: []string{
			dynamoChange("INSERT", 1, newImage),
			byTimeToLive + dynamoChange("REMOVE", 2, oldImage)[1:],
			dynamoChange("REMOVE", 3, strings.Replace(newImage, "New", "Old", 1)),
		},
		items: []string{`{"id":"a","n":1}`},
	}.check(t)
}

func TestAnUpdateThatOnlyDeletesReachIsMade(t *testing.T) {
	const update = "{write: update, set: {id: all}, add: {n: -1}}"
	route := func(when string) string { return "routes: [{when: " + when + ", writes: [" + update + "]}]" }
	after := func(earlier string) string {
		return "routes: [{when: " + earlier + ", writes: []}, {writes: [" + update + "]}]"
	}
	removed := dynamoChange("REMOVE", 1, `,"OldImage":{"id":{"S":"a"},"n":{"N":"1"}}`)
	signup := dynamoChange("REMOVE", 1, `,"OldImage":{"eventName":{"S":"signup"}}`)
	deleted := debeziumChange("d", 1, `{"id":"a","n":1}`, "")
	for _, test := range []struct {
		format, file, payload string
		made                  bool
	}{
		{"debezium", route("{op: d, n: 1}"), deleted, true},
		{"debezium", route("{after: {present: false}}"), deleted, true},
		{"debezium", route("{after: null}"), deleted, true},
		{"debezium", "when: {op: d}\nwrite: update\nset: {id: all}\nadd: {n: -1}", deleted, true},
		{"debezium", after("{op: [c, r, u]}"), deleted, true},
		{"debezium", after("{op: [c, r, u], n: 1}"), deleted, false},
		{"debezium", route("{op: [u, d]}"), deleted, false},
		{"debezium", route("{n: 1}"), deleted, false},
		{"dynamodb", route("{eventName: REMOVE}"), removed, true},
		{"dynamodb", route("{dynamodb.NewImage: {present: false}}"), removed, true},
		{"dynamodb", route("{userIdentity.type: Service}"), byTimeToLive + removed[1:], true},
		{"dynamodb", route("{userIdentity: {present: false}}"), removed, false},
		{"dynamodb", route("{eventName: signup}"), signup, false},
	} {
		want := map[bool]string{true: `update {"id":"all"} add {"n":-1}`, false: "skipped"}[test.made]
		Equal(t, test.file, build(t, "format: "+test.format+"\n"+test.file, test.payload), want)
	}
}

func TestAnUpdateBesideADelete(t *testing.T) {
	const (
		update    = "{write: update, set: {id: all}, add: {n: -1}}"
		both      = "writes: [{write: delete}, " + update + "]"
		onlyItem  = `delete {"id":"a"}`
		withCount = onlyItem + `; update {"id":"all"} add {"n":-1}`
	)
	for routes, want := range map[string]string{
		"{when: {op: [c, u]}, writes: []}, {" + both + "}":                                                     withCount,
		"{when: {source.table: orders, op: [c, u]}, writes: []}, {when: {source.table: orders}, " + both + "}": withCount,
		"{when: {op: [u, d]}, writes: [{write: delete, when: {op: d}}, " + update + "]}":                       onlyItem,
		// These have counted the row when it was cancelled.
		"{when: {status: cancelled}, " + both + "}":                                       onlyItem,
		"{when: {op: t}, writes: []}, {when: {status: open}, writes: []}, {" + both + "}": onlyItem,
	} {
		deleted := debeziumChange("d", 1, `{"id":"a","status":"cancelled"}`, "")
		Equal(t, routes, build(t, "format: debezium\nroutes: ["+routes+"]", deleted), want)
	}
}

func TestWhichItemsAChangeVacates(t *testing.T) {
	const deleteOld, putNew = `delete v1000 {"id":"a"}`, `put v1000 {"id":"b","n":2}`
	for file, want := range map[string]string{
		"when: {n: {above: 0}}":         deleteOld + "; " + putNew,
		"when: {n: 1}":                  deleteOld,
		"when: {n: 2}":                  putNew,
		"on_delete: skip":               putNew,
		"on_delete: write":              putNew,
		"if: absent":                    putNew,
		"if: absent\non_delete: delete": deleteOld + "; " + putNew,
		"once: {first: 1}":              deleteOld + "; " + putNew,
	} {
		Equal(t, file, build(t, "format: dynamodb\n"+file, dynamoChange("MODIFY", 1, oldImage+newImage)), want)
	}
}

func TestAnItemStaysAndMovesInsideATransaction(t *testing.T) {
	same := strings.Replace(oldImage, "Old", "New", 1)
	s := story{
		file:      "format: dynamodb\nroutes: [{writes: [{}, {write: update, set: {id: log}, add: {n: 1}, append: {ids: '{id}'}}]}]",
		documents: []string{dynamoChange("INSERT", 1, same), dynamoChange("MODIFY", 2, oldImage+same)},
		items:     []string{`{"id":"a","n":1}`, `{"id":"log","ids":["a","a"],"n":2}`},
	}
	s.check(t)
	s.documents = append(s.documents, dynamoChange("MODIFY", 3, oldImage+newImage))
	s.items = []string{`{"id":"b","n":2}`, `{"id":"log","ids":["a","a","b"],"n":3}`}
	s.check(t)
}

func TestMistakesInOnDeleteFailWithTheirLine(t *testing.T) {
	for text, cause := range map[string]string{
		"format: debezium\nwrite: merge\nappend: {a: 1}": "line 3: append: needs on_delete",
		"delete_when: {gone: true}\nappend: {a: 1}":      "line 2: append: needs on_delete",
		"on_delete: skip":                   "line 1: on_delete: needs format: debezium",
		"format: debezium\non_delete: keep": `line 2: on_delete: "keep" is not one of delete, write, skip`,
		"format: debezium\nwrite: update\nadd: {n: 1}\non_delete: delete": "line 4: on_delete: delete cannot go with write: update",
	} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, cause)
	}
}
