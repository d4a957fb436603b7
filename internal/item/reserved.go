package item

import (
	"maps"
	"strings"
)

// IsReserved reports whether an attribute is one of Sluice's own.
func IsReserved(name string) bool { return strings.HasPrefix(name, ReservedPrefix) }

// WithoutReserved is a copy without Sluice's own attributes. It is nil for nil.
func WithoutReserved(attributes Item) Item {
	own := maps.Clone(attributes)
	maps.DeleteFunc(own, func(name string, _ Value) bool { return IsReserved(name) })
	return own
}

// Same is Equal for values that may be missing.
func Same(a, b Value) bool { return a == nil && b == nil || a != nil && b != nil && Equal(a, b) }
