package scaffold

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/sluice/sluice"
)

const (
	module = "github.com/sluice/sluice"
	// SourceDir is where a project keeps its copy of Sluice.
	SourceDir = "third_party/sluice"
	pinFile   = "pin.json"
)

// files are contents by name, with slashes between folders.
type files map[string][]byte

// Release is one version of Sluice's source.
type Release struct {
	// Version is a tag or one of Go's names for a commit. It is empty if the build did not record one.
	Version string
	files   files
}

// Pin identifies the source that a project builds with.
type Pin struct {
	// Version ends in +dirty if the checkout had uncommitted changes. It is empty if the build did not record one.
	Version string `json:"version"`
	// Checksum tells two sources apart, also when they have no version.
	Checksum string `json:"checksum"`
}

func (p Pin) String() string {
	if p.Version == "" {
		return fmt.Sprintf("a build with no version (checksum %.12s)", p.Checksum)
	}
	return p.Version
}

// Warnings say what a user should know before sharing a project with this pin.
func (p Pin) Warnings() []string {
	if semver.Build(p.Version) != "+dirty" {
		return nil
	}
	return []string{"this command was built from a checkout with uncommitted changes. " + SourceDir +
		" contains those changes, so the project builds the same for everyone, but it may match no commit of Sluice"}
}

// The kinds of file that a build needs. Anything else that lay in the checkout, such as a sample of real records, is not copied.
var neededKinds = []string{".go", ".mod", ".sum", ".yaml", ".tf", ".tmpl", ".html", ".txt", ".zip"}

// Running returns the source that this program was built from, without its tests.
func Running() (Release, error) {
	all, err := readAll(sluice.Source())
	maps.DeleteFunc(all, func(name string, _ []byte) bool {
		isTest := strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/")
		return isTest || name != "LICENSE" && !slices.Contains(neededKinds, path.Ext(name))
	})
	return Release{builtVersion(), all}, err
}

// builtVersion is Sluice's version, also in a project's own build of the command.
func builtVersion() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, m := range append(build.Deps, &build.Main) {
		if m.Path == module && semver.IsValid(m.Version) && m.Version != noVersion {
			return m.Version
		}
	}
	return ""
}

// readAll leaves out hidden files, such as those that a file manager leaves behind.
func readAll(folder fs.FS) (files, error) {
	all := files{}
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && path.Base(name)[0] == '.' && path.Ext(name) != ".tmpl"
		switch {
		case err == nil && hidden && entry.IsDir():
			return fs.SkipDir
		case err == nil && !hidden && !entry.IsDir():
			all[name], err = fs.ReadFile(folder, name)
		}
		return err
	})
	return all, err
}

// checksums has one for each file. Line endings do not count, since git may change them in a checkout.
func (r Release) checksums() map[string]string {
	sums := map[string]string{}
	for name, content := range r.files {
		sums[name] = fmt.Sprintf("%x", sha256.Sum256([]byte(decode(content))))
	}
	return sums
}

// Pin identifies the release.
func (r Release) Pin() Pin {
	sum, sums := sha256.New(), r.checksums()
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		_, _ = fmt.Fprintf(sum, "%s  %s\n", sums[name], name) // A hash never fails to write.
	}
	return Pin{r.Version, fmt.Sprintf("%x", sum.Sum(nil))}
}

// storedPin is the content of pinFile.
type storedPin struct {
	Pin
	Files map[string]string `json:"files"`
}

// edited names the files that have been changed, added or removed since the pin was written. A damaged pin names none.
func (p storedPin) edited(current Release) []string {
	if len(p.Files) == 0 {
		return nil
	}
	now := current.checksums()
	either := maps.Clone(p.Files)
	maps.Copy(either, now)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return p.Files[name] == now[name] })
}

// folder returns the contents of SourceDir.
func (r Release) folder() files {
	all := maps.Clone(r.files)
	pin, _ := json.MarshalIndent(storedPin{r.Pin(), r.checksums()}, "", "  ") // Strings always encode.
	all[pinFile] = append(pin, '\n')
	all[".gitattributes"] = []byte("# sluice upgrade replaces this folder. Git leaves its bytes alone, and reviews fold it away.\n" +
		"* -text linguist-generated linguist-vendored\n")
	all[".gitignore"] = []byte("# The build needs these, even if your own rules ignore their kind.\n!*" +
		strings.Join(neededKinds, "\n!*") + "\n")
	return all
}

// pinned reads a project's copy of Sluice, and the pin that was written with it. The copy has no files if the project has none.
func pinned(project string) (Release, storedPin, error) {
	var pin storedPin
	all, err := readAll(os.DirFS(filepath.Join(project, SourceDir)))
	if errors.Is(err, fs.ErrNotExist) {
		return Release{}, pin, nil
	}
	_ = json.Unmarshal([]byte(decode(all[pinFile])), &pin) // A damaged pin matches no checksum, which is reported as an edit.
	delete(all, pinFile)
	return Release{pin.Version, all}, pin, err
}
