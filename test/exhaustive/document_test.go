package exhaustive

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/sluice/sluice/test/internal/model"
)

const (
	job = "j"
	// shared is the attribute that nearly every write sets, each to another value, so that a wrong order shows.
	shared = "last"
	// total is the attribute that updates add to.
	total = "n"
)

// The cases are about theItem. A document that is to fail in part also writes to sideItem.
var theItem, sideItem = model.Key{Partition: "order-7", Sort: "item"}, model.Key{Partition: "side", Sort: "side"}

// kind is a write without its values, with the words that ask for it in a pipeline file.
type kind struct {
	model.Write
	yaml string
	// sets names what it sets beside an attribute of its own.
	sets string
}

var kinds = map[string]kind{
	"put":           {model.Write{Kind: model.Put, Key: theItem}, "write: put", shared},
	"putIfExists":   {model.Write{Kind: model.Put, Key: theItem, If: model.ExistsSkip}, "write: put, if: exists", shared},
	"merge":         {model.Write{Kind: model.Merge, Key: theItem}, "write: merge", shared},
	"mergeIfExists": {model.Write{Kind: model.Merge, Key: theItem, If: model.ExistsSkip}, "write: merge, if: exists", shared},
	"mergeElseFail": {model.Write{Kind: model.Merge, Key: theItem, If: model.ExistsFail}, "write: merge, if: exists, else: fail", shared},
	"delete":        {model.Write{Kind: model.Delete, Key: theItem}, "write: delete", ""},
	"update":        {model.Write{Kind: model.Update, Key: theItem}, "write: update", shared},
	// mergeApart shares no attribute with any other write.
	"mergeApart": {model.Write{Kind: model.Merge, Key: theItem}, "write: merge", ""},

	"putV1":    {model.Write{Kind: model.Put, Key: theItem, Version: 1}, "write: put", shared},
	"putV2":    {model.Write{Kind: model.Put, Key: theItem, Version: 2}, "write: put", shared},
	"putV3":    {model.Write{Kind: model.Put, Key: theItem, Version: 3}, "write: put", shared},
	"deleteV1": {model.Write{Kind: model.Delete, Key: theItem, Version: 1}, "write: delete", ""},
	"deleteV2": {model.Write{Kind: model.Delete, Key: theItem, Version: 2}, "write: delete", ""},
	"deleteV3": {model.Write{Kind: model.Delete, Key: theItem, Version: 3}, "write: delete", ""},

	"putSide":    {model.Write{Kind: model.Put, Key: sideItem}, "write: put", shared},
	"updateSide": {model.Write{Kind: model.Update, Key: sideItem}, "write: update", shared},
	// spoilSide stores text where updateSide adds, so that DynamoDB refuses that update.
	"spoilSide": {model.Write{Kind: model.Merge, Key: sideItem}, "write: merge", total},
}

// document is one record of the stream.
//
// Its name lists its writes, as in "put-update". With "id:" in front it has the one id that dedupe sees: two such
// documents are exact repeats if they make the same writes, and otherwise one is a corrected copy of the other.
// With "parked:" or "failed:" in front of that, the table throttles or refuses its writes to theItem when it first comes.
type document struct {
	model.Document
	name, route    string
	parked, failed bool
}

// parse reads documents' names, with commas between them.
func parse(names string) (documents []document) {
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' }) {
		documents = append(documents, newDocument(name, len(documents)))
	}
	return documents
}

func newDocument(name string, position int) document {
	d := document{name: name}
	name, d.parked = strings.CutPrefix(name, "parked:")
	name, d.failed = strings.CutPrefix(name, "failed:")
	route, hasID := strings.CutPrefix(name, "id:")
	d.route = route
	// Each update adds to a digit of its own, so a total shows how often each was added.
	own, amount := fmt.Sprint("doc", position), int64(1)<<(4*position)
	if hasID {
		d.ID, own, amount = "the id", route, 1<<32 // The bytes of an exact repeat cannot depend on its position.
	}
	fields := map[string]any{"jobId": job, "route": route, "id": d.ID}
	for i, name := range strings.Split(route, "-") {
		w := kinds[name].with(fmt.Sprint(own, string(rune('a'+i))), amount<<i)
		d.Writes = append(d.Writes, w)
		fields[fmt.Sprint("w", i)] = map[string]any{"pk": w.Key.Partition, "sk": w.Key.Sort, "set": w.Set, "add": w.Add[total], "v": w.Version}
	}
	text, _ := json.Marshal(fields, json.Deterministic(true)) // Text and numbers always marshal.
	d.Text = string(text)
	return d
}

func (k kind) with(own string, amount int64) model.Write {
	w := k.Write
	if w.Kind != model.Delete {
		w.Set = map[string]model.Value{strings.ReplaceAll(own, "-", "_"): model.Number(1)}
	}
	if k.sets != "" {
		w.Set[k.sets] = model.Text(own)
	}
	if w.Kind == model.Update {
		w.Add = map[string]int64{total: amount}
	}
	return w
}

// routesFor is the part of a pipeline file that gives each of the documents its writes.
func routesFor(documents []document) string {
	routes, updated := map[string]bool{}, map[string]bool{}
	for _, d := range documents {
		routes[d.route] = true
		for _, w := range d.Writes {
			for name := range w.Set {
				if w.Kind == model.Update {
					updated[name] = true
				}
			}
		}
	}
	var file strings.Builder
	file.WriteString("routes:\n- {when: {route: filler}, writes: [{pick: [pk, sk]}]}\n")
	for _, route := range slices.Sorted(maps.Keys(routes)) {
		fmt.Fprintf(&file, "- when: {route: %s}\n  writes:\n", route)
		for i, name := range strings.Split(route, "-") {
			k := kinds[name]
			keys := k.yaml + `, set: {pk: "{$.pk}", sk: "{$.sk}"}`
			if k.Kind != model.Delete {
				keys += ", item: $.set"
			}
			if k.Kind == model.Update {
				keys += `, add: {` + total + `: "{$.add}"}, pick: [` + strings.Join(slices.Sorted(maps.Keys(updated)), ", ") + "]"
			}
			if k.Version != 0 {
				keys += ", version: $.v"
			}
			fmt.Fprintf(&file, "  - {%s}\n", strings.ReplaceAll(keys, "$", fmt.Sprint("w", i)))
		}
	}
	return file.String()
}

func namesOf(documents []document) string {
	names := make([]string, len(documents))
	for i, d := range documents {
		names[i] = d.name
	}
	return strings.Join(names, ",")
}
