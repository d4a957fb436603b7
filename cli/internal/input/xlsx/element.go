package xlsx

import (
	"encoding/xml"
	"strconv"
	"strings"
)

// element is the start of an XML element. Its methods treat an empty attribute as an absent one, as Excel does.
type element struct {
	name       string
	attributes []xml.Attr
	// depth is 1 for the root.
	depth int
}

func (e element) attribute(name string) string {
	for _, a := range e.attributes {
		if a.Name.Local == name && a.Name.Space != "xmlns" {
			return a.Value
		}
	}
	return ""
}

// integer is 0 for an attribute that has no whole number.
func (e element) integer(name string) int {
	value := strings.TrimSpace(e.attribute(name))
	if value == "" {
		return 0 // Most cells have no style, and Atoi would allocate an error for each.
	}
	number, _ := strconv.Atoi(value)
	return number
}

func (e element) flag(name string) bool {
	value := strings.TrimSpace(e.attribute(name))
	return value == "1" || strings.EqualFold(value, "true")
}

// hidden judges a row by its height, or a column by its width. A size of 0 hides it as well as the flag does.
func (e element) hidden(size string) bool {
	value := e.attribute(size)
	return e.flag("hidden") || value != "" && strings.Trim(value, "0.") == ""
}
