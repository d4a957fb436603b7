package main

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/emulator"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
)

// reading is a document. Its op names its route, and N differs in every one.
type reading struct {
	Op    string `json:"op"`
	PK    string `json:"pk"`
	SK    string `json:"sk"`
	Owner string `json:"owner"`
	N     int    `json:"n"`
	shard int
}

// mix is what a hot key and its quiet neighbours send.
type mix struct {
	name, pipeline string
	code           *pipeline.Code
	indexed        bool
	// hot gives the hot key's readings by their number. perSecond is how many it sends.
	hot func(number, perSecond int) reading
	// quiet is the ops that quiet keys take turns with.
	quiet []string
}

// In counted, each key has a counter of its own, and all of them add to one more.
const routes = `routes:
- {when: {op: put}, writes: [{pick: [pk, sk, owner, n]}]}
- {when: {op: twice}, writes: [{pick: [pk, sk, owner, n]}, {table: ` + otherTable + `, pick: [pk, sk, n]}]}
- {when: {op: merge}, writes: [{write: merge, pick: [pk, sk], set: {merged: "{n}"}}]}
- {when: {op: exists}, writes: [{write: merge, if: exists, pick: [pk, sk], set: {found: "{n}"}}]}
- {when: {op: add}, writes: [{write: update, set: {pk: "{pk}", sk: "{sk}"}, add: {count: 1}}]}
- when: {op: counted}
  writes:
  - {pick: [pk, sk, owner, n]}
  - {write: update, set: {pk: "{pk}", sk: total, last: "{n}"}, add: {count: 1}}
  - {write: update, set: {pk: all, sk: total}, add: {count: 1}}
`

var (
	putsAlone = mix{name: "Puts", hot: only("put"), quiet: []string{"put"}}
	everyOp   = []string{"counted", "merge", "add"}
	mixes     = []mix{
		{name: "Puts with counters, and merges", pipeline: routes, hot: revisiting("counted", 0, "merge"), quiet: everyOp},
		{name: "Each put with two counters", pipeline: routes, hot: only("counted"), quiet: []string{"counted"}},
		{name: "Puts, merges and `if: exists`", pipeline: routes, hot: revisiting("put", 0, "merge", "exists"), quiet: everyOp},
		{name: "The same, merged from another shard", pipeline: routes, hot: revisiting("put", 1, "merge", "exists"), quiet: everyOp},
		{name: "Puts and deletes from Go", code: &putsAndDeletes, hot: revisiting("put", 0, "delete"), quiet: []string{"put", "delete"}},
		{name: "Updates of distinct counters", pipeline: routes, hot: only("add"), quiet: everyOp},
		{name: "Puts to two tables, and merges", pipeline: routes, hot: revisiting("twice", 0, "merge"), quiet: everyOp},
		{
			name: "Puts with one index key, and merges", pipeline: routes, indexed: true,
			hot: spread(revisiting("put", 0, "merge")), quiet: everyOp,
		},
	}
)

// only gives each reading an item of its own.
func only(op string) func(int, int) reading {
	return func(number, _ int) reading {
		return reading{Op: op, PK: hotKey, SK: strconv.Itoa(number), Owner: hotKey}
	}
}

// revisiting is only, but for one reading in ten. That goes to a shard, for an item that was put five seconds before.
func revisiting(op string, shard int, revisits ...string) func(int, int) reading {
	return func(number, perSecond int) reading {
		earlier := number - 5*perSecond - 1
		if number%10 != 0 || earlier < 0 {
			return only(op)(number, perSecond)
		}
		r := only(revisits[number/10%len(revisits)])(earlier, perSecond)
		r.shard = shard
		return r
	}
}

// spread gives each item a partition key of its own, so that only the owner is hot.
func spread(hot func(int, int) reading) func(int, int) reading {
	return func(number, perSecond int) reading {
		r := hot(number, perSecond)
		r.PK = "order-" + r.SK
		return r
	}
}

var putsAndDeletes = pipeline.Code{Writes: func(_ context.Context, d record.Document) ([]change.Write, error) {
	var r reading
	err := json.Unmarshal(d.Data, &r)
	write := change.Write{Fields: item.Item{"pk": item.String(r.PK), "sk": item.String(r.SK), "n": item.Number(strconv.Itoa(r.N))}}
	if r.Op == "delete" {
		write.Op = change.Delete
	}
	return []change.Write{write}, err
}}

// tables has the numbers in each item.
type tables map[change.Target]map[string]int

// oneByOne is what the routes leave if each reading is applied alone.
func oneByOne(readings []reading) tables {
	want := tables{}
	at := func(table, pk, sk string) change.Target {
		return change.Target{Table: table, Key: item.Key{Partition: pk, Sort: sk}}
	}
	upsert := func(target change.Target) map[string]int {
		if want[target] == nil {
			want[target] = map[string]int{}
		}
		return want[target]
	}
	for _, r := range readings {
		own := at(targetTable, r.PK, r.SK)
		switch r.Op {
		case "put":
			want[own] = map[string]int{"n": r.N}
		case "twice":
			want[own], want[at(otherTable, r.PK, r.SK)] = map[string]int{"n": r.N}, map[string]int{"n": r.N}
		case "merge":
			upsert(own)["merged"] = r.N
		case "exists":
			if want[own] != nil {
				want[own]["found"] = r.N
			}
		case "add":
			upsert(own)["count"]++
		case "counted":
			total := upsert(at(targetTable, r.PK, "total"))
			want[own], total["count"], total["last"] = map[string]int{"n": r.N}, total["count"]+1, r.N
			upsert(at(targetTable, "all", "total"))["count"]++
		case "delete":
			delete(want, own)
		}
	}
	return want
}

// wrongIn counts the items that a site lacks, has with other numbers, or should not have.
func (want tables) wrongIn(ctx context.Context, s site) (int, error) {
	wrong := len(want)
	for _, table := range []string{targetTable, otherTable} {
		items, err := emulator.ItemsOf(ctx, s.Deployment, table)
		if err != nil {
			return 0, err
		}
		for _, stored := range items {
			key := item.Key{Partition: item.Text(stored["pk"]), Sort: item.Text(stored["sk"])}
			switch numbers, wanted := want[change.Target{Table: table, Key: key}]; {
			case !wanted:
				wrong++
			case maps.Equal(numbers, numbersIn(stored)):
				wrong--
			}
		}
	}
	return wrong, nil
}

func numbersIn(stored item.Item) map[string]int {
	numbers := map[string]int{}
	for name, value := range stored {
		if number, isNumber := value.(*types.AttributeValueMemberN); isNumber && !item.IsReserved(name) {
			numbers[name], _ = strconv.Atoi(number.Value) // Any other number shows as a wrong item.
		}
	}
	return numbers
}
