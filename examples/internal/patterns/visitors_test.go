package patterns

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/sluice/sluice/examples/internal/exampletest"
)

func TestASetHasEachVisitorOnce(t *testing.T) {
	t.Parallel()
	random := Random()
	var views []Object
	visitorsOf := map[string][]string{}
	for range 600 {
		page, visitor, day := fmt.Sprint("/", random.IntN(3)), fmt.Sprint("v", random.IntN(80)), random.IntN(2)
		views = append(views, Object{"page": page, "visitor": visitor, "at": Minute(day*24*60 + random.IntN(24*60))})
		pageDay := fmt.Sprintf("%s#2026-03-%02d", page, day+1)
		visitorsOf[pageDay] = append(visitorsOf[pageDay], visitor)
	}
	var want Outcome
	for pageDay, visitors := range visitorsOf {
		slices.Sort(visitors)
		want.Items = append(want.Items, Object{"pk": pageDay, "views": len(visitors), "visitors": slices.Compact(visitors)})
	}
	worker := workerOf("visitors", "pk")
	worker.Shards = 4
	Run(t, worker, views, want.Check)
}
