// Package input reads users' files of records, as people and programs save them: JSON, CSV and workbooks.
package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/jobstatus"
	"github.com/sluice/sluice/internal/record"
)

const bufferBytes = 64 << 10

// zipMagic starts a workbook.
const zipMagic = "PK\x03\x04"

// Options give what cannot be found out from a file. They are the flags of the commands that read one.
type Options struct {
	Sheet        string   `placeholder:"NAME" group:"File" help:"The sheet of an .xlsx file (default: the first)."`
	Delimiter    string   `placeholder:"C" group:"File" help:"Read CSV with this character between cells, or tab (default: detected)."`
	HeaderRow    *uint16  `placeholder:"N" group:"File" help:"The row that names the columns, or 0 if none does (default: the first)."`
	Columns      []string `placeholder:"NAME" group:"File" help:"Names for the columns, in place of the header's."`
	DecimalComma []string `placeholder:"COLUMN" group:"File" help:"Columns in which 1.234,5 means 1234.5."`
	Encoding     string   `placeholder:"NAME" group:"File" help:"An encoding such as windows-1252 (default: UTF-8, or by byte order mark)."`
	FillMerged   bool     `group:"File" help:"Give every cell of a merged range in an .xlsx file the range's value."`
}

func (o Options) describeRows() bool {
	return o.Delimiter != "" || o.HeaderRow != nil || len(o.Columns) > 0
}

// File is an input that is ready to be read, once.
type File struct {
	// Lines gives a table's rows as JSON objects of text, numbered as a spreadsheet shows them.
	Lines record.Lines
	// Sheet is a table's layout, or nil for JSON.
	Sheet *jobstatus.Sheet
	// Warnings say what may have been meant otherwise.
	Warnings []string
}

// Open reads the start of a file, and fails at once if it has no records. Each may have limit bytes.
func (o Options) Open(name string, file io.Reader, limit int) (File, error) {
	content := inflate(bufio.NewReaderSize(file, bufferBytes))
	magic, _ := content.Peek(4)
	switch {
	case string(magic) == zipMagic:
		return o.openWorkbook(content, limit)
	case string(magic) == "\xd0\xcf\x11\xe0":
		return File{}, errors.New("it is an .xls workbook, or has a password: save it as .xlsx with none, or as CSV")
	case o.Sheet != "":
		return File{}, errors.New("it is not an .xlsx workbook, so --sheet has no meaning")
	case o.FillMerged:
		return File{}, errors.New("it is not an .xlsx workbook, so --fill-merged has no meaning")
	}
	var decoder transform.Transformer = transform.Nop
	if o.Encoding != "" {
		encoding, err := htmlindex.Get(o.Encoding)
		if err != nil {
			return File{}, fmt.Errorf("--encoding %q is not known; names are like windows-1252, utf-16le and shift_jis", o.Encoding)
		}
		decoder = encoding.NewDecoder()
	}
	var text io.Reader = transform.NewReader(content, unicode.BOMOverride(decoder))
	if o.describeRows() {
		return o.openCSV(text, limit)
	}
	var start bytes.Buffer
	found, err := layoutOf(name, text, &start)
	text = io.MultiReader(&start, text)
	switch {
	case err != nil:
		return File{}, err
	case found == byRow:
		return o.openCSV(text, limit)
	case len(o.DecimalComma) > 0:
		return File{}, errors.New("it is JSON, so --decimal-comma has no meaning")
	}
	return File{Lines: readJSON(text, found, limit)}, nil
}

// inflate gives a file's content, whether it is compressed or not.
func inflate(file *bufio.Reader) *bufio.Reader {
	magic, _ := file.Peek(4)
	compression, compressed := record.CompressionOf(magic)
	if compression == record.Zlib && magic[1] >= ' ' && magic[1] <= '~' {
		// Words such as HK have zlib's two bytes, but go on as text.
		start, _ := file.Peek(512)
		compressed = strings.ContainsFunc(string(start), func(r rune) bool { return r < '\t' || r > '\r' && r < ' ' })
	}
	if !compressed {
		return file
	}
	return bufio.NewReaderSize(&inflater{compression: compression, file: file}, bufferBytes)
}

// inflater reads one compressed stream after another, which zlib's own reader does not.
type inflater struct {
	compression record.Compression
	file        *bufio.Reader
	stream      io.Reader
	err         error
}

func (i *inflater) Read(p []byte) (n int, _ error) {
	for n == 0 && i.err == nil {
		if i.stream == nil {
			i.stream, i.err = i.compression.NewReader(i.file)
		} else {
			n, i.err = i.stream.Read(p)
			if errors.Is(i.err, io.EOF) {
				i.stream = nil
				_, i.err = i.file.Peek(1)
				if errors.Is(i.err, io.EOF) {
					break
				}
			}
		}
		if i.err != nil {
			i.err = fmt.Errorf("decompressing its %s: %w", i.compression, i.err)
		}
	}
	return n, i.err
}
