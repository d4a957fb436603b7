package patterns

import (
	"fmt"
	"testing"

	. "github.com/sluice/sluice/examples/internal/exampletest"
)

func TestAnOrderEndsAtItsFurthestStatus(t *testing.T) {
	t.Parallel()
	steps := []struct{ status, detail string }{{"placed", "total"}, {"paid", "payment"}, {"shipped", "carrier"}}
	random := Random()
	var events []Object
	var want Outcome
	for id := range 400 {
		order := Object{"pk": fmt.Sprint("ORDER#", id)}
		for _, step := range steps[:1+random.IntN(len(steps))] {
			event := Object{"id": id, "status": step.status, "placedAt": Minute(id), step.detail: random.IntN(100)}
			events = append(events, event)
			if random.IntN(10) == 0 {
				events = append(events, event)
			}
			order["status"], order[step.detail] = step.status, event[step.detail]
		}
		if order["status"] != "shipped" {
			order["openSince"] = Minute(id)
		}
		want.Items = append(want.Items, order)
	}
	Shuffle(random, events)
	worker := workerOf("order-status", "pk")
	worker.Indexes = []string{"openSince"}
	Run(t, worker, events, want.Check)
}
