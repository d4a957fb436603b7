// Package scaffold writes a new project that is ready to deploy, and upgrades one.
//
// A project contains the source of the command that made it. So it builds wherever that command came from, nothing changes
// it but an upgrade, and the upgrade can tell the user's edits from what Sluice wrote.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// The files' names end in .tmpl, so that Go's tools leave them alone.
//
//go:embed all:common pipeline go
var templates embed.FS

// Project is what differs between new projects.
type Project struct {
	Dir string
	// Go gives it a transform, in place of a pipeline file.
	Go      bool
	Release Release
}

// Write creates the project in a folder that is new or empty, and returns the names of its files outside SourceDir.
func (p Project) Write() ([]string, error) {
	entries, err := os.ReadDir(p.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != ".git" }) {
		return nil, fmt.Errorf("%s is not empty: name a new folder", p.Dir)
	}
	own, err := p.render()
	if err != nil {
		return nil, err
	}
	if err := own.writeTo(p.Dir); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(own)), p.Release.folder().writeTo(filepath.Join(p.Dir, SourceDir))
}

func (p Project) render() (files, error) {
	own := files{}
	form := "pipeline"
	if p.Go {
		form = "go"
	}
	for _, folder := range []string{"common", form} {
		err := fs.WalkDir(templates, folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			var text bytes.Buffer
			err = template.Must(template.ParseFS(templates, path)).Execute(&text, p)
			own[strings.TrimSuffix(strings.TrimPrefix(path, folder+"/"), ".tmpl")] = text.Bytes()
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	maps.Copy(own, p.Release.generated())
	m, err := parseModule(string(own["go.mod"]), "")
	if err != nil {
		return nil, err
	}
	mod, sums, err := m.pin(p.Release)
	own["go.mod"], own["go.sum"] = []byte(mod), []byte(sums)
	return own, err
}

var word = regexp.MustCompile(`[a-z0-9]+`)

// Name is the folder's, made fit for a stack and a Go module.
func (p Project) Name() string {
	dir, _ := filepath.Abs(p.Dir) // Without a working folder, the name is the default.
	name := strings.Join(word.FindAllString(strings.ToLower(filepath.Base(dir)), -1), "-")
	if name == "" || name[0] <= '9' {
		return strings.TrimSuffix("sluice-"+name, "-")
	}
	return name
}
