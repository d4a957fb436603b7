package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/pipeline"
	. "github.com/sluice/sluice/internal/testbed"
)

const (
	tracked = "write: update\ntrack: true\nset: {id: '{status}'}\nadd: {cents: '{cents}'}\n"
	openRow = `{"id":1,"status":"open","cents":5}`
	paidRow = `{"id":1,"status":"paid","cents":-7}`
)

// sale is a source row. The zero sale is no row.
type sale struct {
	id, cents int
	status    string
}

func (s sale) row() string {
	if s.id == 0 {
		return ""
	}
	return fmt.Sprintf(`{"id":%d,"status":%q,"cents":"%d"}`, s.id, s.status, s.cents)
}

func (s sale) image(name string) string {
	if s.id == 0 {
		return ""
	}
	return fmt.Sprintf(`,%q:{"id":{"N":"%d"},"status":{"S":%q},"cents":{"S":"%d"}}`, name, s.id, s.status, s.cents)
}

// saleChange gives the record of one change. Each time that it is sent, it has another copy number.
func saleChange(format string, step, copyNumber int, before, after sale) string {
	kind := 1
	if before.id == 0 {
		kind = 0
	} else if after.id == 0 {
		kind = 2
	}
	if format == "debezium" {
		event := debeziumChange([]string{"c", "u", "d"}[kind], step, before.row(), after.row())
		return strings.Replace(event, `"ts_ms":1,"source":{`, fmt.Sprintf(`"ts_ms":%d,"source":{"sequence":"[%[1]d]",`, copyNumber), 1)
	}
	images := before.image("OldImage") + after.image("NewImage")
	record := dynamoChange([]string{"INSERT", "MODIFY", "REMOVE"}[kind], 1772357400000+int64(step), images)
	return fmt.Sprintf(`{"eventID":"%d",%s`, copyNumber, record[1:])
}

func TestTrackedTotalsAreThoseOfTheRowsThatAreLeft(t *testing.T) {
	const file = `
types: {cents: number}
skip_when: {status: test}
unmatched: skip
routes:
  - when: {status: [open, paid]}
    writes:
      - {write: update, track: true, set: {id: "{status}"}, add: {rows: 1, cents: "{cents}"}}
      - {write: update, track: true, when: {cents: {above: 0}}, set: {id: positive}, add: {rows: 1, cents: "{cents}"}}
  - when: {status: refunded}
    writes: [{write: update, track: true, set: {id: lost}, add: {rows: 1, cents: "{cents}"}}]`
	statuses := []string{"open", "paid", "refunded", "test", "draft"}
	for seed := range uint64(8) {
		format := []string{"debezium", "dynamodb"}[seed%2]
		random := rand.New(rand.NewPCG(seed, 0))
		rows, records := map[int]sale{}, []string(nil)
		for step := range 80 {
			id := 1 + random.IntN(5)
			before, after := rows[id], sale{id: id, cents: 7*random.IntN(3) - 7, status: statuses[random.IntN(len(statuses))]}
			if before.id != 0 && random.IntN(5) == 0 {
				after = sale{}
			}
			rows[id] = after
			for copyNumber := range 1 + random.IntN(2) {
				records = append(records, saleChange(format, step, copyNumber, before, after))
			}
		}
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		var want []string
		for _, total := range []struct {
			id  string
			has func(sale) bool
		}{
			{"lost", func(s sale) bool { return s.status == "refunded" }},
			{"open", func(s sale) bool { return s.status == "open" }},
			{"paid", func(s sale) bool { return s.status == "paid" }},
			{"positive", func(s sale) bool { return s.cents > 0 && (s.status == "open" || s.status == "paid") }},
		} {
			count, cents := 0, 0
			for _, s := range rows {
				if total.has(s) {
					count, cents = count+1, cents+s.cents
				}
			}
			want = append(want, fmt.Sprintf(`{"cents":%d,"id":%q,"rows":%d}`, cents, total.id, count))
		}
		Virtual(t, Options{Pipeline: "format: " + format + file, Schema: keyedByID}, func(t *testing.T, b *Bed) {
			for batch := range slices.Chunk(records, 1+random.IntN(40)) {
				b.Deliver(batch...)
			}
			Equal(t, fmt.Sprint("the table of seed ", seed), b.Items(), want)
			b.WantLetters()
		})
	}
}

