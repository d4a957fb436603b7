package input

import (
	"bufio"
	"bytes"
	"errors"

	"github.com/sluice/sluice/internal/record"
)

// scanner cuts a file into records without judging them, so that a broken one costs only itself.
type scanner struct {
	*bufio.Reader
	limit int
	line  int
	// indent counts the blanks that start the current line. It is -1 once anything else has come.
	indent  int
	inArray bool

	record []byte
	size   int
}

func (s *scanner) add(data ...byte) {
	s.size += len(data)
	if s.size <= s.limit+len("\r\n") || len(s.record) < record.KeptBytes {
		s.record = append(s.record, data...)
	}
}

// take ends the record. It has no data if it is blank.
func (s *scanner) take(number int) record.Line {
	data, size := bytes.TrimSpace(s.record), s.size
	s.record, s.size = s.record[:0], 0
	switch {
	case size > s.limit+len("\r\n"):
		return record.TooLong(number, data, size, s.limit)
	case len(data) == 0:
		return record.Line{}
	default:
		return record.Line{Number: number, Data: bytes.Clone(data)}
	}
}

func (s *scanner) nextLine() (record.Line, error) {
	for {
		piece, err := s.ReadSlice('\n')
		s.add(piece...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		line := s.take(s.line)
		if err == nil {
			s.line++
		}
		return line, err
	}
}

func (s *scanner) peek() (byte, error) {
	next, err := s.Peek(1)
	if err != nil {
		return 0, err
	}
	return next[0], nil
}

// advance moves over the byte that peek returned.
func (s *scanner) advance(c byte) {
	_, _ = s.Discard(1) // This cannot fail: peek has buffered the byte.
	switch {
	case c == '\n':
		s.line, s.indent = s.line+1, 0
	case s.indent >= 0 && isBlank(c):
		s.indent++
	default:
		s.indent = -1
	}
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// nextValue returns the next value that stands alone or in an outermost array.
func (s *scanner) nextValue() (record.Line, error) {
	for {
		c, err := s.peek()
		switch {
		case err != nil && s.inArray:
			s.inArray = false
			return record.Line{Number: s.line, Data: []byte("…"), Refusal: "the file ends inside its array: it may be cut short"}, err
		case err != nil:
			return record.Line{}, err
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case !isBlank(c) && c != ',':
			number := s.line
			err = s.readValue()
			s.inArray = s.inArray && err == nil
			return s.take(number), err
		}
		s.advance(c)
	}
}

// value is what the scanner knows of the value that it is in.
type value struct {
	open              []byte // brackets
	previous          byte   // the last that was not blank
	inString, escaped bool
}

// readValue reads to the end of a value, or for a broken one to where the next seems to start.
func (s *scanner) readValue() error {
	var v value
	for indent := max(s.indent, 0); ; {
		c, err := s.peek()
		if err != nil {
			return err
		}
		if s.size > 0 && !v.inString {
			bare := len(v.open) == 0 && (c == '\n' || c == ',' || c == ']' && s.inArray)
			// Valid JSON never matches this, so it is never cut.
			misplaced := c == '{' && s.indent >= 0 && s.indent <= indent && !v.admitsObject()
			if bare || misplaced {
				return nil
			}
		}
		s.advance(c)
		s.add(c)
		if v.endsWith(c) {
			return nil
		}
	}
}

func (v *value) admitsObject() bool {
	return v.previous == ':' || bytes.HasSuffix(v.open, []byte("[")) && (v.previous == '[' || v.previous == ',')
}

// endsWith takes in a byte, and reports whether it closes the value.
func (v *value) endsWith(c byte) bool {
	const deepest = 10_000
	switch {
	case v.inString:
		v.inString, v.escaped = c != '\n' && (v.escaped || c != '"'), !v.escaped && c == '\\'
		return false
	case c == '"':
		v.inString, v.escaped = true, false
	case (c == '{' || c == '[') && len(v.open) < deepest:
		v.open = append(v.open, c)
	case c == '}' || c == ']':
		// A closing bracket also closes what was left open inside its partner.
		const toOpening = '}' - '{'
		if partner := bytes.LastIndexByte(v.open, c-toOpening); partner >= 0 {
			v.open = v.open[:partner]
			if partner == 0 {
				return true
			}
		}
	}
	if !isBlank(c) {
		v.previous = c
	}
	return false
}
