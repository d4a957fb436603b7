package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/sluice/sluice/cli/internal/merge"
)

// Upgrade brings a project to a release, and keeps the user's edits.
type Upgrade struct {
	Dir string
	To  Release
	// Winner decides every conflict. If it is nil, one conflict stops the whole upgrade.
	Winner *merge.Winner
	// Force allows an older release, and discards edits to the project's copy of Sluice.
	Force  bool
	DryRun bool
}

// Outcome is what an upgrade did, or would do.
type Outcome struct {
	// From is nil for a project that had no copy of Sluice.
	From *Pin `json:"from"`
	To   Pin  `json:"to"`
	// Changes are the files and folders that differ after the upgrade.
	Changes   []string   `json:"changes"`
	Conflicts []Conflict `json:"conflicts"`
	Warnings  []string   `json:"warnings"`
	// Written is false after a dry run, if a conflict stopped the upgrade, and if nothing had to change.
	Written bool `json:"written"`
}

// Conflict is a part of a file that the user and Sluice have changed in different ways.
type Conflict struct {
	File string `json:"file"`
	merge.Conflict
}

// plan is an upgrade that has been worked out in memory.
type plan struct {
	Upgrade
	Outcome Outcome
	// yours are the project's files as they are, and changed those that the upgrade replaces.
	yours, changed files
	replacesSource bool
}

// Run writes nothing until it has worked out every file.
func (u Upgrade) Run(ctx context.Context) (Outcome, error) {
	p := plan{Upgrade: u, yours: files{}, changed: files{}}
	p.Outcome = Outcome{To: u.To.Pin(), Changes: []string{}, Conflicts: []Conflict{}, Warnings: []string{}}
	if err := p.workOut(ctx); err != nil {
		return Outcome{}, err
	}
	if stopped := len(p.Outcome.Conflicts) > 0 && u.Winner == nil; stopped || u.DryRun || len(p.Outcome.Changes) == 0 {
		return p.Outcome, nil
	}
	var source files
	if p.replacesSource {
		source = u.To.folder()
	}
	if err := replace(u.Dir, p.changed, source); err != nil {
		return Outcome{}, err
	}
	p.Outcome.Written = true
	return p.Outcome, nil
}

