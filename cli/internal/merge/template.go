package merge

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Template merges a CloudFormation template entry by entry, and keeps the user's comments and layout.
// Every line must end with a newline.
func Template(ctx context.Context, s Sides, winner Winner) (string, []Conflict, error) {
	if text, done := s.oneSided(); done {
		return text, nil, nil
	}
	m := merger{winner: winner}
	merged, ok := m.block(ctx, nil, s)
	switch {
	case m.err != nil:
		return "", nil, m.err
	case !ok:
		return "", nil, errors.New("only a template in YAML's block style can be merged: convert it from JSON first")
	}
	if _, err := Parse(merged); err != nil {
		return "", nil, fmt.Errorf("your edits and Sluice's changes do not make valid YAML together: %w", err)
	}
	return merged, m.conflicts, nil
}

type merger struct {
	winner    Winner
	conflicts []Conflict
	// err is the first failure of git.
	err error
}

// The order of these lists decides nothing, so each side may add to them. In other lists, such as the arguments
// of an !If, an element's place is its meaning.
var (
	listsOfEntries = []string{"Statement", "Policies", "Rules", "ParameterGroups"}
	listsOfNames   = []string{"Action", "DependsOn", "Parameters"}
)

// entry merges one entry of a block. An empty result leaves it out.
func (m *merger) entry(ctx context.Context, path []string, s Sides) string {
	if text, done := s.oneSided(); done {
		return text
	}
	// Two sections of one name, such as Rules, can be joined. Two resources that only share a name cannot.
	if related := s.Original != "" || len(path) == 1; related && s.Yours != "" && s.New != "" {
		for _, attempt := range []func(context.Context, []string, Sides) (string, bool){m.inside, m.lines, names} {
			if text, ok := attempt(ctx, path, s); ok {
				return text
			}
		}
	}
	switch {
	case sameMeaning(s.New, s.Original), sameMeaning(s.New, s.Yours):
		return s.Yours
	case sameMeaning(s.Yours, s.Original) && !s.userCommented():
		return s.New
	}
	m.conflicts = append(m.conflicts, Conflict{strings.Join(path, "."), s})
	return m.winner.pick(s)
}

// inside merges an entry whose value is a block on every side.
func (m *merger) inside(ctx context.Context, path []string, s Sides) (string, bool) {
	originalHead, original, originalOpens := openEntry(s.Original)
	yourHead, yours, yoursOpens := openEntry(s.Yours)
	newHead, updated, newOpens := openEntry(s.New)
	head, agreed := Sides{originalHead, yourHead, newHead}.oneSided()
	// A value that has become a function's argument on one side is no longer the same value.
	sameFunction := functionOf(yourHead) == functionOf(newHead) && strings.HasSuffix(yourHead, "\n") == strings.HasSuffix(newHead, "\n")
	if !originalOpens && s.Original != "" || !yoursOpens || !newOpens || !sameFunction {
		return "", false
	}
	if !agreed {
		head = yourHead
	}
	if functionOf(head) == "!If" {
		return m.branches(ctx, path, head, Sides{original, yours, updated})
	}
	body, ok := m.block(ctx, path, Sides{original, yours, updated})
	return closeEntry(head, body), ok
}

var function = regexp.MustCompile(`^[^#]* (![\w:]+)`)

func functionOf(head string) string {
	if found := function.FindStringSubmatch(head); found != nil {
		return found[1]
	}
	return ""
}

// branches merges the three arguments of an !If, each with the one in the same place.
func (m *merger) branches(ctx context.Context, path []string, head string, s Sides) (string, bool) {
	original, yours, updated, ok := cutAll(s)
	if !ok || len(original.names) != 3 || len(yours.names) != 3 || len(updated.names) != 3 {
		return "", false
	}
	merged := head
	for i, name := range yours.names {
		merged += m.withLead(ctx, path, original.entries[original.names[i]], yours.entries[name], updated.entries[updated.names[i]])
	}
	return merged + yours.tail, true
}

