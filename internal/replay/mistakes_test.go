package replay_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/replay"
	. "github.com/sluice/sluice/internal/testbed"
	"github.com/sluice/sluice/internal/verify"
)

var (
	firstMistake = flag.Uint64("seed", 0, "the first seed with which a random mistake is made and undone")
	mistakes     = flag.Uint64("seeds", 60, "the number of such seeds")
)

// choices has, for each of four routes, the writes that it may have. A mistake is another choice for one route.
var choices = [4][]string{
	{
		"", "pick: [a], KEY", "pick: [a], OTHER", "pick: [a, b], KEY", "version: a, pick: [a], KEY", "version: b, pick: [a], KEY",
		"if: exists, pick: [a], KEY", "if: absent, pick: [a], KEY", "write: merge, pick: [a], KEY",
	},
	{
		"", "write: merge, pick: [b], KEY", "write: merge, pick: [b], OTHER", "write: merge, remove: [a], pick: [b], KEY",
		"write: merge, if: exists, pick: [b], KEY", "write: merge, if: exists, pick: [b], OTHER", "write: merge, pick: [a, b], KEY",
	},
	{"", "write: delete, KEY", "write: delete, OTHER", "write: delete, version: a, KEY", "write: merge, pick: [op], KEY"},
	{
		"", `add: {n: "{a}"}, TOTAL`, `add: {n: "{b}"}, TOTAL`, `add: {m: "{b}"}, TOTAL`, `max: {n: "{b}"}, TOTAL`,
		`add: {n: "{a}"}, min: {m: "{a}"}, union: {u: "{b}"}, TOTAL`, `write: update, add: {n: "{a}"}, set: {pk: "{other}", sk: t, last: "{b}"}`,
	},
}

func pipelineOf(chosen [4]int) string {
	keys := strings.NewReplacer(
		"KEY", `set: {pk: "{key}", sk: s}`, "OTHER", `set: {pk: "{other}", sk: s}`, "TOTAL", `write: update, set: {pk: "{key}", sk: t}`,
	)
	text := "routes:\n"
	for op, choice := range chosen {
		write := choices[op][choice]
		if write != "" {
			write = "{" + keys.Replace(write) + "}"
		}
		text += fmt.Sprintf("  - {when: {op: %d}, writes: [%s]}\n", op, write)
	}
	return text
}

// mistake is two pipelines, and the batches that come before the wrong one, under it, after it, and after its replay.
type mistake struct {
	right, wrong              string
	before, after, afterwards []string
	during                    [2][]string
}

func newMistake(random *rand.Rand) mistake {
	var right [4]int
	for op := range right {
		right[op] = random.IntN(len(choices[op]))
	}
	wrong, op := right, random.IntN(len(right))
	wrong[op] = (right[op] + 1 + random.IntN(len(choices[op])-1)) % len(choices[op])
	batch := func() (documents []string) {
		for range 1 + random.IntN(3) {
			route := []int{op, random.IntN(len(right))}[random.IntN(2)]
			documents = append(documents, fmt.Sprintf(`{"op":%d,"key":"%d","other":"%d","a":%d,"b":%d}`,
				route, random.IntN(2), random.IntN(3), 1+random.IntN(5), 1+random.IntN(5)))
		}
		return documents
	}
	return mistake{pipelineOf(right), pipelineOf(wrong), batch(), batch(), batch(), [2][]string{batch(), batch()}}
}

// tableWithout is what the right pipeline alone makes. No audit may find fault with that table, and no replay may change it.
func (m mistake) tableWithout(t *testing.T) (items []string) {
	Virtual(t, Options{Pipeline: m.right}, func(t *testing.T, b *Bed) {
		b.Flow(m.before...)
		time.Sleep(time.Hour)
		since := b.Flow(slices.Concat(m.during[0], m.during[1], m.after, m.afterwards)...)[0].Position.Arrival
		items = b.Items()
		for _, period := range []record.Period{{}, {Since: since}} {
			audit := Must(verify.Verify{Deployment: b.Deployment, Stream: b.OpenStream(), Period: period}.Run(t.Context()))(t)
			Equal(t, "what verify finds in a right table", Collect(t, audit.Findings.All()), nil)
			audit.Close()
			undo(b, "", replay.Replay{Period: period})
			b.WantItems(items...)
		}
	})
	return items
}

func TestAReplayThatSaysItIsExactIs(t *testing.T) {
	run, exact := 0, 0
	// The first seeds have rare shapes.
	seeds := []uint64{
		68, 416, 791, 829, 916, 952, 1047, 1077, 1222, 1486, 1625, 1668, 1704, 4161, 5109, 6311, 7286, 7721, 7880, 8296, 8314, 8325, 8447,
	}
	for seed := range *mistakes {
		seeds = append(seeds, *firstMistake+seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := newMistake(rand.New(rand.NewPCG(seed, 0)))
			t.Logf("right %swrong %s%v\n%v\n%v\n%v", m.right, m.wrong, m.before, m.during, m.after, m.afterwards)
			want := m.tableWithout(t)
			run++
			Virtual(t, Options{Pipeline: m.right}, func(_ *testing.T, b *Bed) {
				b.Flow(m.before...)
				time.Sleep(time.Hour)
				b.Deploy(m.wrong)
				b.Flow(m.during[0]...)
				middle := b.Flow(m.during[1]...)[0].Position.Arrival
				b.Deploy(m.right)
				b.Flow(m.after...)
				firstPeriod := []record.Period{{}, {Since: middle}, {Until: middle}}[seed%3]
				for _, period := range []record.Period{firstPeriod, {}} {
					if !undo(b, m.wrong, replay.Replay{Period: period}).IsExact() {
						return
					}
				}
				exact++
				b.Flow(m.afterwards...)
				b.WantItems(want...)
			})
		})
	}
	t.Logf("%d of %d replays were exact", exact, run)
	if run >= 50 && exact < run*2/3 {
		t.Error("too few replays were exact")
	}
}
