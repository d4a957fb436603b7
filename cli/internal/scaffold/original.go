package scaffold

import (
	"archive/zip"
	"bytes"
	_ "embed" // for unpinned.zip
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sluice/sluice/cli/internal/merge"
)

const templateFile = "template.yaml"

// sourceOf says, for each file that an upgrade merges, where a release has its text. Projects contain earlier releases,
// so these files must not move, and must have no placeholders.
var sourceOf = map[string]string{
	templateFile: templateFile,
	"Makefile":   "cli/internal/scaffold/common/Makefile.tmpl",
	".gitignore": "cli/internal/scaffold/common/.gitignore.tmpl",
}

// generated returns what the release gives a project, of the files that an upgrade merges.
func (r Release) generated() files {
	all := files{}
	for name, source := range sourceOf {
		all[name] = r.files[source]
	}
	return all
}

// unpinnedZip has each template from before projects had a copy of Sluice, named by its order and its commit, and the Makefile
// and .gitignore of that time. It never needs another: a later project contains the files that it was made from.
//
//go:embed unpinned.zip
var unpinnedZip []byte

func unpinnedFiles() (files, error) {
	archive, err := zip.NewReader(bytes.NewReader(unpinnedZip), int64(len(unpinnedZip)))
	if err != nil {
		return nil, err
	}
	return readAll(archive)
}

// guessOriginal finds what Sluice gave a project that does not record it: the template that differs least from the project's.
// In a tie it takes the older one. With the newer one, Sluice's changes would look undone by the user, and would be left out.
func guessOriginal(yours string, current Release) (files, error) {
	unpinned, err := unpinnedFiles()
	if err != nil {
		return nil, err
	}
	var candidates []files
	for _, name := range slices.Sorted(maps.Keys(unpinned)) {
		if path.Ext(name) == ".yaml" {
			candidates = append(candidates,
				files{templateFile: unpinned[name], "Makefile": unpinned["Makefile"], ".gitignore": unpinned["gitignore"]})
		}
	}
	var (
		nearest  files
		least    []int
		likeness float64
	)
	yourFacts, yourLines := factsOf(yours), linesOf(yours)
	for _, candidate := range append(candidates, current.generated()) {
		text := decode(candidate[templateFile])
		facts, lines := factsOf(text), linesOf(text)
		// Lines tell apart two templates that differ only in their comments.
		distance := []int{onlyIn(facts, yourFacts) + onlyIn(yourFacts, facts), onlyIn(lines, yourLines) + onlyIn(yourLines, lines)}
		if nearest == nil || slices.Compare(distance, least) < 0 {
			nearest, least, likeness = candidate, distance, 1-float64(onlyIn(facts, yourFacts))/float64(len(facts))
		}
	}
	if likeness < 0.5 {
		return nil, errors.New(templateFile + " is not one that Sluice wrote: it has less than half of any release's entries")
	}
	return nearest, nil
}

func factsOf(template string) map[string]bool {
	value, _ := merge.Parse(template) // The user's template has been checked, and Sluice's own are valid.
	return merge.Facts(value)
}

func linesOf(text string) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(text) {
		lines[strings.TrimSpace(line)] = true
	}
	return lines
}

// onlyIn counts the members of a that b lacks.
func onlyIn(a, b map[string]bool) int {
	count := 0
	for member := range a {
		if !b[member] {
			count++
		}
	}
	return count
}
