package xlsx

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"
)

// A workbook is kept in memory, so it has limits: as a file, unzipped, and in its number of parts.
const maxZippedBytes, maxUnzippedBytes, maxParts = 32 << 20, 128 << 20, 100_000

var errTooLarge = fmt.Errorf("a workbook may have %d MiB, and %d MiB unzipped: save it as CSV, which has no limit",
	maxZippedBytes>>20, maxUnzippedBytes>>20)

// archive has a workbook's parts, by their partName.
type archive map[string]*zip.File

func readArchive(file io.Reader) (archive, error) {
	zipped, err := io.ReadAll(io.LimitReader(file, maxZippedBytes+1))
	if err != nil {
		return nil, err
	}
	if len(zipped) > maxZippedBytes {
		return nil, errTooLarge
	}
	// The zip reader loads every entry of the directory at once, so count their signatures first.
	if bytes.Count(zipped, []byte("PK\x01\x02")) > maxParts {
		return nil, fmt.Errorf("it is a zip file of over %d parts, which is too many for a workbook", maxParts)
	}
	directory, err := zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))
	if err != nil {
		return nil, fmt.Errorf("damaged workbook: %w", err)
	}
	parts, room := archive{}, uint64(maxUnzippedBytes)
	for _, entry := range directory.File {
		// The zip reader fails if a part is longer than it declares.
		if entry.UncompressedSize64 > room {
			return nil, errTooLarge
		}
		room -= entry.UncompressedSize64
		parts[partName("", entry.Name)] = entry
	}
	return parts, nil
}

// partName gives one spelling to all the ways to name a part from a folder. From xl, both Sheet%201.xml and
// \XL\sheet 1.xml give "xl/sheet 1.xml".
func partName(folder, target string) string {
	if decoded, err := url.PathUnescape(target); err == nil {
		target = decoded
	}
	target = strings.ToLower(strings.ReplaceAll(target, `\`, "/"))
	if path.IsAbs(target) {
		folder = ""
	}
	return path.Join("/", folder, target)[1:]
}

// size is a part's length unzipped, or 0 if it is absent.
func (a archive) size(name string) int {
	if a[name] == nil {
		return 0
	}
	return int(a[name].UncompressedSize64) //nolint:gosec // readArchive has bounded it.
}

// open gives an absent part as an empty one, because most parts are optional.
func (a archive) open(name string) *part {
	if a.size(name) == 0 {
		return newPart(name, strings.NewReader(""))
	}
	content, err := a[name].Open() // It is in memory, so it needs no closing.
	p := newPart(a[name].Name, content)
	if err != nil {
		p.fail(err)
	}
	return p
}
