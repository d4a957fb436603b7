package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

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
