package pipeline

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
)

// filter changes a placeholder's value, which is nil if its field is missing. Its error says what it needs.
type filter struct {
	name  string
	apply func(s scope, value item.Value) (item.Value, error)
	// reads is the path of the filter or.
	reads Path
}

const filterNames = "date, hour, month, iso, epoch, pad N, lower, upper, trim, required, number, string, or PATH, default TEXT"

// conversions are the filters that take no argument and leave a missing or null value as it is.
var conversions = map[string]conversion{
	"date":   ofTime(func(t time.Time) item.Value { return item.String(t.Format(time.DateOnly)) }),
	"hour":   ofTime(func(t time.Time) item.Value { return item.String(t.Format("2006-01-02T15")) }),
	"month":  ofTime(func(t time.Time) item.Value { return item.String(t.Format("2006-01")) }),
	"iso":    ofTime(func(t time.Time) item.Value { return item.String(formatISO(t)) }),
	"epoch":  ofTime(func(t time.Time) item.Value { return item.Number(strconv.FormatInt(t.Unix(), 10)) }),
	"lower":  ofText(strings.ToLower),
	"upper":  ofText(strings.ToUpper),
	"trim":   ofText(strings.TrimSpace),
	"string": toString,
	"number": toNumber,
}

func parseFilter(text string) (f filter, err error) {
	name, argument, _ := strings.Cut(strings.TrimSpace(text), " ")
	f.name, argument = name, strings.TrimSpace(argument)
	convert, converts := conversions[name]
	switch {
	case (converts || name == "required") && argument != "":
		return f, fmt.Errorf("the filter %s takes no argument", name)
	case converts:
		f.apply = convert.unlessNull
	case name == "required":
		f.apply = required
	case name == "pad":
		const widest = 128
		width, err := strconv.Atoi(argument)
		if err != nil || width < 1 || width > widest {
			return f, fmt.Errorf("the filter pad needs a width from 1 to %d, as in {n | pad 6}", widest)
		}
		f.apply = pad(width).unlessNull
	case name == "or" && argument != "":
		f.reads, err = ParsePath(argument)
		f.apply = fallback(func(s scope) item.Value { return s.find(f.reads) })
	case name == "default" && argument != "":
		if unquoted, err := strconv.Unquote(argument); err == nil && argument[0] == '"' {
			argument = unquoted
		}
		f.apply = fallback(func(scope) item.Value { return item.String(argument) })
	default:
		return f, fmt.Errorf("%q is not a filter; the filters are %s", strings.TrimSpace(text), filterNames)
	}
	return f, err
}

func (c conversion) unlessNull(_ scope, value item.Value) (item.Value, error) {
	if value == nil || item.IsNull(value) {
		return value, nil
	}
	return c(value)
}

// lacking reports whether a value is missing, null or blank text.
func lacking(value item.Value) bool {
	text, isScalar := item.ScalarText(value)
	return value == nil || item.IsNull(value) || isScalar && strings.TrimSpace(text) == ""
}

func required(_ scope, value item.Value) (item.Value, error) {
	if lacking(value) {
		return nil, errors.New("a value that is not blank")
	}
	return value, nil
}

func fallback(other func(scope) item.Value) func(scope, item.Value) (item.Value, error) {
	return func(s scope, value item.Value) (item.Value, error) {
		if lacking(value) {
			if replacement := other(s); replacement != nil {
				return replacement, nil
			}
		}
		return value, nil
	}
}

func ofTime(format func(time.Time) item.Value) conversion {
	return func(value item.Value) (item.Value, error) {
		instant, ok := instantOf(value)
		if !ok {
			return nil, errors.New("an ISO 8601 timestamp or an epoch time")
		}
		return format(instant), nil
	}
}

func ofText(change func(string) string) conversion {
	return func(value item.Value) (item.Value, error) {
		text, err := toString(value)
		return item.String(change(item.Text(text))), err
	}
}

var unsigned = regexp.MustCompile(`^\d+(?:\.\d+)?$`)

// pad refuses what would not sort in its place: a negative number, and one that is too wide.
func pad(width int) conversion {
	return func(value item.Value) (item.Value, error) {
		text, _ := item.ScalarText(value)
		if number, err := item.ParseDecimal(text); err == nil {
			text = number.String()
		}
		whole, _, _ := strings.Cut(text, ".")
		if len(whole) > width || !unsigned.MatchString(text) {
			return nil, fmt.Errorf("a number that is not negative, of up to %d digits", width)
		}
		return item.String(strings.Repeat("0", width-len(whole)) + text), nil
	}
}