// cutAll cuts each side into entries, all with the user's indentation.
func cutAll(s Sides) (original, yours, updated block, ok bool) {
	original, originalOK := cut(s.Original)
	yours, yoursOK := cut(s.Yours)
	updated, newOK := cut(s.New)
	ok = originalOK && yoursOK && newOK && len(yours.names) > 0 && yours.isList == updated.isList
	return original.movedTo(yours.indent), yours, updated.movedTo(yours.indent), ok
}

// block merges the entries of the same name. It returns false, having done nothing, if it cannot pair them.
func (m *merger) block(ctx context.Context, path []string, s Sides) (string, bool) {
	original, yours, updated, ok := cutAll(s)
	if !ok || yours.isList && (len(path) == 0 || !slices.Contains(listsOfEntries, path[len(path)-1])) {
		return "", false
	}
	for name, e := range original.entries {
		// Both sides may have edited this element. It would then be in the result twice.
		if e.unlabelled && yours.entries[name].text == "" && updated.entries[name].text == "" {
			return "", false
		}
	}
	// The user's order stays. An entry that only Sluice has follows the one that it follows in Sluice's template.
	order, next := slices.Clone(yours.names), 0
	for _, name := range updated.names {
		if !slices.Contains(order, name) {
			order = slices.Insert(order, next, name)
		}
		next = slices.Index(order, name) + 1
	}
	var merged strings.Builder
	for _, name := range order {
		merged.WriteString(m.withLead(ctx, append(slices.Clip(path), name), original.entries[name], yours.entries[name], updated.entries[name]))
	}
	tail, _ := Sides{original.tail, yours.tail, updated.tail}.oneSided() // If both have changed a comment, the user's stays.
	return merged.String() + tail, true
}

// withLead merges an entry and the comments before it.
func (m *merger) withLead(ctx context.Context, path []string, original, yours, updated entry) string {
	leads := Sides{original.lead, yours.lead, updated.lead}
	lead, _ := leads.oneSided() // If both have changed a comment, the user's stays.
	text := m.entry(ctx, path, Sides{original.text, yours.text, updated.text})
	if text == "" && !leads.userCommented() {
		return ""
	}
	return lead + text
}

// lines has git merge a value that has no entries to pair, such as a long string.
func (m *merger) lines(ctx context.Context, _ []string, s Sides) (string, bool) {
	merged, err := mergeFile(ctx, s)
	if m.err == nil {
		m.err = err
	}
	_, invalid := Parse(merged)
	return merged, err == nil && invalid == nil && !conflictMarkers.MatchString(merged)
}

var plainName = regexp.MustCompile(`^[A-Za-z][\w:*-]*[\w*]$`)

// names merges a list such as a statement's actions: it makes both sides' additions and removals.
func names(_ context.Context, path []string, s Sides) (string, bool) {
	key := path[len(path)-1]
	original, yours, updated := namesIn(s.Original, key), namesIn(s.Yours, key), namesIn(s.New, key)
	if !slices.Contains(listsOfNames, key) || original == nil || yours == nil || updated == nil || s.userCommented() {
		return "", false
	}
	var merged []string
	for _, name := range append(slices.Clip(updated), yours...) {
		removed := slices.Contains(original, name) && (!slices.Contains(yours, name) || !slices.Contains(updated, name))
		if !plainName.MatchString(name) {
			name = strconv.Quote(name)
		}
		if !removed && !slices.Contains(merged, name) {
			merged = append(merged, name)
		}
	}
	return fmt.Sprintf("%*s%s: [%s]\n", indentOf(s.Yours), "", key, strings.Join(merged, ", ")), len(merged) > 0
}

// namesIn returns nil unless the entry's value is a list of strings.
func namesIn(text, key string) []string {
	value, _ := Parse(text) // Text that does not parse has no names.
	members, _ := value.(map[string]any)
	elements, _ := members[key].([]any)
	var found []string
	for _, element := range elements {
		name, ok := element.(string)
		if !ok {
			return nil
		}
		found = append(found, name)
	}
	return found
}
