package order_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/order"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/writer/guard"
)

var kinds = []string{
	"put", "delete", "merge", "put if exists", "merge if exists", "update", "unguarded put", "unguarded delete", "transaction",
}

// write is an unsent write of some kind to item 1 of partition a. It sets the attribute n, or adds to it.
func write(kind string) order.Write {
	c := &change.Change{
		Table: "t", Key: item.Key{Partition: "a", Sort: "1"}, Stamp: guard.At(record.Position{Shard: "s", Sequence: "1"}, ""),
		Fields: item.Item{"pk": item.String("a"), "sk": item.String("1")},
	}
	switch kind {
	case "delete", "unguarded delete":
		c.Op = change.Delete
	case "transaction":
		c.Op = change.Transact
	case "update":
		c.Op, c.Add = change.Update, item.Item{"n": item.Number("1")}
	case "merge", "merge if exists":
		c.Op, c.Fields["n"] = change.Merge, item.Number("1")
	default:
		c.Fields["n"] = item.Number("1")
	}
	c.IfExists = kind == "put if exists" || kind == "merge if exists"
	if kind == "unguarded put" || kind == "unguarded delete" {
		c.Stamp = guard.Stamp{}
	}
	return order.Write{Change: c}
}

func in(state order.State, kind string) order.Write {
	w := write(kind)
	w.State = state
	return w
}

func to(table, partition, sort string, w order.Write) order.Write {
	w.Table, w.Key = table, item.Key{Partition: partition, Sort: sort}
	return w
}

func judge(w order.Window, more ...order.Write) []order.Verdict {
	w.Writes = slices.Concat(w.Writes, more)
	for i := range w.Writes {
		w.Writes[i].Document = cmp.Or(w.Writes[i].Document, -1-i)
	}
	w.Schema = func(string) item.Schema { return item.Schema{Key: []item.KeyAttribute{{Name: "pk"}, {Name: "sk"}}} }
	return order.Judge(w)
}

func wantWait(t *testing.T, story string, w order.Window, last order.Write, want order.Obstacle) {
	t.Helper()
	if got := judge(w, last)[len(w.Writes)].WaitsFor; got != want {
		t.Errorf("%s waits for obstacle %d, want %d", story, got, want)
	}
}

func after(writes ...order.Write) order.Window { return order.Window{Writes: writes} }

func parkedIn(footprints ...change.Footprint) (w order.Window) {
	for _, footprint := range footprints {
		w.Parcels = append(w.Parcels, change.OpenParcel{Name: "parcel", Footprint: footprint})
	}
	return w
}

// parkedItems is the footprint of writes to so many items of partition a, from item 1 on.
func parkedItems(count int, kind change.ParkedKind) change.Footprint {
	writes := map[change.Target][]change.ParkedKind{}
	for i := range count {
		writes[to("t", "a", strconv.Itoa(1+10*i), write("put")).Target()] = []change.ParkedKind{kind}
	}
	return change.FootprintOf(writes)
}

// reach is how far from its own item an earlier write is in the way.
type reach int

const (
	itsItem reach = iota
	itsPartition
	everyItem
)

