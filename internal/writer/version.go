package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/writer/guard"
)

// ErrVersionUnknown means that a write with a version met an item whose own version Sluice cannot tell.
var ErrVersionUnknown = errors.New("the stored item has no version in its guard, and its own version cannot be compared")

const unversionedBetween = "a redriven write may have replaced a later one that had a lower version; " +
	"if a write with no version came between the two, its values are gone"

// mixesVersions reports whether a write has a version, is being redriven, and may have been passed by writes that have none.
func (b *batch) mixesVersions(write *change.Change) bool {
	return b.origin.Redriven() && write.Stamp.Version != "" && (b.writer.config.Traits.Unversioned || write.OtherPipeline)
}

// doubtAboutVersion says what a late write with a version may get wrong if it is made. Versions decide in place of positions,
// so its success will not show what lay between the two.
func (c *chain) doubtAboutVersion(ctx context.Context, write *change.Change) (string, error) {
	if c.batch.origin.Redriven() && write.IfExists && write.Stamp.Version != "" {
		return existenceUnknown, nil
	}
	if !c.batch.mixesVersions(write) {
		return "", nil
	}
	last, err := c.read(ctx, write.Fields)
	if last == nil && err == nil {
		last, err = c.batch.writer.tombstones.of(ctx, write.Key)
	}
	// If the write is there already, a redrive may have made it, and have been killed before it could warn.
	if write.Stamp.IsOn(last) || write.Stamp.PrecedesInStream(last) && !write.Stamp.Precedes(last) {
		return unversionedBetween, err
	}
	return "", err
}

// sendByStoredVersion makes a write with a version to an item that has none in its guard, such as one that the handler
// before Sluice wrote. The item's own version attribute decides.
func (c *chain) sendByStoredVersion(ctx context.Context, write *change.Change, stored item.Item) change.Result {
	switch outranked, err := OutrankedByOwnVersion(write, stored, write.OnConflict); {
	case err != nil:
		return change.After(err, 1)
	case outranked:
		return change.Result{Outcome: change.Superseded, Attempts: 1}
	}
	// The other handler may still be running.
	e := expression{Condition: c.condition(write, write.Stamp)}
	for _, path := range versionPaths(write) {
		e.requireUnchanged(path[0], stored)
	}
	return c.sendWholeIf(ctx, write, e.Condition)
}

// OutrankedByOwnVersion reports whether an item that has no version in its guard has a higher one than the write in an attribute.
// If the two cannot be compared, it goes by the operator's choice, or fails.
func OutrankedByOwnVersion(write *change.Change, stored item.Item, choice change.OnConflict) (bool, error) {
	if stored == nil || guard.HasVersion(stored) || write.VersionAttribute.NotStored {
		return false, nil
	}
	outranked, err := outrankedBy(stored, write, versionPaths(write))
	if err != nil && choice == change.Leave {
		return false, fmt.Errorf("%w: %w", ErrVersionUnknown, err)
	}
	return outranked || err != nil && choice == change.Keep, nil
}

// OwnVersion is the version that an item has in the attribute which the write names. It is empty if there is none.
func OwnVersion(write *change.Change, stored item.Item) string {
	version, err := item.Version(valueAt(stored, write.VersionAttribute.Path))
	if err != nil {
		return ""
	}
	return version.Sortable()
}

// versionPaths lists where an item may have the write's version: where the transform says, or else in each of the write's
// own attributes that equals it.
func versionPaths(write *change.Change) (paths [][]string) {
	if path := write.VersionAttribute.Path; len(path) > 0 {
		return [][]string{path}
	}
	for _, name := range slices.Sorted(maps.Keys(write.Fields)) {
		version, err := item.Version(write.Fields[name])
		if err == nil && version.Sortable() == write.Stamp.Version && !item.IsReserved(name) {
			paths = append(paths, []string{name})
		}
	}
	return paths
}

// outrankedBy reports whether the stored item has a higher version than the write. An item with none has not.
func outrankedBy(stored item.Item, write *change.Change, paths [][]string) (bool, error) {
	if len(paths) == 0 && !guard.Stamped(stored) {
		return false, errors.New("no attribute of the write is known to be its version; in Go, VersionIn names it")
	}
	higher := 0
	for _, path := range paths {
		value := valueAt(stored, path)
		if value == nil || item.IsNull(value) {
			continue
		}
		version, err := item.Version(value)
		if err != nil {
			return false, fmt.Errorf("its attribute %s %w", strings.Join(path, "."), err)
		}
		// A number may be a time in seconds, in milliseconds, or no time at all.
		if own := valueAt(write.Fields, path); own != nil && isTimestamp(own) != isTimestamp(value) {
			return false, fmt.Errorf("its attribute %s is a number in one of the two, and a timestamp in the other", strings.Join(path, "."))
		}
		if version.Sortable() > write.Stamp.Version {
			higher++
		}
	}
	if higher > 0 && higher < len(paths) {
		return false, errors.New("several attributes of the write equal its version, and they disagree; in Go, VersionIn names the right one")
	}
	return higher > 0, nil
}

// isTimestamp tells the two kinds of version apart.
func isTimestamp(version item.Value) bool {
	text, _ := item.ScalarText(version)
	_, err := item.ParseDecimal(text)
	return err != nil
}

func valueAt(stored item.Item, path []string) item.Value {
	value := item.Object(stored)
	for _, step := range path {
		list, isList := value.(*types.AttributeValueMemberL)
		index, err := strconv.Atoi(step)
		if isList && err == nil && index >= 0 && index < len(list.Value) {
			value = list.Value[index]
		} else {
			value = item.Fields(value)[step]
		}
	}
	return value
}