func TestTrackTakesBackTheOldRow(t *testing.T) {
	const (
		file      = "format: debezium\n" + tracked
		update    = "{write: update, track: true, set: {id: '{status}'}, add: {cents: '{cents}'}}"
		takenBack = `update {"id":"open"} add {"cents":-5}`
		byTable   = "format: debezium\nroutes: [{when: {source.table: users, op: u}, writes: [{}]}, " +
			"{when: {source.table: orders}, writes: [" + update + "]}]"
	)
	byCents := strings.Replace(file, "{status}", "all", 1)
	changed, deleted := debeziumChange("u", 1, openRow, paidRow), debeziumChange("d", 1, openRow, "")
	for _, test := range [][3]string{
		{file, debeziumChange("u", 1, paidRow, openRow), `update {"id":"paid"} add {"cents":7}; update {"id":"open"} add {"cents":5}`},
		{file, debeziumChange("r", 1, "", openRow), `update {"id":"open"} add {"cents":5}`},
		{file, debeziumChange("d", 1, `{"id":1,"status":"open","cents":0}`, ""), `update {"id":"open"} add {"cents":0}`},
		{byCents, debeziumChange("u", 1, `{"id":1,"cents":0}`, `{"id":1,"cents":6}`), `update {"id":"all"} add {"cents":6}`},
		{byCents, debeziumChange("u", 1, `{"id":1,"cents":0,"to":null}`, `{"id":1,"cents":6,"to":null}`), `update {"id":"all"} add {"cents":6}`},
		{byCents, debeziumChange("d", 1, `{"id":1,"cents":0,"whole":true}`, ""), `update {"id":"all"} add {"cents":0}`},
		{file + "ttl: {attribute: e, after: 1d}", deleted, takenBack},
		{file + "delete_when: {status: paid}", changed, takenBack},
		{file + "delete_when: {status: open}", deleted, "skipped"},
		{file + "skip_when: {op: [t, d]}", deleted, takenBack},
		{strings.Replace(file, "{status}", "{after.status}", 1), deleted, takenBack},
		{strings.Replace(file, "{status}", "{source.table}", 1), changed, `update {"id":"orders"} add {"cents":-12}`},
		{
			"format: debezium\nroutes: [{when: {op: d}, writes: [{write: delete}]}, {writes: [" + update + "]}]",
			deleted,
			takenBack + `; delete {"id":"1"}`,
		},
		{byTable, deleted, takenBack},
		{byTable, strings.Replace(debeziumChange("u", 1, "", `{"id":"x"}`), "orders", "users", 1), `put {"id":"x"}`},
		{"each: events\n" + file, `{"events":[` + deleted + `]}`, takenBack},
	} {
		Equal(t, test[0], build(t, test[0], test[1]), test[2])
	}
}

func TestTrackRefusesWhatItCannotTakeBack(t *testing.T) {
	const (
		debezium, dynamodb = "format: debezium\n" + tracked, "format: dynamodb\n" + tracked
		remedy             = "REPLICA IDENTITY to FULL in PostgreSQL, or binlog_row_image"
		toasted            = `{"id":1,"status":"open","cents":5,"note":"__debezium_unavailable_value"}`
	)
	created := debeziumChange("c", 1, "", openRow)
	for _, test := range [][]string{
		{debezium, debeziumChange("u", 1, "", openRow), "has no row in field before", remedy},
		{debezium + "when: {status: paid}", debeziumChange("u", 1, "", openRow), "has no row in field before"},
		{debezium, debeziumChange("u", 1, `{"id":1,"status":"paid"}`, openRow), "lacks the column cents", remedy},
		{debezium, debeziumChange("u", 1, toasted, toasted), "did not log the large column note", remedy},
		{debezium, debeziumChange("d", 1, toasted, ""), "did not log the large column note"},
		{debezium, debeziumChange("d", 1, "", ""), "field before is null", remedy},
		{debezium, debeziumChange("d", 1, `{"id":1,"shop":2}`, ""), "lacks the column status", remedy},
		{debezium, debeziumChange("d", 1, `{"id":1,"status":null,"cents":null}`, ""), "only the key", remedy},
		{debezium, debeziumChange("d", 1, `{"id":1,"status":"","cents":0,"on":"1970-01-01","ok":false}`, ""), "only the key"},
		{debezium, debeziumChange("u", 1, `{"id":1,"status":null,"cents":null}`, openRow), "only the key", remedy},
		{dynamodb, dynamoChange("MODIFY", 1, newImage), "no OldImage", "NEW_AND_OLD_IMAGES"},
		{dynamodb, dynamoChange("REMOVE", 1, ""), "no OldImage", "NEW_AND_OLD_IMAGES"},
		{dynamodb, dynamoChange("REMOVE", 1, oldImage), "in the old row", "field status is missing"},
		{debezium + "types: {cents: number}", debeziumChange("u", 1, `{"id":1,"status":"open","cents":"x"}`, openRow), "in the old row", "cents"},
		{debezium, strings.Replace(created, `,"lsn":1`, "", 1), "source has no position"},
		{debezium, strings.Replace(debeziumChange("r", 1, "", openRow), `"lsn":1`, `"snapshot":"incremental"`, 1), "incremental snapshot"},
		{debezium + "when: {tenant: a}", `{"tenant":"a",` + created[1:], "line 6 of the pipeline: when reads field tenant"},
		{debezium + "each: events\nwhen: {tenant: a}", `{"tenant":"a","events":[` + created + `]}`,
			"field tenant, which belongs to the change event"},
	} {
		Contains(t, build(t, test[0], test[1]), append(test[2:], "invalid: ")...)
	}
}