func (p *plan) workOut(ctx context.Context) error {
	if err := p.read(); err != nil {
		return err
	}
	original, err := p.original()
	if err != nil {
		return err
	}
	if err := p.pinModule(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(sourceOf)) {
		if err := p.merge(ctx, name, decode(original[name])); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	p.Outcome.Changes = append(p.Outcome.Changes, slices.Sorted(maps.Keys(p.changed))...)
	if p.replacesSource {
		p.Outcome.Changes = append(p.Outcome.Changes, SourceDir)
		p.warn(p.Outcome.To.Warnings()...)
	}
	p.warn(settingsWarnings(p.Dir)...)
	return nil
}

func (p *plan) warn(warnings ...string) { p.Outcome.Warnings = append(p.Outcome.Warnings, warnings...) }

func (p *plan) read() error {
	for _, name := range slices.AppendSeq([]string{"go.mod", "go.sum", "vendor/modules.txt"}, maps.Keys(sourceOf)) {
		raw, err := os.ReadFile(filepath.Join(p.Dir, name)) //nolint:gosec // The user names the folder.
		switch {
		case err == nil:
			p.yours[name] = raw
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
	}
	if p.yours[templateFile] == nil {
		return fmt.Errorf("there is no %s: run this command in a project that sluice init made, or name the project's folder",
			filepath.Join(p.Dir, templateFile))
	}
	if _, err := merge.Parse(decode(p.yours[templateFile])); err != nil {
		return fmt.Errorf("%s is not valid YAML: %w", templateFile, err)
	}
	return nil
}

// original returns the files that Sluice last gave the project, and decides whether its copy of Sluice is replaced.
func (p *plan) original() (files, error) {
	current, stored, err := pinned(p.Dir)
	if err != nil {
		return nil, err
	}
	p.replacesSource = true
	if len(current.files) == 0 {
		return guessOriginal(decode(p.yours[templateFile]), p.To)
	}
	pin, edited := stored.Pin, stored.edited(current)
	p.Outcome.From = &pin
	for _, name := range slices.Sorted(maps.Keys(sourceOf)) {
		// Force must not help here. An edit that is in both files would pass for Sluice's own text, and the upgrade would undo it.
		if slices.Contains(edited, sourceOf[name]) {
			return nil, fmt.Errorf("%s/%s has been edited or removed, and the upgrade needs it to find your edits to %s: restore it from git",
				SourceDir, sourceOf[name], name)
		}
	}
	intact := current.Pin() == pin
	switch {
	case intact && pin.Checksum == p.Outcome.To.Checksum:
		p.replacesSource, p.Outcome.To = false, pin
	case p.Force:
	case !intact:
		return nil, fmt.Errorf("files in %s have been edited, added or removed%s, and an upgrade replaces that whole folder: "+
			"restore it from git, or give --force to discard those changes", SourceDir, inBrackets(edited))
	case p.To.Version != "" && semver.Compare(p.To.Version, pin.Version) < 0:
		return nil, fmt.Errorf("the project has Sluice %s, and this command is the older %s: install a newer command, or give --force to go back",
			pin.Version, p.To.Version)
	}
	if current.files[templateFile] == nil {
		return guessOriginal(decode(p.yours[templateFile]), p.To)
	}
	return current.generated(), nil
}

// inBrackets lists the first few names, if there are any.
func inBrackets(names []string) string {
	const most = 5
	switch {
	case len(names) == 0:
		return ""
	case len(names) > most:
		return fmt.Sprintf(" (%s and %d more)", strings.Join(names[:most], ", "), len(names)-most)
	}
	return " (" + strings.Join(names, ", ") + ")"
}

func (p *plan) pinModule() error {
	if p.yours["go.mod"] == nil {
		p.warn("the project has no go.mod, so the upgrade cannot choose the worker's version. Deploy a worker that is built from " + SourceDir)
		return nil
	}
	m, err := parseModule(decode(p.yours["go.mod"]), decode(p.yours["go.sum"]))
	if err != nil {
		return err
	}
	switch was := m.replacement(); {
	case was == "./"+SourceDir && !p.replacesSource:
		return nil // Otherwise every upgrade would add again what go mod tidy has removed.
	case was == "./"+SourceDir && p.Outcome.From == nil:
		p.warn(SourceDir + " is missing, so the upgrade can mistake Sluice's changes for your edits, and leave them out. " +
			"Afterwards, compare " + templateFile + " with " + SourceDir + "/" + templateFile + ", and commit that folder")
	case was != "./"+SourceDir && was != "":
		p.warn(fmt.Sprintf("go.mod took Sluice from %s. After the upgrade it takes Sluice from ./%s", was, SourceDir))
	}
	if p.yours["vendor/modules.txt"] != nil {
		p.warn("the folder vendor still contains the earlier version. Run go mod vendor after the upgrade")
	}
	mod, sums, err := m.pin(p.To)
	p.change("go.mod", mod)
	p.change("go.sum", sums)
	return err
}

func (p *plan) merge(ctx context.Context, name, original string) error {
	if p.yours[name] == nil {
		return nil // The user has deleted the file.
	}
	mergeFile, winner := merge.Text, merge.User
	if name == templateFile {
		mergeFile = merge.Template
	}
	if p.Winner != nil {
		winner = *p.Winner
	}
	sides := merge.Sides{Original: original, Yours: decode(p.yours[name]), New: decode(p.To.generated()[name])}
	merged, conflicts, err := mergeFile(ctx, sides, winner)
	if err != nil {
		return err
	}
	for _, conflict := range conflicts {
		p.Outcome.Conflicts = append(p.Outcome.Conflicts, Conflict{name, conflict})
	}
	if name == templateFile {
		p.warn(brokenReferences(merged, sides.Yours, sides.New)...)
		p.warn(overriddenGlobals(merged, sides.Yours)...)
	}
	p.change(name, merged)
	return nil
}

func (p *plan) change(name, text string) {
	if text != decode(p.yours[name]) {
		p.changed[name] = encodeLike(p.yours[name], text)
	}
}
