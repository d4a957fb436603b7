package exhaustive

import (
	"slices"
	"strings"
	"testing"
)

// path is one way in which documents can have been delivered, and the state that it ends in.
type path struct {
	state *state
	batches
	// story tells it step by step, for a failure's message.
	story []string
	// cases is how many paths it stands for: all that have the same state and the same batches.
	cases int
}

// batches is how the documents came. The oracle needs it, as a write can be superseded only within its batch.
type batches struct {
	// starts has a bit for each document that was the first of its batch, and crashed for each whose batch met a crash.
	starts, crashed uint
}

// end is the position after the batch that a document came in.
func (b batches) end(position, documents int) int {
	for position++; position < documents && b.starts&(1<<position) == 0; {
		position++
	}
	return position
}

func (p path) then(s *state, step string) path {
	p.state, p.story = s, append(slices.Clip(p.story), step)
	return p
}

// paths is a set. Of those that have the same state and the same batches it keeps the first, which has the shortest story.
type paths []path

func (ps *paths) add(more ...path) {
	for _, p := range more {
		at := slices.IndexFunc(*ps, func(other path) bool { return other.state == p.state && other.batches == p.batches })
		if at < 0 {
			*ps = append(*ps, p)
		} else {
			(*ps)[at].cases += p.cases
		}
	}
}

func (p path) fail(t *testing.T, fault string) {
	alone := "go test ./test/exhaustive -run '^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$'"
	if *full {
		alone += " -full"
	}
	t.Fatalf("%s\nafter these steps:\n  %s\nrun it alone: %s", fault, strings.Join(p.story, "\n  "), alone)
}
