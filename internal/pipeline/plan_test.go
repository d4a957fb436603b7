package pipeline_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/transform"
)

var table = item.Schema{
	Key:     []item.KeyAttribute{{Name: "id", Type: "S"}},
	Indexed: []item.KeyAttribute{{Name: "rank", Type: "N", Sort: true}, {Name: "owner", Type: "S"}},
}

func documents(p *pipeline.Pipeline, payload string) []record.Document {
	position := record.Position{Shard: "s", Sequence: strings.Repeat("4", 56), Arrival: time.Unix(1_800_000_000, 0)}
	return p.Split(record.Record{Position: position, Data: []byte(payload)}).Documents
}

// build says what a payload's documents become, once the engine has checked their writes.
func build(t *testing.T, file, payload string) string {
	p := Pipeline(t, file)
	var outcomes []string
	for _, d := range documents(p, payload) {
		plan := p.Plan(d)
		outcomes = append(outcomes, describe(t, p, d, plan.Writes, plan.Err))
	}
	return strings.Join(outcomes, " | ")
}

func describe(t *testing.T, p *pipeline.Pipeline, d record.Document, writes []change.Write, err error) string {
	tables := func(name string) (transform.Table, error) { return transform.Table{Name: name, Schema: table}, nil }
	checked := Must(p.Traits().Check(d.Position, writes, tables))(t)
	err = cmp.Or(err, checked.Refusal)
	if err != nil {
		return "invalid: " + err.Error()
	}
	var described []string
	for _, c := range checked.Changes {
		words := []string{c.Op.String(), c.Table, readableVersion(c.Stamp.Version)}
		if c.IfExists {
			words = append(words, "if exists")
		}
		words = append(words, string(Must(item.JSON(c.Fields))(t)))
		for i, amounts := range []item.Item{c.Add, c.Max, c.Min, c.Union} {
			if len(amounts) > 0 {
				words = append(words, []string{"add", "max", "min", "union"}[i], string(Must(item.JSON(amounts))(t)))
			}
		}
		described = append(described, strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
	}
	return cmp.Or(strings.Join(described, "; "), "skipped")
}

// readableVersion undoes Decimal.Sortable for a number that is not negative.
func readableVersion(sortable string) string {
	if !strings.HasPrefix(sortable, "p") {
		return strings.Replace(sortable, "o", "v0", 1)
	}
	exponent, _ := strconv.Atoi(sortable[1:4])
	number, _ := item.ParseDecimal(fmt.Sprintf("0.%se%d", sortable[4:], exponent-500))
	return "v" + number.String()
}

func TestBuild(t *testing.T) {
	for _, test := range [][3]string{
		{"", `{"id":7,"rank":"007.50","owner":null,"_sluiceAt":"x"}`, `put {"id":"7","rank":7.5}`},
		{"item: data", `{"data":{"id":"a"},"other":1}`, `put {"id":"a"}`},
		{
			`set: {id: "N#{p.net}#{p.t}", t: "{p.t}", m: "{p}"}`,
			`{"p":{"net":"ci","t":5}}`,
			`put {"id":"N#ci#5","m":{"net":"ci","t":5},"p":{"net":"ci","t":5},"t":5}`,
		},
		{
			`set: {id: "{l[k8s.io/name]}-{xs[1]}", b: "{{x}}"}`,
			`{"l":{"k8s.io/name":"a"},"xs":[0,"b"]}`,
			`put {"b":"{x}","id":"a-b","l":{"k8s.io/name":"a"},"xs":[0,"b"]}`,
		},
		{`set: {a: "{b}", b: "{a}"}`, `{"id":"x","a":1,"b":2}`, `put {"a":2,"b":1,"id":"x"}`},
		{
			`set: {a: 007, b: 12345678901234567890123, c: true, d: "1"}`,
			`{"id":"x"}`,
			`put {"a":"007","b":12345678901234567890123,"c":true,"d":"1","id":"x"}`,
		},
		{`set: {a: "<{id}>"}`, `{"id":"{a}"}`, `put {"a":"<{a}>","id":"{a}"}`},
		{"each: es\nset: {g: '{group}'}", `{"group":"g","es":[{"id":"a"}]}`, `put {"g":"g","id":"a"}`},
		{"write: merge\nset: {c: '{absent}'}", `{"id":"a"}`, `merge {"id":"a"}`},
		{"delete_when: {m.op: [delete, purge]}", `{"id":"a","m":{"op":"purge"}}`, `delete {"id":"a"}`},
		{"delete_when: {op: delete, hard: true}", `{"id":"a","op":"delete"}`, `put {"id":"a","op":"delete"}`},
		{"skip_when: {n: 1}", `{"n":1.0}`, "skipped"},
		{"ttl: {attribute: e, from: at, unit: ms, after: 1h}", `{"id":"a","at":1000500}`, `put {"at":1000500,"e":4600,"id":"a"}`},
		{"ttl: {attribute: e, after: 1m}", `{"id":"a"}`, `put {"e":1800000060,"id":"a"}`},
	} {
		Equal(t, test[0], build(t, test[0], test[1]), test[2])
	}
}

func TestRefusalsNameTheField(t *testing.T) {
	nested := func(depth int) string {
		return `{"id":"a","x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}`
	}
	for _, test := range [][3]string{
		{"", `{"id":"a","x":{"y":NaN}}`, "field x.y: NaN"},
		{"", "{\"id\":\"a\",\"x\":\"\xff\"}", "field x: invalid UTF-8"},
		{"", `{"id":"a","x":"\ud800"}`, "field x"},
		{"", `{"id":"a","x":1,"x":2}`, "field x: duplicate"},
		{"", `[7,{"id":"a"}]`, "a number, not a JSON object"},
		{"", `{}`, "field id is missing"},
		{"", `{"id":""}`, "field id is the table's key and is empty"},
		{"", `{"id":null}`, "must be a string, not null"},
		{"", `{"id":1.5}`, "must be a string"},
		{"", `{"id":"` + strings.Repeat("é", 1025) + `"}`, "2050 bytes long"},
		{"", `{"id":"a","owner":""}`, "field owner is an index key and is empty"},
		{"", `{"id":"a","rank":"high"}`, "field rank is an index key and must be a number"},
		{"", `{"id":"a","x":[0,{"y":1e126}]}`, "field x[1].y is outside"},
		{"", `{"id":"a","x":1` + strings.Repeat("1", 38) + `}`, "field x has 39 significant digits"},
		{"", nested(33), "nested more than 32"},
		{"", `{"id":"a","x":"` + strings.Repeat("x", 409_500) + `"}`, "over DynamoDB's 400 KB; its largest field is x"},
		{"version: v", `{"id":"a"}`, "field v is missing"},
		{"version: v", `{"id":"a","v":"soon"}`, "field v is the version"},
		{`set: {id: "a{b}"}`, `{"b":{}}`, "field b is an object, and set.id needs"},
		{"item: d", `{"d":[]}`, "field d is a list"},
		{"ttl: {attribute: e, from: at}", `{"id":"a","at":1800000000000}`, "an epoch time in ms"},
	} {
		Contains(t, build(t, test[0], test[1]), "invalid: ", test[2])
	}
	Contains(t, build(t, "", nested(32)), "put ")
	Contains(t, build(t, "guard: false", `{"id":"a","x":"`+strings.Repeat("x", 409_500)+`"}`), "put ")
}

func TestJob(t *testing.T) {
	for _, test := range [][3]string{
		{"", `{"jobId":"a/ü"}`, "a/ü"},
		{"", `{"jobId":7}`, "7"},
		{"job: m.run", `{"m":{"run":"r"}}`, "r"},
		{"", "{\"jobId\":\"j\",\"x\":\"\xff\"}", "j"},
		{"", `{"jobId":{}}`, record.Unassigned},
		{"", `{"jobId":"` + strings.Repeat("j", 257) + `"}`, record.Unassigned},
		{"", `{`, record.Unassigned},
	} {
		p := Pipeline(t, test[0])
		Equal(t, test[1], p.Plan(documents(p, test[1])[0]).Job, test[2])
	}
}
