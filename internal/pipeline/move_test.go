package pipeline_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/emulator/front"
	. "github.com/sluice/sluice/internal/testbed"
)

// liveTable is a table of orders that gives an export and change records, as DynamoDB does.
type liveTable struct {
	orders  map[int]order
	records []string
}

type order struct {
	id, total int
	customer  string
}

func (o order) image() string {
	return fmt.Sprintf(`{"id":{"S":"%d"},"customer":{"S":%q},"total":{"N":"%d"}}`, o.id, o.customer, o.total)
}

func (l *liveTable) change(random *rand.Rand, step int) {
	next := order{id: random.IntN(8), total: step, customer: []string{"ada", "bo"}[random.IntN(2)]}
	name, images := "INSERT", `,"NewImage":`+next.image()
	old, exists := l.orders[next.id]
	l.orders[next.id] = next
	if exists {
		name, images = "MODIFY", images+`,"OldImage":`+old.image()
	}
	if exists && random.IntN(3) == 0 {
		name, images = "REMOVE", `,"OldImage":`+old.image()
		delete(l.orders, next.id)
	}
	at := 1_772_357_400_000 + int64(step)
	if random.IntN(2) == 0 { // The stream's precision can be changed at any time.
		at = at*1000 + 999
	}
	const change = `{"eventName":%q,"dynamodb":{"ApproximateCreationDateTime":%d,"Keys":{"id":{"S":"%d"}}%s}}`
	l.records = append(l.records, fmt.Sprintf(change, name, at, next.id, images))
}

func TestALiveTableMovesToANewKeyInAnyOrder(t *testing.T) {
	const streamStarts, exportAt, steps = 15, 25, 40
	file := string(Must(os.ReadFile("../../examples/dynamodb/pipeline.yaml"))(t))
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		live := liveTable{orders: map[int]order{}}
		for step := range steps {
			live.change(random, step)
			switch step {
			case streamStarts:
				live.records = nil
			case exportAt:
				for id := range 8 {
					if o, exists := live.orders[id]; exists {
						live.records = append(live.records, `{"Item":`+o.image()+`}`)
					}
				}
			}
		}
		var want []string
		for _, o := range live.orders {
			const moved = `{"customer":%q,"id":"%d","pk":"CUSTOMER#%[1]s","sk":"ORDER#%[2]d","total":%d}`
			want = append(want, fmt.Sprintf(moved, o.customer, o.id, o.total))
		}
		slices.Sort(want)
		records := slices.Concat(live.records, live.records[random.IntN(len(live.records)):])
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		Virtual(t, Options{Pipeline: file}, func(t *testing.T, b *Bed) {
			for batch := range slices.Chunk(records, 1+random.IntN(12)) {
				b.Deliver(batch...)
			}
			Equal(t, fmt.Sprint("the table of seed ", seed), b.Items(), want)
			b.WantLetters()
		})
	}
}

