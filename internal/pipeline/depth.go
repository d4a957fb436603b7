package pipeline

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

// maxDepth leaves room for an item's 32 levels inside any setting.
const maxDepth = 100

// checkDepth refuses deep nesting before the file is parsed, because the parser's memory grows with the square of the depth.
// Nesting by indentation needs no check, because there the file's own size grows with the square too.
func checkDepth(tokens token.Tokens) error {
	brackets, dashes, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			dashes, line = 0, t.Position.Line
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		}
		if brackets+dashes > maxDepth {
			return fmt.Errorf("line %d: values are nested more than %d deep", line, maxDepth)
		}
	}
	return nil
}
