package cli

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// writeFile writes to a file, or to stdout for "-". A file is replaced whole, and only if write succeeds.
func writeFile(name string, write func(io.Writer) error) error {
	if name == "-" {
		return writeBuffered(os.Stdout, write)
	}
	old, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replace(name, 0o666, write)
	case err != nil:
		return err
	}
	// Open the file without truncating it, to find out whether the user may write to it.
	file, err := os.OpenFile(name, os.O_WRONLY, 0) //nolint:gosec // The user names the file.
	if err != nil {
		return err
	}
	if !old.Mode().IsRegular() { // a pipe or a device
		writeErr := writeBuffered(file, write)
		closeErr := file.Close()
		return cmp.Or(writeErr, closeErr)
	}
	_ = file.Close() // Nothing was written to it.
	name, err = filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	return replace(name, old.Mode().Perm(), write)
}

func replace(name string, permissions fs.FileMode, write func(io.Writer) error) error {
	draft := filepath.Join(filepath.Dir(name), ".sluice-"+rand.Text())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions) //nolint:gosec // The user names the folder.
	if err != nil {
		return fmt.Errorf("writing %s: %w", name, errors.Unwrap(err))
	}
	err = writeBuffered(file, write)
	if err == nil {
		err = file.Sync()
	}
	closeErr := file.Close()
	err = cmp.Or(err, closeErr)
	if err == nil {
		err = os.Rename(draft, name)
	}
	if err != nil {
		_ = os.Remove(draft) // The first error is the one to report.
	}
	return err
}

func writeBuffered(out io.Writer, write func(io.Writer) error) error {
	buffered := bufio.NewWriter(out)
	writeErr := write(buffered)
	flushErr := buffered.Flush()
	return cmp.Or(writeErr, flushErr)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
