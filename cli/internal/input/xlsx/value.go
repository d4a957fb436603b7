package xlsx

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// storedCell is a cell as the sheet spells it.
type storedCell struct {
	// dataType is the attribute t, such as "s" for a shared string. A number may have none.
	dataType             string
	style                int
	value, inlineText    string
	hasValue, hasFormula bool
}

func (p *part) storedCell(c element) storedCell {
	stored := storedCell{dataType: strings.TrimSpace(c.attribute("t")), style: c.integer("s")}
	for e := range p.children(c) {
		switch e.name {
		case "v":
			stored.value, stored.hasValue = p.text(e), true
		case "is":
			stored.inlineText, stored.hasValue = p.richText(e), true
		case "t":
			stored.inlineText, stored.hasValue = unescape(p.text(e)), true
		case "f":
			stored.hasFormula = true
		}
	}
	return stored
}

// uncalculated finds a formula that its writer left for a spreadsheet to calculate. One that was calculated has a
// value, or the type of text if that value is empty.
func (c storedCell) uncalculated() bool {
	isEmptyText := c.hasValue && (c.dataType == "str" || c.dataType == "inlineStr")
	return c.hasFormula && c.value == "" && c.inlineText == "" && !isEmptyText
}

// values has what a workbook's cells refer to.
type values struct {
	strings  sharedStrings
	styles   styles
	calendar calendar
	// awaitCalculation says that the writer asks for all formulas to be calculated. XlsxWriter then stores 0 for their results.
	awaitCalculation bool
}

// text gives a cell's value. Its error completes a sentence that starts with the cell's name.
func (v values) text(c storedCell) (string, error) {
	value := strings.TrimSpace(c.value)
	switch {
	case c.dataType == "inlineStr" || c.dataType == "str":
		return cmp.Or(c.inlineText, unescape(c.value)), nil
	case c.dataType == "e":
		return "", fmt.Errorf("has the error %.20s", cmp.Or(value, badValue))
	case value == "":
		return c.inlineText, nil
	case c.dataType == "s":
		return v.strings.at(value)
	case c.dataType == "b" && (value == "0" || value == "1"):
		return strconv.FormatBool(value == "1"), nil
	case c.dataType == "b":
		return strings.ToLower(value), nil
	case c.dataType == "d":
		return isoText(value, v.styles.at(c.style)), nil
	}
	number, err := strconv.ParseFloat(value, 64)
	if err != nil {
		return c.value, nil //nolint:nilerr // Some writers give text no type.
	}
	if kind := v.styles.at(c.style); kind != plainNumber {
		return v.calendar.text(number, kind)
	}
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return "", fmt.Errorf("has %s, which is no number", value)
	}
	return typedDigits(value, number), nil
}

// typedDigits undoes Excel's storing of 19.9 as 19.899999999999999. A number with more digits than Excel shows keeps them all.
func typedDigits(stored string, number float64) string {
	const shownDigits, doubleDigits = 15, 17
	if !strings.ContainsAny(stored, ".eE") || digits(stored) > doubleDigits {
		return stored
	}
	if shortest := strconv.FormatFloat(number, 'f', -1, 64); digits(shortest) <= shownDigits {
		return shortest
	}
	return stored
}

func digits(number string) int {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return len(strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0"))
}
