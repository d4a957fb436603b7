// Package audit writes the results of verify, replay and explain for people.
package audit

import (
	"encoding/json"

	"github.com/sluice/sluice/internal/statustable"
)

// shown is a value, cut to fit in a line.
func shown(value json.RawMessage) string {
	const mostBytes = 120
	if value == nil {
		return "nothing"
	}
	return statustable.Clip([]byte(value), mostBytes)
}
