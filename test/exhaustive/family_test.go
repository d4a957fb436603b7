package exhaustive

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/deployment"
	. "github.com/sluice/sluice/internal/testbed"
)

var (
	full       = flag.Bool("full", false, "add each family's further sequences, and crash everywhere unless a write is parked")
	mostFaults = flag.Int("faults", 5, "how many failing sequences each family reports")
)

// family is sequences of documents that share a pipeline, and the documents that come before each.
type family struct {
	// settings is a line of the pipeline file.
	settings string
	before   string
	// sequences has the shortest first, and more has those that only -full runs.
	sequences, more []string
	// longest is where to crash in a sequence of three writes. The default is nowhere.
	// A sequence of two gets the next level, and a single write gets all.
	longest crashing
}

func (f family) run(t *testing.T) {
	if len(f.chosen()) == 0 {
		return
	}
	t.Run("after="+cmp.Or(f.before, "nothing"), func(t *testing.T) {
		if *full {
			t.Parallel()
		}
		e := f.engine(t)
		explorers := map[crashing]*explorer{}
		var tried, failed []string
		cases := 0
		for _, sequence := range f.chosen() {
			// A sequence that has a failing one inside it would most likely report the same fault again.
			repeats := slices.ContainsFunc(failed, func(part string) bool { return includes(sequence, part) })
			if len(failed) >= *mostFaults || repeats || slices.Contains(tried, sequence) {
				continue
			}
			where := f.crashing(sequence)
			if explorers[where] == nil {
				explorers[where] = newExplorer(e, len(parse(f.before)), where)
			}
			passed := t.Run(sequence, func(t *testing.T) {
				tried = append(tried, sequence)
				cases += explorers[where].check(t, parse(f.before+","+sequence))
			})
			if !passed {
				failed = append(failed, sequence)
			}
		}
		t.Logf("%s: %d sequences, %d cases, %d runs", t.Name(), len(tried), cases, len(e.runs))
	})
}

func (f family) chosen() []string {
	if *full {
		return slices.Concat(f.sequences, f.more)
	}
	return f.sequences
}

func (f family) crashing(sequence string) crashing {
	// Whatever follows a parked write is parked too, and each crash leaves another set of parcels. With a crash at every
	// call of three writes, their states outgrow a machine's memory.
	behindParked := strings.Contains(f.before, "parked:")
	switch writes := 1 + strings.Count(sequence, ",") + strings.Count(sequence, "-"); {
	case writes == 1, *full && (writes == 2 || !behindParked):
		return everywhere
	case writes == 2:
		return f.longest + 1
	default:
		return f.longest
	}
}

func (f family) engine(t *testing.T) *engine {
	var documents []document
	for _, sequence := range f.chosen() {
		documents = append(documents, parse(f.before+","+sequence)...)
	}
	parking := "park_after: 200ms\n" + routesFor(documents)
	file := parking + f.settings
	if f.settings == "park_after: off" {
		file = routesFor(documents) + f.settings
	}
	e := newEngine(t, Pipeline(t, file))
	if f.settings == "guard: false" || f.settings == "park_after: off" {
		e.guarded = deployment.New(e.bed.AWS, settings, Pipeline(t, parking))
	}
	return e
}

// includes reports whether a sequence has all the documents of another, in their order.
func includes(sequence, part string) bool {
	wanted := strings.Split(part, ",")
	for name := range strings.SplitSeq(sequence, ",") {
		if len(wanted) > 0 && name == wanted[0] {
			wanted = wanted[1:]
		}
	}
	return len(wanted) == 0
}

// exactly is every sequence of so many names.
func exactly(length int, names []string) []string {
	if length == 1 {
		return names
	}
	return joined(exactly(length-1, names), ",", names)
}

// upTo is every sequence of at most so many names, the shortest first.
func upTo(length int, names []string) (sequences []string) {
	for shorter := range length {
		sequences = append(sequences, exactly(shorter+1, names)...)
	}
	return sequences
}

// joined is each of firsts followed by each of seconds.
func joined(firsts []string, separator string, seconds []string) (pairs []string) {
	for _, first := range firsts {
		for _, second := range seconds {
			pairs = append(pairs, first+separator+second)
		}
	}
	return pairs
}
