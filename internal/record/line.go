package record

import (
	"fmt"
	"iter"
)

// MaxLineBytes leaves room for the packing around a record in Kinesis's 1 MiB.
const MaxLineBytes = 1<<20 - 4<<10

// Line is one record of a file. It may be malformed: that is for its reader to report.
type Line struct {
	// Number is the line on which the record starts.
	Number int
	Data   []byte
	// Refusal, if not empty, says why Data is only the record's start.
	Refusal string
	// PartitionKey, if not empty, is the key that its producer chose.
	PartitionKey string
	// Position is set, in place of Number, for a record that was read from a stream.
	Position *Position
}

// KeptBytes is how much of a record over the limit is kept, so that a person can tell which one it was.
const KeptBytes = 200

// TooLong stands for a record of size bytes, which is over the limit.
func TooLong(number int, start []byte, size, limit int) Line {
	refusal := fmt.Sprintf("the record is %d bytes long, over the limit of %d", size, limit)
	return Line{Number: number, Data: fmt.Appendf(nil, "%s…", start[:min(len(start), KeptBytes)]), Refusal: refusal}
}

// Lines is the records of a file. An error ends it: the rest of the file could not be read.
type Lines = iter.Seq2[Line, error]

// LinesOf gives records that are in memory already.
func LinesOf(lines []Line) Lines {
	return func(yield func(Line, error) bool) {
		for _, line := range lines {
			if !yield(line, nil) {
				return
			}
		}
	}
}
