package patterns

import (
	"testing"

	. "github.com/sluice/sluice/examples/internal/exampletest"
)

func TestTotalsAreThoseOfTheOrdersThatAreLeft(t *testing.T) {
	t.Parallel()
	statuses := []string{"open", "paid", "shipped"}
	random := Random()
	rows := map[int]Object{}
	var changes []Object
	for lsn := range 900 {
		id := random.IntN(400)
		before, after, op := rows[id], Object{"id": id, "status": statuses[random.IntN(len(statuses))], "cents": random.IntN(5000)}, "u"
		switch {
		case before == nil:
			op = "c"
		case random.IntN(3) == 0:
			op, after = "d", nil
		}
		rows[id] = after
		changes = append(changes, Object{"op": op, "before": before, "after": after, "source": Object{"table": "orders", "lsn": lsn}})
		if lsn%100 == 99 {
			// A connector that restarts sends its last changes again.
			changes = append(changes, changes[len(changes)-10:]...)
		}
	}
	var want Outcome
	for _, status := range statuses {
		orders, cents := 0, 0
		for _, row := range rows {
			if row["status"] == status {
				orders++
				cents += row["cents"].(int)
			}
		}
		want.Items = append(want.Items, Object{"pk": "STATUS#" + status, "orders": orders, "cents": cents})
	}
	Run(t, workerOf("status-totals", "pk"), changes, want.Check)
}
