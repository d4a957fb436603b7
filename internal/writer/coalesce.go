package writer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/retry"
)

// write applies changes as if one by one: the last put or delete stands for all before it, and the
// merges after it are combined.
func (c *chain) write(ctx context.Context, links []link) {
	for len(links) > 0 {
		taken := replacing(links)
		switch {
		case taken > 0:
			c.replace(ctx, links[:taken])
		case links[0].Op == change.Merge:
			taken = c.merge(ctx, links)
		default:
			taken = 1
			c.replace(ctx, links[:1])
		}
		done, rest := links[:taken], links[taken:]
		countDown(done)
		if _, hopeless := c.limits(); hopeless != nil {
			conclude(rest, change.After(hopeless, 0))
			return
		}
		if slices.ContainsFunc(done, func(l link) bool { return !l.result.Outcome.Succeeded() || l.MustSettleFirst(*l.result) }) {
			return
		}
		links = rest
	}
}

// replacing is the number of links up to the last put or delete that makes all those before it needless, or zero if there
// is none.
func replacing(links []link) (taken int) {
	for i, l := range links {
		// A change with a version and one without are not ordered alike, so neither stands for the other.
		unordered := (l.Stamp.Version == "") != (links[0].Stamp.Version == "") || l.Stamp.Version < links[max(i-1, 0)].Stamp.Version
		// A change with else: fail is never needless, because its condition decides whether its document fails.
		if unordered || l.MissFails {
			break
		}
		if l.Replaces() {
			taken = i + 1
		}
	}
	return taken
}

func conclude(links []link, result change.Result) {
	for _, l := range links {
		*l.result = result
	}
}

// countDown tells whoever follows the batch's progress which of the changes have their last result. It tells of each only once.
func countDown(links []link) {
	for _, l := range links {
		if outcome := l.result.Outcome; l.Unanswered != nil && (outcome.Succeeded() || outcome.Failed()) {
			l.Unanswered.Add(-1)
			l.Unanswered = nil
		}
	}
}

// cover gives the result of the last change to those that it stands for. If it was exhausted, they become dead letters
// too: a redrive may find that the last is refused for good, and then it needs the ones before.
func cover(links []link, result change.Result) {
	conclude(links, result)
	if result.Outcome == change.Written {
		conclude(links[:len(links)-1], change.Result{Outcome: change.Superseded})
	}
}

// replace writes the last of links, a put or a delete. If that cannot stand for the rest, it falls back on them.
func (c *chain) replace(ctx context.Context, links []link) {
	last := links[len(links)-1]
	if at, why := c.parking(); why != nil && !time.Now().Before(at) {
		conclude(links, change.After(why, 0))
		return
	}
	doubt, err := c.doubtAboutVersion(ctx, last.Change)
	if err != nil {
		conclude(links, change.After(err, 0))
		return
	}
	result := c.sendWhole(ctx, last.Change)
	if retry.ConditionFailed(result.Err) {
		// A delete that a higher version outranks has no effect, so it must leave no tombstone to turn earlier merges away.
		needsTombstone := last.Op == change.Delete && !last.Stamp.Outranked(storedIn(result.Err))
		result = c.turnedAway(ctx, last.Change, result, nil)
		if needsTombstone && result.Outcome == change.Superseded {
			result = c.buryAlone(ctx, last.Change, result)
		}
	}
	if result.Outcome == change.Written {
		result.Doubt = cmp.Or(result.Doubt, doubt)
	}
	// A write with no version may have superseded the highest version, and not the lower ones that are later in the stream.
	standsForAll := result.Outcome != change.Superseded || !c.batch.mixesVersions(last.Change)
	if result.Outcome != change.Rejected && standsForAll {
		cover(links, result)
		return
	}
	*last.result = result
	c.write(ctx, links[:len(links)-1])
}
