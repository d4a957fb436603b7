// Package scaffold writes a new project that is ready to deploy.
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
	"runtime/debug"
	"slices"
	"strings"
	"text/template"

	"github.com/sluice/sluice/internal/library"
)

// The files' names end in .tmpl, so that Go's tools leave them alone.
//
//go:embed all:common pipeline go
var templates embed.FS

const module = "github.com/sluice/sluice"

// Project is what differs between new projects.
type Project struct {
	Dir string
	// Go gives it a transform, in place of a pipeline file.
	Go bool
}

// Write creates the project in a folder that is new or empty, and returns its files' names.
func (p Project) Write() ([]string, error) {
	entries, err := os.ReadDir(p.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != ".git" }) {
		return nil, fmt.Errorf("%s is not empty: name a new folder", p.Dir)
	}
	files, err := p.render()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		file := filepath.Join(p.Dir, name)
		//nolint:gosec // Source files are for all to read.
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return nil, err
		}
		//nolint:gosec // Source files are for all to read.
		if err := os.WriteFile(file, files[name], 0o644); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func (p Project) render() (map[string][]byte, error) {
	files := map[string][]byte{"template.yaml": []byte(library.SAMTemplate)}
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
			files[strings.TrimSuffix(strings.TrimPrefix(path, folder+"/"), ".tmpl")] = text.Bytes()
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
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

// Version is the version of Sluice that this program was built from. It is empty for a changed checkout.
func (Project) Version() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, m := range append(build.Deps, &build.Main) {
		if m.Path == module && m.Replace == nil && strings.HasPrefix(m.Version, "v") && !strings.Contains(m.Version, "+") {
			return m.Version
		}
	}
	return ""
}
