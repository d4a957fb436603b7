package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// writeTo creates the files, and the folders that they need.
//
//nolint:gosec // Source files are for all to read.
func (all files) writeTo(dir string) error {
	for name, content := range all {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

type rename struct{ from, to string }

func (r rename) do() error { return os.Rename(r.from, r.to) }

// move is one step of an upgrade, and the step that takes it back.
type move struct{ forth, back rename }

func plainMove(from, to string) move { return move{rename{from, to}, rename{to, from}} }

// replace gives a project new files and, unless source is nil, a new copy of Sluice. It first writes them all to a folder of
// its own, so that a full disk changes nothing, and then moves them into place. If a move fails, it takes the others back.
//
// The copy of Sluice moves last. If the process is killed before that, the next upgrade starts from the same original,
// and finishes the work.
func replace(dir string, changed, source files) error {
	staging, err := os.MkdirTemp(dir, ".sluice-upgrade-")
	if err != nil {
		return err
	}
	moves, err := stage(dir, staging, changed, source)
	for done := 0; err == nil && done < len(moves); done++ {
		err = moves[done].forth.do()
		if err == nil {
			continue
		}
		for _, made := range slices.Backward(moves[:done]) {
			if undoErr := made.back.do(); undoErr != nil {
				return fmt.Errorf("%w; the project could not be restored (%w), and its earlier files are in %s", err, undoErr, staging)
			}
		}
	}
	removeErr := os.RemoveAll(staging)
	if err != nil {
		return fmt.Errorf("the project is unchanged: %w", err)
	}
	return removeErr
}

// stage writes the new files into staging, and returns the moves that put them into the project.
func stage(dir, staging string, changed, source files) ([]move, error) {
	if err := changed.writeTo(staging); err != nil {
		return nil, err
	}
	var moves []move
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		next, err := fileMove(filepath.Join(staging, name), filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		moves = append(moves, next)
	}
	if source == nil {
		return moves, nil
	}
	staged, target := filepath.Join(staging, SourceDir), filepath.Join(dir, SourceDir)
	if _, err := os.Lstat(target); err == nil {
		moves = append(moves, plainMove(target, staged+".old"))
	}
	if err := source.writeTo(staged); err != nil {
		return nil, err
	}
	return append(moves, plainMove(staged, target)), os.MkdirAll(filepath.Dir(target), 0o755) //nolint:gosec // Source is for all to read.
}

// fileMove replaces a file in one step, so that it is never missing. A link stays a link, and the file keeps its permissions.
func fileMove(staged, target string) (move, error) {
	info, err := os.Stat(target)
	if errors.Is(err, fs.ErrNotExist) {
		return plainMove(staged, target), nil
	}
	old, readErr := os.ReadFile(target) //nolint:gosec // The user names the project.
	target, linkErr := filepath.EvalSymlinks(target)
	if err := cmp.Or(err, readErr, linkErr); err != nil {
		return move{}, err
	}
	//nolint:gosec // The path is in the staging folder.
	if err := os.WriteFile(staged+".old", old, info.Mode().Perm()); err != nil {
		return move{}, err
	}
	return move{rename{staged, target}, rename{staged + ".old", target}}, os.Chmod(staged, info.Mode().Perm())
}