func TestWhatMayPassEachObstacle(t *testing.T) {
	target := write("put").Target()
	replacing := []string{"put", "delete", "unguarded put", "unguarded delete"}
	for name, story := range map[string]struct {
		window   order.Window
		obstacle order.Obstacle
		reach    reach
		passing  []string
	}{
		"the writer orders two unsent writes itself": {after(write("put")), order.None, itsItem, kinds},
		"a finished write is in nobody's way":        {after(in(order.Applied, "merge")), order.None, itsItem, kinds},

		"only a stamp that stays can turn a parked put away": {
			parkedIn(parkedItems(16, change.ParkedPlain)), order.ParkedWrite, itsItem, []string{"put"},
		},
		"a tombstone can too, if the drain looks for it": {
			parkedIn(parkedItems(1, change.ParkedChecked)), order.ParkedCheckedWrite, itsItem, []string{"put", "delete"},
		},
		"a parcel with many items of a partition may have any of them": {
			parkedIn(parkedItems(17, change.ParkedPlain)), order.ParkedWrite, itsPartition, []string{"put"},
		},
		"a parcel of format 2 for several partitions may be for any": {
			parkedIn(change.InPartition("any", change.ParkedPlain)), order.ParkedWrite, everyItem, []string{"put"},
		},
		"nothing passes a parked condition":     {after(in(order.Parked, "merge if exists")), order.ParkedStrictWrite, itsItem, nil},
		"nor a parked write that has no guard":  {after(in(order.Parked, "unguarded put")), order.ParkedStrictWrite, itsItem, nil},
		"only an update passes a parked update": {after(in(order.Parked, "update")), order.ParkedUpdate, itsItem, []string{"update"}},
		"a put that this window parks is like one in an open parcel": {
			after(in(order.Parked, "put")), order.ParkedWrite, itsItem, []string{"put"},
		},
		"and its drain looks for tombstones if the window says so": {
			order.Window{Writes: []order.Write{in(order.Parked, "put")}, ChecksTombstones: true},
			order.ParkedCheckedWrite, itsItem, []string{"put", "delete"},
		},

		"only what replaces the item can do without a letter that still fails": {
			order.Window{Before: order.Before{FailingLetters: map[change.Target]bool{target: true}}}, order.FailingLetter, itsItem, replacing,
		},
		"a letter that was not received may have created any item": {
			order.Window{Before: order.Before{UnseenLetters: true}}, order.UnseenLetter, everyItem, append([]string{"update"}, replacing...),
		},

		"a redelivery may yet apply a failed put, so nothing may hide it or erase the item's stamp": {
			after(in(order.Failed, "put")), order.UnstoredFailure, itsItem, []string{"put", "update", "unguarded put", "unguarded delete"},
		},
		"a call that failed may have been for any item": {
			after(order.Write{State: order.Failed}), order.UnstoredFailure, everyItem,
			[]string{"put", "update", "unguarded put", "unguarded delete"},
		},

		"an update is made after the commit": {after(write("update")), order.OwedUpdate, itsItem, []string{"update"}},
		"also if its document has succeeded": {after(in(order.Applied, "update")), order.OwedUpdate, itsItem, []string{"update"}},
		"or has failed, but not for good":    {after(in(order.Failed, "update")), order.OwedUpdate, itsItem, []string{"update"}},
		"and in a redrive": {
			order.Window{Writes: []order.Write{write("update")}, Origin: change.Origin{Kind: change.FromLetter}},
			order.OwedLateUpdate, itsItem, []string{"update"},
		},

		"a write that waits for its dedupe id may yet be sent": {after(in(order.NotKnown, "put")), order.Undecided, itsItem, nil},
		"a transaction may read any item when it is run again": {after(order.Write{State: order.Transacting}), order.Uncommitted, everyItem, nil},
		"a call that has not returned may be for any item":     {after(order.Write{State: order.NotKnown}), order.Undecided, everyItem, nil},
	} {
		t.Run(name, func(t *testing.T) {
			for _, kind := range kinds {
				within := func(distance reach) order.Obstacle {
					if story.reach < distance || slices.Contains(story.passing, kind) {
						return order.None
					}
					return story.obstacle
				}
				wantWait(t, kind+" of the same item", story.window, write(kind), within(itsItem))
				wantWait(t, kind+" in the same partition", story.window, to("t", "a", "2", write(kind)), within(itsPartition))
				wantWait(t, kind+" in another partition", story.window, to("t", "b", "1", write(kind)), within(everyItem))
				wantWait(t, kind+" in another table", story.window, to("u", "a", "1", write(kind)), within(everyItem))
			}
		})
	}
}

func TestMergeWaitsForAnUpdateOnlyIfTheyShareAnAttribute(t *testing.T) {
	x := item.Item{"x": item.Number("1")}
	for use, name := range map[string]func(*change.Change){
		"sets":     func(c *change.Change) { c.Fields["x"] = x["x"] },
		"removes":  func(c *change.Change) { c.Remove = []string{"x"} },
		"adds to":  func(c *change.Change) { c.Add = x },
		"raises":   func(c *change.Change) { c.Max = x },
		"lowers":   func(c *change.Change) { c.Min = x },
		"joins to": func(c *change.Change) { c.Union = x },
	} {
		update, other, sets, removes := write("update"), write("update"), write("merge"), write("merge")
		update.Add, other.Add = nil, item.Item{"y": item.Number("1")}
		name(update.Change)
		sets.Fields["x"], removes.Remove = x["x"], []string{"x"}
		w, story := after(update, other), "after an update that "+use+" x, "
		wantWait(t, story+"a merge that sets x", w, sets, order.OwedUpdate)
		wantWait(t, story+"a merge that removes x", w, removes, order.OwedUpdate)
		wantWait(t, story+"a merge that shares only the key", w, write("merge"), order.None)
		wantWait(t, story+"a merge that needs the update to create the item", w, write("merge if exists"), order.OwedUpdate)
		w.Origin.Kind = change.FromBucket
		wantWait(t, story+"a redriven merge that shares only the key", w, write("merge"), order.OwedLateUpdate)
	}
}

func TestNothingPassesAWriteThatWaits(t *testing.T) {
	w := after(in(order.Failed, "put"), write("merge"))
	wantWait(t, "a put after a merge that waits", w, write("put"), order.Undecided)
	wantWait(t, "a put of another item", w, to("t", "a", "2", write("put")), order.None)
}

func TestLaterWriteIsNoObstacle(t *testing.T) {
	for _, state := range []order.State{order.Parked, order.Failed, order.NotKnown} {
		if got := judge(after(write("merge"), in(state, "put")))[0].WaitsFor; got != order.None {
			t.Errorf("a merge waits for obstacle %d, which a later put in state %d is", got, state)
		}
	}
}

