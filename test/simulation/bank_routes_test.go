package simulation

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluice/sluice/test/internal/model"
)

// route is one kind of the bank's documents, as the pipeline file says it and as the model does.
type route struct {
	name string
	// file is its one write. PROFILE stands for its profile's key, and SHADOW for that key in the second table.
	file   string
	writes func(routeFields) []model.Write
	// counts adds to totals, as every transaction does.
	counts bool
}

// routeFields is what a route reads of a document.
type routeFields struct {
	profile         key
	number, version int
	state           model.Item
}

func jsonOf(state model.Item) []byte {
	text, _ := json.Marshal(state) // Maps and numbers can always be marshalled.
	return text
}

// toProfile gives a write the document's profile, and has it set one attribute to the document's number.
func toProfile(w model.Write, attribute string) func(routeFields) []model.Write {
	return func(f routeFields) []model.Write {
		w := w
		w.Key = f.profile.in(mainTable)
		if attribute != "" {
			w.Set = model.Item{attribute: model.Number(f.number)}
		}
		return []model.Write{w}
	}
}

// toShadow gives a write the document's state and version.
func toShadow(w model.Write) func(routeFields) []model.Write {
	return func(f routeFields) []model.Write {
		w := w
		w.Key, w.Version, w.Set, w.ByAttribute = f.profile.in(copiesTable), int64(f.version), model.Item{"state": f.state}, true
		if w.Remove != nil {
			w.Set = nil
		}
		return []model.Write{w}
	}
}

func game(kind model.Kind) func(routeFields) []model.Write {
	return func(f routeFields) []model.Write {
		number := model.Number(f.number)
		w := model.Write{Kind: kind, Key: f.profile.in(mainTable)}
		w.Once, w.Append, w.Keep = model.Item{"first": number}, model.Item{"games": number}, 3
		if kind == model.Update {
			w.Key, w.Max = total(f.profile.sk), map[string]int64{"best": int64(f.version)}
		}
		return []model.Write{w}
	}
}

func has(attribute string) model.Dependence {
	return model.Dependence{Test: func(stored model.Item) bool { return stored[attribute] != nil }}
}

func removing(attribute string) model.Write {
	return model.Write{Kind: model.Merge, Remove: []string{attribute}}
}

var deepMerge = model.Write{Kind: model.Merge, Dependence: model.Dependence{Deep: true}}

var plainRoutes = []route{
	{"put", `set: {PROFILE, open: "{number}"}, pick: [pk]`, toProfile(model.Write{Kind: model.Put}, "open"), false},
	{"counted put", `set: {PROFILE, open: "{number}"}, pick: [pk]`, toProfile(model.Write{Kind: model.Put}, "open"), true},
	{"merge", `write: merge, set: {PROFILE, paid: "{number}"}, pick: [pk]`, toProfile(model.Write{Kind: model.Merge}, "paid"), true},
	{"remove", `write: merge, set: {PROFILE}, pick: [pk], remove: [open]`, toProfile(removing("open"), ""), false},
	{"delete", `write: delete, set: {PROFILE}`, toProfile(model.Write{Kind: model.Delete}, ""), false},
}

const gameKeys = `once: {first: "{number}"}, append: {games: "{number}"}, keep: 3`

var dependentRoutes = []route{
	{
		name: "create", file: `if: absent, set: {PROFILE, open: "{number}"}, pick: [pk]`,
		writes: toProfile(model.Write{
			Kind: model.Put, If: model.ExistsSkip, Dependence: model.Dependence{Test: func(stored model.Item) bool { return stored == nil }},
		}, "open"),
	},
	{
		name:   "ship",
		file:   `write: merge, if: {open: {present: true}}, else: fail, set: {PROFILE, shipped: "{number}"}, pick: [pk], remove: [open]`,
		writes: toProfile(model.Write{Kind: model.Merge, If: model.ExistsFail, Dependence: has("open"), Remove: []string{"open"}}, "shipped"),
	},
	{
		name: "purge", file: `write: delete, if: {shipped: {at_least: 0}}, set: {PROFILE}`,
		writes: toProfile(model.Write{Kind: model.Delete, If: model.ExistsSkip, Dependence: has("shipped")}, ""),
	},
	{name: "game", file: `write: merge, set: {PROFILE}, pick: [pk], ` + gameKeys, writes: game(model.Merge)},
	{name: "season", file: `set: {PROFILE}, pick: [pk], ` + gameKeys, writes: game(model.Put)},
	{
		name: "score", file: `write: update, table: TOTALS, set: {pk: "{sk}", sk: total}, max: {best: "{version}"}, ` + gameKeys,
		writes: game(model.Update),
	},
	{name: "report", file: `write: merge, deep: true, SHADOW`, writes: toShadow(deepMerge)},
	{name: "reports", file: `write: merge, deep: true, SHADOW`, writes: toShadow(deepMerge)},
	{name: "restate", file: `write: merge, SHADOW`, writes: toShadow(model.Write{Kind: model.Merge})},
	{name: "clear", file: `write: merge, remove: [state], SHADOW`, writes: toShadow(removing("state"))},
	{name: "reset", file: `SHADOW`, writes: toShadow(model.Write{Kind: model.Put})},
	{name: "retire", file: `write: delete, SHADOW`, writes: toShadow(model.Write{Kind: model.Delete})},
}

func (b *bank) pipelineFile() string {
	var file lines
	file.add(true, "retry: {attempts: %d, timeout: 1s, hold: %s}", attempts, b.hold)
	file.add(b.parking, "park_after: 300ms")
	file.add(b.rate, "rate: 40")
	file.add(b.repeats, "dedupe: {by: number}")
	if b.form == coded {
		return strings.Join(file, "\n")
	}
	const (
		receipt = `, {set: {pk: "receipt{number}", sk: receipt}, pick: [pk]}`
		counts  = `, {write: update, table: TOTALS, set: {pk: "{sk}", sk: total}, add: {n: 1}}` +
			`, {write: update, table: TOTALS, set: {pk: all, sk: total}, add: {n: 1}}`
	)
	file.add(true, "routes:")
	for _, r := range plainRoutes {
		file.add(true, "- {when: {op: %s}, writes: [{%s}%s]}", r.name, r.file, map[bool]string{true: counts}[r.counts])
	}
	for _, r := range dependentRoutes {
		file.add(true, "- {when: {op: %s}, writes: [{%s}%s%s]}", r.name, r.file, receipt, counts)
	}
	shadow := fmt.Sprintf("table: %s, pick: [pk, sk, state], version: version", b.copiesTable)
	return strings.NewReplacer("PROFILE", `sk: "{sk}"`, "SHADOW", shadow, "TOTALS", b.totalsTable).Replace(strings.Join(file, "\n"))
}
