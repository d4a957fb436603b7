package main

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/sluice/sluice/examples/internal/exampletest"
	"github.com/sluice/sluice/sluicetest"
)

func TestMain(m *testing.M) { Main(m, main) }

func TestThePageShowsWhatTheCommandPrints(t *testing.T) {
	t.Parallel()
	OnPage(t, "sessions").CheckCommand(t, "./examples/sessions")
}

// The test draws the sessions first, and then clicks that make them up. So it never has to find a gap.
func TestClicksFallIntoTheirSessions(t *testing.T) {
	t.Parallel()
	const users, sessionsEach = 70, 10
	type arrival struct {
		user            string
		minute, clicked int
		tooOld          bool
	}
	random := Random()
	var arrivals []arrival
	want := Outcome{DeadLetters: map[int]string{}}
	for number := range users {
		user, now := fmt.Sprint("u", number), random.IntN(60)
		for count := 1; count <= sessionsEach; count++ {
			start, clicks := now, 1+random.IntN(6)
			arrivals = append(arrivals, arrival{user: user, minute: now, clicked: now})
			for range clicks - 1 {
				if random.IntN(4) == 0 {
					arrivals = append(arrivals, arrival{user: user, minute: now, clicked: start + random.IntN(now-start+1)})
					continue
				}
				now += 1 + random.IntN(30)
				arrivals = append(arrivals, arrival{user: user, minute: now, clicked: now})
			}
			if random.IntN(50) == 0 {
				arrivals = append(arrivals, arrival{user: user, minute: now, clicked: start - 1, tooOld: true})
			}
			item := Object{"pk": user, "sk": Minute(start), "start": Minute(start), "end": Minute(now), "clicks": clicks}
			if count == sessionsEach {
				item["sk"] = "LATEST"
			}
			want.Items = append(want.Items, item)
			now += 31 + random.IntN(20)
		}
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return a.minute - b.minute })
	var records []Object
	for _, a := range arrivals {
		records = append(records, Object{"user": a.user, "at": Minute(a.clicked)})
		if a.tooOld {
			want.DeadLetters[len(records)] = "the click is older than its user's latest session"
		}
	}
	Run(t, sluicetest.Worker{Transform: transform}, records, want.Check)
}
