package xlsx

import (
	"bytes"
	"fmt"
	"io"
)

// Excel allows a cell 32,767 characters, and a record may have 1 MiB. A text between that and maxTextBytes fails only its row.
const maxTextBytes, maxAttributes = 8 << 20, 200_000

var errLongText = fmt.Errorf("it has a text or a tag of over %d MiB", maxTextBytes>>20)

// tokenMeter stops the XML decoder inside a text or a tag that is too long. The decoder would hold all of it in memory,
// and a tag's attributes at over ten times their size.
type tokenMeter struct {
	content           io.Reader
	size, equalsSigns int
}

func (m *tokenMeter) reset() { m.size, m.equalsSigns = 0, 0 }

func (m *tokenMeter) Read(p []byte) (int, error) {
	switch {
	case m.size > maxTextBytes:
		return 0, errLongText
	case m.equalsSigns > maxAttributes:
		return 0, fmt.Errorf("it has a tag with over %d attributes, or a text with as many equals signs", maxAttributes)
	}
	n, err := m.content.Read(p)
	m.size += n
	m.equalsSigns += bytes.Count(p[:n], []byte("="))
	return n, err
}
