package main

import (
	"fmt"
	"testing"
	"time"

	. "github.com/sluice/sluice/examples/internal/exampletest"
	"github.com/sluice/sluice/sluicetest"
)

func TestMain(m *testing.M) { Main(m, main) }

func TestThePageShowsWhatTheCommandPrints(t *testing.T) {
	t.Parallel()
	OnPage(t, "exact-visitors").CheckCommand(t, "./examples/exact-visitors")
}

// The views are spread over the shards, so two shards can see the same new visitor at once.
func TestEachVisitorCountsOnce(t *testing.T) {
	t.Parallel()
	random, eastern := Random(), time.FixedZone("", 9*60*60)
	views := []Object{{"page": "/0", "at": Minute(0)}}
	want := Outcome{DeadLetters: map[int]string{1: "a view needs page, visitor and at"}}
	visitorsOf := map[string]map[string]bool{}
	for range 400 {
		page, visitor, day := fmt.Sprint("/", random.IntN(3)), fmt.Sprint("v", random.IntN(50)), random.IntN(2)
		views = append(views, Object{"page": page, "visitor": visitor, "at": Minute(day*24*60 + random.IntN(24*60)).In(eastern)})
		pageDay := fmt.Sprintf("%s#2026-03-%02d", page, day+1)
		if visitorsOf[pageDay] == nil {
			visitorsOf[pageDay] = map[string]bool{}
		}
		visitorsOf[pageDay][visitor] = true
	}
	for pageDay, visitors := range visitorsOf {
		want.Items = append(want.Items, Object{"pk": pageDay, "visitors": len(visitors)})
		for visitor := range visitors {
			want.Items = append(want.Items, Object{"pk": "SEEN#" + pageDay + "#" + visitor})
		}
	}
	Run(t, sluicetest.Worker{Transform: transform, Key: "pk", Shards: 4}, views, want.Check)
}
