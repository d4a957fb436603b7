package check

import (
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline"
	"github.com/sluice/sluice/internal/record"
)

// Survey gathers the warnings that check and run share.
type Survey struct {
	split     *splitter
	documents *pipeline.Survey
}

// NewSurvey needs only the names of the keys.
func NewSurvey(p *pipeline.Pipeline, keys Keys) Survey {
	return Survey{&splitter{pipeline: p}, p.NewSurvey(func(table string) []item.KeyAttribute { return keys.of(table).Key })}
}

// Add looks at a line's documents.
func (s Survey) Add(line record.Line) {
	for _, d := range s.split.documentsOf(line) {
		s.documents.Add(d)
	}
}

// Watch looks at each line as it is read.
func (s Survey) Watch(lines record.Lines) record.Lines {
	return func(yield func(record.Line, error) bool) {
		for line, err := range lines {
			if err == nil {
				s.Add(line)
			}
			if !yield(line, err) {
				return
			}
		}
	}
}

// Warnings is never nil.
func (s Survey) Warnings() []string { return append([]string{}, s.documents.Warnings()...) }