// changesOf gives each format's record of one change. A row is nil if there is none.
var changesOf = map[string]func(step int, old, next *order) string{
	"debezium": func(_ int, old, next *order) string {
		return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s}`, kindOf(old, next, "c", "u", "d"), old.row(), next.row())
	},
	"dms": func(_ int, old, next *order) string {
		return dmsChange(kindOf(old, next, "insert", "update", "delete"), cmp.Or(next, old).row(), old.row())
	},
	"dynamodb": func(step int, old, next *order) (images string) {
		for name, image := range map[string]*order{"OldImage": old, "NewImage": next} {
			if image != nil {
				images += fmt.Sprintf(",%q:%s", name, image.image())
			}
		}
		return dynamoChange(kindOf(old, next, "INSERT", "MODIFY", "REMOVE"), 1_772_357_400_000+int64(step), images)
	},
}

func kindOf(old, next *order, insert, update, remove string) string {
	switch {
	case old == nil:
		return insert
	case next == nil:
		return remove
	default:
		return update
	}
}

func (o *order) row() string {
	if o == nil {
		return "null"
	}
	return fmt.Sprintf(`{"id":"%d","customer":%q,"total":%d}`, o.id, o.customer, o.total)
}

func TestTheTableMirrorsTheRowsThatMatch(t *testing.T) {
	const routes = `
skip_when: {total: 0}
routes:
  - {when: {total: {above: 2}}, writes: [{%s, pick: total, set: {pk: "LARGE", sk: "{id}"}}]}
  - writes: [{pick: total, set: {pk: "{customer}", sk: "{id}"}}]`
	for seed := range uint64(36) {
		random := rand.New(rand.NewPCG(seed, 1))
		format := []string{"debezium", "dms", "dynamodb"}[seed%3]
		write := []string{"write: put", "once: {total2: 1}", "write: merge, deep: true"}[seed/3%3]
		rows, records := map[int]*order{}, []string{}
		for step := range 60 {
			id := 1 + random.IntN(6)
			next := &order{id: id, total: random.IntN(5), customer: []string{"ada", "bo"}[random.IntN(2)]}
			if rows[id] != nil && random.IntN(4) == 0 {
				next = nil
			}
			records, rows[id] = append(records, changesOf[format](step, rows[id], next)), next
		}
		var want []string
		for _, o := range rows {
			switch {
			case o == nil || o.total == 0:
			case o.total <= 2:
				want = append(want, fmt.Sprintf(`{"pk":%q,"sk":"%d","total":%d}`, o.customer, o.id, o.total))
			case strings.HasPrefix(write, "once"):
				want = append(want, fmt.Sprintf(`{"pk":"LARGE","sk":"%d","total":%d,"total2":1}`, o.id, o.total))
			default:
				want = append(want, fmt.Sprintf(`{"pk":"LARGE","sk":"%d","total":%d}`, o.id, o.total))
			}
		}
		slices.Sort(want)
		Virtual(t, Options{Pipeline: "format: " + format + fmt.Sprintf(routes, write)}, func(t *testing.T, b *Bed) {
			b.FailFirst(int64(random.IntN(4)), b.Commits, front.Fault{Code: front.Denied}) // The batch is then delivered again.
			for batch := range slices.Chunk(records, 1+random.IntN(12)) {
				b.DeliverUntilSettled(batch...)
			}
			Equal(t, fmt.Sprint("the table of seed ", seed, " from ", format, " with ", write), b.Items(), want)
			b.WantLetters()
		})
	}
}

func TestARepeatedChangeDoesNotLeaveItsRouteAgain(t *testing.T) {
	const in, out = `{"pk":"a","sk":"s","on":"yes"}`, `{"pk":"a","sk":"s","on":"no"}`
	leaves, returns := debeziumChange("u", 1, in, out), debeziumChange("u", 2, out, in)
	Virtual(t, Options{Pipeline: "format: debezium\nwhen: {'on': 'yes'}\ndedupe: {by: source.lsn}"}, func(_ *testing.T, b *Bed) {
		b.Deliver(leaves, returns)
		b.Deliver(leaves, returns)
		b.WantItems(`{"on":"yes","pk":"a","sk":"s"}`)
	})
}

func TestAColumnNamedLikeTheChangeRecordsFieldDoesNotHideTheTable(t *testing.T) {
	const orders = `
format: debezium
version: source.lsn
routes:
  - when: {source.table: orders}
    writes:
      - {set: {pk: "{source.table}#{id}", sk: s}, pick: [source]}
      - {write: update, track: true, set: {pk: total, sk: s}, add: {n: 1}}
unmatched: skip`
	change := func(lsn int, op, before, after string) string {
		return fmt.Sprintf(`{"op":%q,"source":{"table":"orders","lsn":%d},"before":%s,"after":%s}`, op, lsn, before, after)
	}
	Virtual(t, Options{Pipeline: orders}, func(_ *testing.T, b *Bed) {
		const web, unknown, gone = `{"id":1,"source":"web"}`, `{"id":2,"source":null}`, `{"id":3,"source":"app"}`
		b.Deliver(change(1, "c", "null", web), change(2, "c", "null", unknown), change(3, "c", "null", gone), change(4, "d", gone, "null"))
		b.WantItems(`{"pk":"orders#1","sk":"s","source":"web"}`, `{"pk":"orders#2","sk":"s","source":null}`, `{"n":2,"pk":"total","sk":"s"}`)
	})
	Virtual(t, Options{Pipeline: `{format: dms, set: {pk: "{metadata.table-name}", sk: s}, pick: [metadata]}`}, func(_ *testing.T, b *Bed) {
		b.Deliver(`{"data":{"metadata":"ours"},"metadata":{"record-type":"data","operation":"insert","table-name":"orders"}}`)
		b.WantItems(`{"metadata":"ours","pk":"orders","sk":"s"}`)
	})
}