func wantVerdicts(t *testing.T, story string, w order.Window, want ...order.Verdict) {
	t.Helper()
	if got := judge(w); !slices.Equal(got, want) {
		t.Errorf("%s: the verdicts are %+v, want %+v", story, got, want)
	}
}

var (
	goes      = order.Verdict{}
	parks     = order.Verdict{Parks: true}
	undecided = order.Verdict{WaitsFor: order.Undecided}
)

func parking(writes ...order.Write) order.Window { return order.Window{Writes: writes, CanPark: true} }

// document makes one document of writes, and gives each an item of its own.
func document(writes ...order.Write) []order.Write {
	for i := range writes {
		writes[i] = to("t", "own", strconv.Itoa(i), writes[i])
		writes[i].Document = 1
	}
	return writes
}

func TestWriteParksBehindAParkedOneOnceNothingElseIsInItsWay(t *testing.T) {
	parked := in(order.Parked, "put")
	wantVerdicts(t, "a merge, and a put after it", parking(parked, write("merge"), write("put")), goes, parks, goes)
	wantVerdicts(t, "a condition, and a put after it", parking(parked, write("put if exists"), write("put")), goes, parks, parks)
	wantVerdicts(t, "a failure is not stored yet", parking(parked, in(order.Failed, "put"), write("merge")),
		goes, goes, order.Verdict{WaitsFor: order.UnstoredFailure})
}

func TestUpdatesOfADocumentHaveOneFate(t *testing.T) {
	crowded := write("update")
	crowded.Crowded = true
	wantVerdicts(t, "its put is made", parking(document(in(order.Applied, "put"), write("update"))...), goes, goes)
	wantVerdicts(t, "its put is parked", parking(document(in(order.Parked, "put"), write("update"))...), goes, parks)
	wantVerdicts(t, "its second update has no room", parking(document(write("update"), crowded)...), parks, parks)
	wantVerdicts(t, "nothing can be parked", after(document(write("update"), crowded)...), goes, goes)

	sent := parking(document(write("put"), crowded)...)
	sent.AfterSending = true
	wantVerdicts(t, "its put has no result yet", sent, undecided, undecided)
}

func TestUpdatePassesAParkedOneOnlyIfTheirOrderDoesNotMatter(t *testing.T) {
	update := func(uses string) order.Write {
		w := write("update")
		w.Add, w.Max, w.Min, w.Union, w.SetBy = item.Item{}, item.Item{}, item.Item{}, item.Item{}, map[string]guard.Stamp{}
		for use := range strings.FieldsSeq(uses) {
			if amounts, isCounter := map[byte]item.Item{'+': w.Add, '>': w.Max, '<': w.Min, '|': w.Union}[use[0]]; isCounter {
				amounts[use[1:]] = item.Number("1")
			} else {
				w.SetBy[use[1:]] = w.Stamp
			}
		}
		return w
	}
	for pair, want := range map[[2]string]order.Verdict{
		{"+n >hi <lo |tags", "+n >hi <lo |tags"}: goes, {"+n", "+m"}: goes, {"+n =at", "+n =at"}: goes, {"+n =at", "+n"}: goes,
		{"+n", ">n"}: parks, {">n", "<n"}: parks, {"+n", "|n"}: parks, {"+n", "=n"}: parks, {"=at", "=by"}: parks, {"=at =by", "=at"}: parks,
	} {
		for _, inOrder := range [][2]string{pair, {pair[1], pair[0]}} {
			parked := update(inOrder[0])
			parked.State = order.Parked
			wantVerdicts(t, fmt.Sprint(inOrder), parking(parked, update(inOrder[1])), goes, want)
		}
	}
}

func TestDeletePassesParcelsOnlyIfAllOfThemCheckTombstones(t *testing.T) {
	w := parkedIn(parkedItems(1, change.ParkedChecked), change.Everywhere(change.ParkedPlain))
	wantWait(t, "a delete beside an unchecked parcel for any partition", w, write("delete"), order.ParkedWrite)

	w = parkedIn(change.Everywhere(change.ParkedPlain))
	w.Writes, w.ChecksTombstones = []order.Write{in(order.Parked, "put")}, true
	wantWait(t, "a delete beside an older pipeline's unchecked parcel", w, write("delete"), order.ParkedWrite)
}

func TestOnlyAPlainPutOrAnUnguardedWriteDoesWithoutOtherShardsParcels(t *testing.T) {
	for _, kind := range kinds {
		if got := order.DependsOnItem(write(kind).Change); got != (kind != "put" && !strings.HasPrefix(kind, "unguarded")) {
			t.Errorf("%s depends on its item: %t", kind, got)
		}
	}
}

func TestADeleteWithAVersionFollowsAParkedWriteThatOtherDeletesPass(t *testing.T) {
	remove := write("delete").Change
	if order.Follows(remove, change.ParkedChecked) {
		t.Error("a delete with no version follows the parked write")
	}
	remove.Stamp.Version = "1"
	if !order.Follows(remove, change.ParkedChecked) {
		t.Error("a delete with a version passes the parked write")
	}
}
