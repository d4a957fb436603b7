package simulation

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/test/internal/model"
)

// lines collects the lines of a pipeline file, or the members of a mapping or a list.
type lines []string

func (l *lines) add(wanted bool, format string, arguments ...any) {
	if wanted {
		*l = append(*l, fmt.Sprintf(format, arguments...))
	}
}

func (l lines) inline() string { return strings.Join(l, ", ") }

// pipelineFile makes the writes that design.writes states, unless Go code makes them.
func (w *workload) pipelineFile(r revision) string {
	var file lines
	file.add(true, "retry: {attempts: %d, timeout: 1s, hold: %s}", attempts, w.hold)
	file.add(w.parking, "park_after: 300ms")
	file.add(w.rate, "rate: 400")
	file.add(w.each, "each: all")
	file.add(!r.guard, "guard: false")
	file.add(w.counters || w.repeats, `dedupe: {by: '{event | default ""}', for: %s}`, dedupeFor)
	file.add(w.service, `service: {url: "http://127.0.0.1/", method: POST, concurrency: 3, timeout: 2s}`)
	file.add(w.form != coded && w.mode == versions, "version: number")
	switch w.form {
	case flat:
		file = append(file, w.mainKeys(r)...)
		file.add(w.mode == merges, "write: merge")
		file.add(r.deletes, "delete_when: {op: delete}\nskip_when: {op: skip}")
		file.add(!r.deletes, "skip_when: {op: [skip, delete]}")
	case routed:
		file.add(true, "unmatched: skip\nroutes:\n- {when: {op: skip}, writes: []}")
		for _, c := range w.routes() {
			writes := w.routeWrites(c, r)
			file.add(len(writes) > 0, "- {when: {op: %s}, writes: [%s]}", c.route(), writes.inline())
		}
	case coded:
	}
	return strings.Join(file, "\n")
}

// routes has a content for each route that the workload needs. So a pipeline declares no kind of write that it never makes.
func (w *workload) routes() (routes []*content) {
	known := map[string]bool{"": true, string(opSkip): true}
	for _, d := range w.documents {
		if !known[d.route()] {
			known[d.route()], routes = true, append(routes, d.content)
		}
	}
	return routes
}

const (
	ttlKey      = "ttl: {attribute: expires, from: until, optional: true}"
	keyOfItem   = `pk: "{data.pk}", sk: "{data.sk}"`
	totalUpdate = `{table: %s, write: update, set: {pk: "%s", sk: total}, add: {sum: %s, %s}%s}`
)

// mainKeys shape a put or a merge of the main table.
func (w *workload) mainKeys(r revision) lines {
	keys := lines{"item: data"}
	keys.add(r.extra, "set: {extra: x}")
	keys.add(w.expiry, ttlKey)
	return keys
}

func (w *workload) routeWrites(c *content, r revision) (writes lines) {
	var digits lines
	for i := 0; i*digitsInAttribute <= int(w.digits); i++ {
		digits.add(true, `%[1]s: "{%[1]s}"`, digitAttribute(i))
	}
	main := w.mainKeys(r)
	main.add(c.op != opPut, "write: merge")
	main.add(c.condition != model.Always, "if: exists")
	main.add(c.condition == model.ExistsFail, "else: fail")
	var update lines
	update.add(true, `write: update, set: {%s, shared: "{sets}"}, add: {%s}`, keyOfItem, digits.inline())
	update.add(w.expiry, ttlKey)

	switch c.op {
	case opDelete:
		writes.add(r.deletes, "{write: delete, set: {%s}}", keyOfItem)
		writes.add(r.deletes && w.copies, "{write: delete, table: %s, set: {%s}}", w.copiesTable, keyOfItem)
		return writes
	case opTally:
		writes.add(r.updates, totalUpdate, w.totalsTable, "{total}", `"{amount}"`, digits.inline(), "")
		return writes
	case opPut, opMerge:
		writes.add(true, "{%s}", main.inline())
		writes.add(w.copies, "{table: %s, item: data, omit: [poison, shared]}", w.copiesTable)
	default:
		writes.add(c.op == opMergeUpdate, "{%s}", main.inline())
		writes.add(r.updates, "{%s}", update.inline())
		writes.add(c.op == opUpdateMerge, "{%s}", main.inline())
	}
	const others = `, max: {high: "{number}"}, union: {keys: "{data.sk}"}`
	writes.add(w.counters && r.updates, totalUpdate, w.totalsTable, "{total}", `"{amount}"`, digits.inline(), others)
	writes.add(w.counters && r.updates, totalUpdate, w.totalsTable, "job {jobId}", "1", digits.inline(), "")
	return writes
}

var numberOfDocument = regexp.MustCompile(`"number":(\d+)`)

// code is the Go transform, or nil if the pipeline file makes the writes.
func (s *simulation) code(r revision) *pipeline.Code {
	if s.form != coded {
		return nil
	}
	transform := func(ctx context.Context, d record.Document) (writes []change.Write, _ error) {
		match := numberOfDocument.FindSubmatch(d.Data)
		if match == nil {
			return nil, errors.New("it has no number")
		}
		if err := s.call(ctx, d.Data); err != nil {
			return nil, err
		}
		number, _ := strconv.Atoi(string(match[1])) // It is all digits.
		c := s.contents[number]
		if c.flaw == invalid {
			return []change.Write{{Fields: item.Item{"pk": item.String(c.key.pk)}}}, nil
		}
		for _, w := range s.writes(c, r) {
			writes = append(writes, s.asked(w))
		}
		return writes, nil
	}
	return &pipeline.Code{Writes: transform, Concurrency: 3, Version: fmt.Sprint(r)}
}

var opOfKind = [...]change.Op{model.Put: change.Put, model.Merge: change.Merge, model.Delete: change.Delete, model.Update: change.Update}

// asked turns a write of the model into one of a Go transform.
func (d design) asked(w model.Write) change.Write {
	asked := change.Write{
		Op:       opOfKind[w.Kind],
		Table:    map[string]string{copiesTable: d.copiesTable, totalsTable: d.totalsTable}[w.Key.Table],
		Fields:   item.Item{"pk": item.String(w.Key.Partition), "sk": item.String(w.Key.Sort)},
		IfExists: w.If != model.Always, MissFails: w.If == model.ExistsFail, Remove: w.Remove,
	}
	for name, value := range w.Set {
		if number, isNumber := value.(model.Number); isNumber {
			asked.Fields[name] = numberValue(name, int64(number))
		} else {
			asked.Fields[name] = item.String(fmt.Sprint(value))
		}
	}
	if w.Refused {
		asked.Fields["poison"] = item.String(poisonText)
	}
	if w.Version != 0 {
		version, _ := item.ParseDecimal(strconv.FormatInt(w.Version, 10)) // It is all digits.
		asked.Version = version.Sortable()
	}
	if w.Kind == model.Update {
		asked.Counters = change.Counters{Add: item.Item{}, Max: item.Item{}, Union: item.Item{}}
	}
	for name, amount := range w.Add {
		asked.Add[name] = numberValue(name, amount)
	}
	for name, amount := range w.Max {
		asked.Max[name] = numberValue(name, amount)
	}
	for name, member := range w.Union {
		asked.Union[name] = item.String(member)
	}
	return asked
}

// numberValue is a number of the model as it is stored. The model has only whole numbers, so it keeps "sum" in cents.
func numberValue(attribute string, number int64) item.Value {
	if attribute == "sum" {
		return item.Number(fmt.Sprint(number, "e-2"))
	}
	return item.Number(strconv.FormatInt(number, 10))
}
