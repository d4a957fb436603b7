package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"go/version"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

// noVersion is what go.mod requires if the build recorded no version. Beside a replace directive, a version is only a label.
const noVersion = "v0.0.0"

// goModule is a project's go.mod and go.sum.
type goModule struct {
	file *modfile.File
	sums string
}

func parseModule(mod, sums string) (goModule, error) {
	file, err := modfile.Parse("go.mod", []byte(mod), nil)
	if err == nil && file.Module != nil && file.Module.Mod.Path == module {
		err = errors.New("this folder is Sluice itself, and not a project: update it with git pull")
	}
	return goModule{file, sums}, err
}

// replacement is where go.mod says that Sluice's source is. It is empty if Go would ask a proxy.
func (m goModule) replacement() string {
	for _, replace := range m.file.Replace {
		if replace.Old.Path == module {
			return strings.TrimSpace(replace.New.Path + " " + replace.New.Version)
		}
	}
	return ""
}

// pin returns a go.mod that builds with the project's copy of a release, and its go.sum. It adds the modules that the release
// needs, with their checksums, so that the project builds without go mod tidy. It lowers no version, and removes nothing.
func (m goModule) pin(r Release) (mod, sums string, err error) {
	sluices, err := modfile.Parse(SourceDir+"/go.mod", r.files["go.mod"], nil)
	if err != nil {
		return "", "", err
	}
	if m.file.Go == nil || version.Compare("go"+m.file.Go.Version, "go"+sluices.Go.Version) < 0 {
		err = m.file.AddGoStmt(sluices.Go.Version)
	}
	requireErr := m.file.AddRequire(module, cmp.Or(semver.Canonical(r.Version), noVersion))
	replaceErr := m.file.AddReplace(module, "", "./"+SourceDir, "")
	if err := cmp.Or(err, requireErr, replaceErr); err != nil {
		return "", "", fmt.Errorf("editing go.mod: %w", err)
	}
	var required []*modfile.Require
	for _, own := range m.file.Require {
		required = append(required, &modfile.Require{Mod: own.Mod, Indirect: own.Indirect})
	}
	for _, needed := range sluices.Require {
		i := slices.IndexFunc(required, func(own *modfile.Require) bool { return own.Mod.Path == needed.Mod.Path })
		if i < 0 {
			required = append(required, &modfile.Require{Mod: needed.Mod, Indirect: true})
		} else if semver.Compare(required[i].Mod.Version, needed.Mod.Version) < 0 {
			required[i].Mod = needed.Mod
		}
	}
	m.file.SetRequireSeparateIndirect(slices.DeleteFunc(required, func(own *modfile.Require) bool { return own.Mod.Path == "" }))
	m.file.Cleanup()

	sums = m.sums
	for line := range strings.Lines(decode(r.files["go.sum"])) {
		if !strings.Contains("\n"+m.sums, "\n"+line) {
			sums += line
		}
	}
	return string(modfile.Format(m.file.Syntax)), sums, nil
}
