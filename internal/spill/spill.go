// Package spill sorts more entries than fit in memory. It keeps sorted runs in a temporary file, and merges them as they are read.
package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sync"
)

// Entry is a value with the key that it is sorted by.
type Entry struct{ Key, Value []byte }

// Sorter is empty as its zero value. Add is safe for concurrent use. It must be closed.
type Sorter struct {
	// RunBytes is how much it keeps in memory. Zero means 16 MiB.
	RunBytes int

	mu      sync.Mutex
	pending []Entry
	bytes   int
	file    *os.File // nil until the first run
	// ends has the offset at which each run ends.
	ends []int64
}

// Add takes in an entry, and keeps its bytes.
func (s *Sorter) Add(key, value []byte) error {
	const entryBytes, defaultRunBytes = 64, 16 << 20
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending, s.bytes = append(s.pending, Entry{key, value}), s.bytes+entryBytes+cap(key)+cap(value)
	if s.bytes < cmp.Or(s.RunBytes, defaultRunBytes) {
		return nil
	}
	if err := s.writeRun(); err != nil {
		return fmt.Errorf("writing a temporary file (TMPDIR says where): %w", err)
	}
	return nil
}

func (s *Sorter) sortPending() {
	slices.SortFunc(s.pending, func(a, b Entry) int { return bytes.Compare(a.Key, b.Key) })
}

func (s *Sorter) writeRun() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "sluice-")
		if err != nil {
			return err
		}
		// The file has users' data, so remove its name at once: a kill then leaves nothing. Windows refuses that, and Close tries again.
		_ = os.Remove(s.file.Name())
	}
	s.sortPending()
	out := bufio.NewWriter(s.file)
	for _, e := range s.pending {
		for _, part := range [][]byte{e.Key, e.Value} {
			_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(part)))) // Flush reports any error.
			_, _ = out.Write(part)
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.ends, s.pending, s.bytes = append(s.ends, end), nil, 0
	return err
}

// Close frees the file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is needed any more.
		_ = os.Remove(s.file.Name())
	}
	s.file, s.ends, s.pending = nil, nil, nil
}

// All gives the entries so far in the order of their keys. An error ends them. Entries that are added meanwhile are left out.
func (s *Sorter) All() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var open runs
		for _, next := range s.sources() {
			open = append(open, &run{next: next})
		}
		for _, r := range open {
			r.head, r.err = r.next()
		}
		for heap.Init(&open); len(open) > 0; {
			r := open[0]
			if errors.Is(r.err, io.EOF) {
				heap.Pop(&open)
				continue
			}
			if !yield(r.head, r.err) || r.err != nil {
				return
			}
			r.head, r.err = r.next()
			heap.Fix(&open, 0)
		}
	}
}

// sources gives a function for each run, and one for what is in memory. Each returns its next entry, or io.EOF.
func (s *Sorter) sources() (sources []func() (Entry, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := int64(0)
	for _, end := range s.ends {
		in := bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), 32<<10)
		sources, start = append(sources, func() (Entry, error) { return readEntry(in) }), end
	}
	s.sortPending()
	pending := slices.Clone(s.pending) // Add may sort them again.
	return append(sources, func() (e Entry, _ error) {
		if len(pending) == 0 {
			return e, io.EOF
		}
		e, pending = pending[0], pending[1:]
		return e, nil
	})
}

func readEntry(in *bufio.Reader) (e Entry, _ error) {
	for _, part := range []*[]byte{&e.Key, &e.Value} {
		length, err := binary.ReadUvarint(in)
		if err == nil {
			*part = make([]byte, length)
			_, err = io.ReadFull(in, *part)
		}
		if err != nil {
			return Entry{}, err
		}
	}
	return e, nil
}

// run is a source with its next entry. After an error, that has no key, and so comes first.
type run struct {
	next func() (Entry, error)
	head Entry
	err  error
}

// runs is a heap.
type runs []*run

func (r runs) Len() int           { return len(r) }
func (r runs) Less(i, j int) bool { return bytes.Compare(r[i].head.Key, r[j].head.Key) < 0 }
func (r runs) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *runs) Push(x any)        { *r = append(*r, x.(*run)) }

func (r *runs) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}
