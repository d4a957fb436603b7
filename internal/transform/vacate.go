package transform

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/change"
)

func vacates(w change.Write) bool { return w.Vacates != nil }

// withoutStaying drops the vacating deletes whose rows have not moved, and those with no valid key, under which nothing can be
// stored. It returns an error only if a table cannot be described.
func (t Traits) withoutStaying(writes []change.Write, tables Tables) (_ []change.Write, refusal, _ error) {
	if !slices.ContainsFunc(writes, vacates) {
		return writes, nil, nil
	}
	own, kept := slices.DeleteFunc(slices.Clone(writes), vacates), []change.Write{}
	written := map[change.Target]bool{}
	for _, w := range slices.Concat(own, slices.DeleteFunc(slices.Clone(writes), func(w change.Write) bool { return !vacates(w) })) {
		table, err := tables(w.Table)
		if err != nil {
			return nil, nil, err
		}
		key, invalid := table.ConformKey(table.KeyAttributes(w.Fields))
		for _, attribute := range table.Key {
			invalid = cmp.Or(invalid, w.Unset[attribute.Name])
		}
		target := change.Target{Table: table.Name, Key: key}
		switch {
		case !vacates(w) || invalid == nil && written[target]:
		case w.Vacates.Refusal != nil:
			return own, w.Vacates.Refusal, nil
		case invalid == nil:
			kept = append(kept, w)
		}
		written[target] = invalid == nil
	}
	return append(kept, own...), nil, nil
}