func TestAChangeSharesItsIdentityOnlyWithItsRepeats(t *testing.T) {
	identity := func(file, payload string) string {
		p := Pipeline(t, file)
		plan := p.Plan(documents(p, payload)[0])
		Check(t, plan.Err)
		return plan.Identity
	}
	const file = "format: debezium\n" + tracked
	changed := debeziumChange("u", 1, openRow, paidRow)
	first := identity(file, changed)
	// Claims store an identity, so a worker of the next release must compute the same.
	Equal(t, "the identity", first, "change:f1ef69a529b7b1c96e082857ce034533")
	Equal(t, "under other types", identity(file+"types: {id: string}", changed), first)
	Equal(t, "of a skipped row", identity(file+"skip_when: {status: paid}", changed), first)
	Equal(t, "of a later change with equal rows", identity(file, debeziumChange("u", 3, openRow, paidRow)) == first, false)
	Equal(t, "in another table", identity(file, strings.Replace(changed, "orders", "drafts", 1)) == first, false)
	Equal(t, "in a second snapshot", identity(file, debeziumChange("r", 2, "", openRow)), identity(file, debeziumChange("r", 1, "", openRow)))
	inserted := identity(file, debeziumChange("c", 1, "", openRow))
	Equal(t, "of another row", inserted == identity(file, debeziumChange("c", 1, "", paidRow)), false)
	Equal(t, "with the user's own", identity(file+"skip_when: {status: paid}\ndedupe: {by: source.lsn}", changed), "1")
	Equal(t, "the default window", Pipeline(t, file).Traits().DedupeFor, 24*time.Hour)
	Equal(t, "another window", Pipeline(t, file+"dedupe: {for: 2h}").Traits().DedupeFor, 2*time.Hour)
}

func TestMistakesInTrackFailWithTheirLine(t *testing.T) {
	const (
		file   = "format: debezium\n" + tracked
		update = "{write: update, track: true, add: {n: 1}}"
	)
	for text, cause := range map[string]string{
		tracked:                             "line 2: track: needs format: debezium",
		"format: debezium\ntrack: true":     "line 2: track: needs write: update",
		file + "max: {m: 1}":                "line 6: max: cannot go with track",
		file + "once: {m: 1}":               "line 6: once: cannot go with track",
		file + "if: exists":                 "line 6: if: cannot go with track",
		file + "on_delete: skip":            "line 6: on_delete: cannot go with track",
		file + "when: {op: c}":              "line 6: when: cannot read op",
		file + "skip_when: {op: r}":         "line 6: skip_when: cannot read op",
		file + "delete_when: {before.a: 1}": "line 6: delete_when: cannot read before.a",
		strings.Replace(file, "{status}", "{source.ts_ms | date}", 1):                          "line 4: set.id: cannot read source.ts_ms",
		strings.Replace(file, "{cents}", "{$reply.n}", 1) + "service: {url: 'http://h'}":       "line 5: add.cents: cannot read $reply",
		"format: dynamodb\nroutes:\n- when: {eventName: INSERT}\n  writes: [" + update + "]":   "write dynamodb.NewImage.eventName",
		"format: debezium\nroutes:\n- {when: {op: r}, writes: []}\n- writes: [" + update + "]": "line 3: routes.0.when: cannot read op",
	} {
		_, err := pipeline.Parse([]byte(text), "")
		Refused(t, err, cause)
	}
}
