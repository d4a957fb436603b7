package input

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/record"
)

// Source is where records come from: a file, stdin, or objects in S3.
type Source struct {
	parts []part
	// Digest changes when the content does. It is empty for a pipe. Call it before Open.
	Digest func() (string, error)
}

type part struct {
	name    string
	content io.Reader
}

// Locate finds a file, stdin for "-", or an object or prefix for s3://. The process's end closes it.
func Locate(ctx context.Context, name string) (Source, error) {
	if strings.HasPrefix(name, s3Scheme) {
		return locateInS3(ctx, name)
	}
	file := os.Stdin
	if name != "-" {
		var err error
		file, err = os.Open(name) //nolint:gosec // The user names the file.
		if err != nil {
			return Source{}, err
		}
	}
	return Source{parts: []part{{name, file}}, Digest: func() (string, error) { return digestOf(file) }}, nil
}

func digestOf(file *os.File) (string, error) {
	about, err := file.Stat()
	if err != nil || !about.Mode().IsRegular() {
		return "", err
	}
	// Stdin may be a file that is partly read already, so the offset need not be zero.
	offset, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	_, err = io.Copy(digest, io.NewSectionReader(file, offset, about.Size()))
	return hex.EncodeToString(digest.Sum(nil)), err
}

// Opener reads one file. Options and Records implement it.
type Opener interface {
	Open(name string, file io.Reader, limit int) (File, error)
}

// Open reads the source's parts as one file. Each has its own layout and numbering; the first gives the sheet and the warnings.
// warn is given the warnings of each part when that is opened.
func (s Source) Open(ctx context.Context, opener Opener, limit int, warn func(...string)) (File, error) {
	open := func(p part) (File, error) { return opener.Open(p.name, Interruptible(ctx, p.content), limit) }
	first, err := open(s.parts[0])
	warn(first.Warnings...)
	if err != nil {
		return first, fmt.Errorf("%s: %w", s.parts[0].name, err)
	}
	whole := first
	whole.Lines = func(yield func(record.Line, error) bool) {
		for i, p := range s.parts {
			file, err := first, error(nil)
			if i > 0 {
				file, err = open(p)
				warn(slices.DeleteFunc(file.Warnings, func(w string) bool { return slices.Contains(first.Warnings, w) })...)
			}
			if err == nil {
				var line record.Line
				for line, err = range file.Lines {
					if err == nil && !yield(line, nil) {
						return
					}
				}
			}
			if err != nil {
				yield(record.Line{}, fmt.Errorf("%s: %w", p.name, err))
				return
			}
		}
	}
	return whole, nil
}

// Interruptible lets Ctrl-C end a read that waits on a terminal or a pipe.
func Interruptible(ctx context.Context, file io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, file)
		writer.CloseWithError(err)
	}()
	return reader
}
