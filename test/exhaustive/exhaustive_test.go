// Package exhaustive holds the engine to the reference model on every small case. It uses no random numbers.
//
// A case is a sequence of documents, a split of it into batches, a moment for the drain of its parcel, and the calls at
// which workers are killed. There are far too many to run each from its start, so the test works on states: a state is
// what the tables and queues store, and a run is one invocation by a cold worker from a state.
//
//   - A killed worker leaves only what its calls have stored. So one run gives all its crashes, as a copy of the state
//     after each call that changed anything. A crash before a call takes effect leaves the state after the call before
//     it, and so does a crash at a read.
//   - A cold worker knows only the state and its batch. So cases that reach equal states share their runs from there on.
//     Each case is still judged by itself.
//
// A plain `go test` crashes sequences of three writes only on an item that starts out missing, and the rarer families stop
// at one or two writes. `make test` runs it with -full, which has every sequence and crashes each at every call.
// Behind a parked write, -full crashes a sequence of three only where a plain run would: see family.crashing.
//
// What a warm worker remembers, and calls that arrive late, are left to test/simulation.
package exhaustive

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
)

func TestMain(m *testing.M) {
	// The SDK makes much garbage and little is kept, so by default the collector would run all the time.
	debug.SetGCPercent(400)
	flag.Parse()
	if !*full {
		runtime.GOMAXPROCS(1) // A run has nothing to do at once, and waking a second thread for each call costs a fifth more.
	}
	m.Run()
}

// The names are those of kinds, and document explains how they combine.
var (
	everyKind = []string{"put", "putIfExists", "merge", "mergeIfExists", "mergeElseFail", "delete", "update"}
	withApart = append(slices.Clone(everyKind), "mergeApart")
	versioned = []string{"putV1", "putV2", "putV3", "deleteV1", "deleteV2", "deleteV3"}
)

func TestEveryKind(t *testing.T) {
	sequences := slices.Concat(upTo(2, withApart), exactly(3, everyKind), exactly(3, []string{"update", "mergeApart"}))
	family{sequences: sequences, more: exactly(3, withApart), longest: midBatch}.run(t)
	family{before: "put", sequences: sequences}.run(t)
}

func TestBehindAParkedWrite(t *testing.T) {
	family{before: "parked:put", sequences: upTo(3, everyKind)}.run(t)
	family{before: "put,parked:delete", sequences: upTo(2, everyKind), more: exactly(3, everyKind)}.run(t)
	for _, before := range []string{
		"parked:merge", "put,parked:merge", "parked:mergeElseFail", "put,parked:putIfExists", "parked:merge-update",
	} {
		family{before: before, sequences: withApart, more: exactly(2, withApart)}.run(t)
	}
}

// A write that must follow a parked one, and cannot be parked itself, waits with its shard.
func TestWaitingForAParkedWrite(t *testing.T) {
	family{settings: "park_after: off", before: "parked:put", sequences: upTo(2, everyKind)}.run(t)
}

func TestBehindAFailedWrite(t *testing.T) {
	for _, before := range []string{"failed:put", "put,failed:merge"} {
		family{before: before, sequences: slices.Concat(upTo(2, withApart), exactly(3, everyKind))}.run(t)
	}
	for _, before := range []string{"put,failed:delete", "failed:update"} {
		family{before: before, sequences: upTo(2, withApart), more: exactly(3, everyKind)}.run(t)
	}
	for _, before := range []string{"failed:merge", "failed:mergeIfExists", "put,failed:put", "put,failed:update", "put,failed:mergeApart"} {
		family{before: before, sequences: withApart, more: exactly(2, withApart)}.run(t)
	}
	for _, before := range []string{
		"failed:delete", "failed:putIfExists", "put,failed:mergeIfExists", "put,failed:putIfExists",
		"update,failed:merge", "update,failed:update",
	} {
		family{before: before, more: upTo(2, withApart)}.run(t)
	}
}

func TestVersions(t *testing.T) {
	family{sequences: upTo(3, versioned)}.run(t)
	family{before: "putV2", more: upTo(3, versioned)}.run(t)
	for _, before := range []string{"parked:putV2", "putV1,parked:deleteV2", "failed:putV2", "putV1,failed:deleteV2"} {
		family{before: before, sequences: upTo(2, versioned), more: exactly(3, versioned)}.run(t)
	}
}

// Versions and positions give no one order for three writes if the version falls across a put or a delete that has none.
// guarantees.md names that limit, and these sequences leave it out.
func TestVersionsBesideWritesThatHaveNone(t *testing.T) {
	mixed := []string{"putV1", "putV3", "deleteV1", "deleteV3", "put", "merge", "mergeApart", "delete"}
	for before, length := range map[string]int{
		"": 3, "parked:putV2": 2, "failed:putV2": 2, "putV1,failed:putV2": 2, "putV1,failed:deleteV2": 2,
		"putV2,failed:put": 2, "putV2,failed:merge": 2, "putV2,failed:delete": 2,
	} {
		ordered := func(sequences []string) []string {
			return slices.DeleteFunc(sequences, func(s string) bool { return versionFallsAcrossAWriteWithNone(parse(before + "," + s)) })
		}
		family{before: before, sequences: ordered(upTo(length-1, mixed)), more: ordered(exactly(length, mixed))}.run(t)
	}
}

func versionFallsAcrossAWriteWithNone(documents []document) bool {
	var highest, cleared int64
	for _, d := range documents {
		switch w := d.Writes[0]; {
		case w.Version == 0 && isWhole(w):
			cleared = highest
		case w.Version != 0 && w.Version < cleared:
			return true
		default:
			highest = max(highest, w.Version)
		}
	}
	return false
}

// The first write that is parked comes under a guarded pipeline, and those that follow it under the unguarded one.
func TestNoGuard(t *testing.T) {
	for _, before := range []string{"", "put", "parked:put", "put,parked:delete", "failed:put", "put,failed:delete"} {
		family{settings: "guard: false", before: before, sequences: upTo(3, []string{"put", "delete"}), longest: midBatch}.run(t)
	}
}

func TestSeveralWritesInOneDocument(t *testing.T) {
	two := joined(everyKind, "-", everyKind)
	three := joined(two, "-", everyKind)
	followed := joined(two, ",", []string{"put", "merge", "update"})
	family{sequences: slices.Concat(two, three, followed)}.run(t)
	// Two writes behind a put are crashed above, as sequences of three.
	family{before: "put", sequences: slices.Concat(two, three), more: followed}.run(t)
	family{before: "update", sequences: two, more: slices.Concat(three, followed)}.run(t)
}

func TestDedupe(t *testing.T) {
	const dedupe = `dedupe: {by: "{id}"}`
	// Where the item is missing, the third fails with nothing written, and the fourth fails in part.
	documents := []string{"id:put", "id:update", "id:mergeElseFail", "id:putSide-mergeElseFail", "merge", "delete"}
	family{settings: dedupe, sequences: upTo(3, documents)}.run(t)
	for _, before := range []string{"failed:id:put", "failed:id:update", "parked:id:put"} {
		family{settings: dedupe, before: before, sequences: upTo(1, documents), more: upTo(3, documents)}.run(t)
	}
	// Here the side item's counter refuses every update, after the document's other write was made.
	refused := []string{"id:put-updateSide", "id:updateSide", "id:put", "delete"}
	family{settings: dedupe, before: "spoilSide", sequences: upTo(3, refused)}.run(t)
}
