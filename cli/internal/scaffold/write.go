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

type move struct{ from, to string }

// replace gives a project new files and, unless source is nil, a new copy of Sluice. It first writes them all to a folder of
// its own, so that a full disk changes nothing, and then moves them into place. If a move fails, it takes the others back.
//
// The copy of Sluice moves last. If the process is killed before that, the next upgrade starts from the same original, and finishes the work.
func replace(dir string, changed, source files) error {
	staging, err := os.MkdirTemp(dir, ".sluice-upgrade-")
	if err != nil {
		return err
	}
	moves, err := stage(dir, staging, changed, source)
	for done := 0; err == nil && done < len(moves); done++ {
		err = os.Rename(moves[done].from, moves[done].to)
		if err == nil {
			continue
		}
		for _, made := range slices.Backward(moves[:done]) {
			if undoErr := os.Rename(made.to, made.from); undoErr != nil {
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

// stage writes the new files into staging, and returns the moves that swap them with the project's.
func stage(dir, staging string, changed, source files) ([]move, error) {
	names := slices.Sorted(maps.Keys(changed))
	if err := changed.writeTo(staging); err != nil {
		return nil, err
	}
	if source != nil {
		names = append(names, SourceDir)
		writeErr := source.writeTo(filepath.Join(staging, SourceDir))
		parentErr := os.MkdirAll(filepath.Dir(filepath.Join(dir, SourceDir)), 0o755) //nolint:gosec // Source files are for all to read.
		if err := cmp.Or(writeErr, parentErr); err != nil {
			return nil, err
		}
	}
	var moves []move
	for _, name := range names {
		staged, target := filepath.Join(staging, name), filepath.Join(dir, name)
		old, err := os.Stat(target)
		if errors.Is(err, fs.ErrNotExist) {
			moves = append(moves, move{staged, target})
			continue
		}
		// A link stays a link, and a file keeps its permissions.
		if err == nil && name != SourceDir {
			target, err = filepath.EvalSymlinks(target)
		}
		if err == nil {
			err = os.Chmod(staged, old.Mode().Perm())
		}
		if err != nil {
			return nil, err
		}
		moves = append(moves, move{target, staged + ".old"}, move{staged, target})
	}
	return moves, nil
}
