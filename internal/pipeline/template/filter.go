package template

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/pipeline/field"
	"github.com/sluice/sluice/internal/pipeline/timestamp"
)

// filter changes a placeholder's value, which is nil if its field is missing. Its error completes a sentence that ends in "needs".
type filter struct {
	name  string
	apply func(s Scope, value item.Value) (item.Value, error)
	// reads is the other field that the filter "or" names, and nil for any other filter.
	reads field.Path
}

const filterNames = "date, hour, month, iso, epoch, pad N, lower, upper, trim, required, number, string, or PATH, default TEXT"

// conversions are the filters that take no argument and leave a missing or null value as it is.
var conversions = map[string]field.Conversion{
	"iso":    ofTime(func(t time.Time) item.Value { return item.String(timestamp.ISO(t)) }),
	"epoch":  ofTime(func(t time.Time) item.Value { return item.Number(strconv.FormatInt(t.Unix(), 10)) }),
	"lower":  ofText(strings.ToLower),
	"upper":  ofText(strings.ToUpper),
	"trim":   ofText(strings.TrimSpace),
	"string": field.ToString,
	"number": field.ToNumber,
}

func parseFilter(text string) (f filter, err error) {
	name, argument, _ := strings.Cut(strings.TrimSpace(text), " ")
	f.name, argument = name, strings.TrimSpace(argument)
	convert, converts := conversions[name]
	switch {
	case periodLayouts[name] != "":
		zone, err := zoneNamed(argument)
		if err != nil {
			return f, fmt.Errorf("the filter %s %w", name, err)
		}
		f.apply = unlessNull(period(periodLayouts[name], zone))
	case (converts || name == "required") && argument != "":
		return f, fmt.Errorf("the filter %s takes no argument", name)
	case converts:
		f.apply = unlessNull(convert)
	case name == "required":
		f.apply = required
	case name == "pad":
		const widest = 128
		width, err := strconv.Atoi(argument)
		if err != nil || width < 1 || width > widest {
			return f, fmt.Errorf("the filter pad needs a width from 1 to %d, as in {n | pad 6}", widest)
		}
		f.apply = unlessNull(pad(width))
	case name == "or" && argument != "":
		f.reads, err = field.ParsePath(argument)
		f.apply = fallback(func(s Scope) item.Value { return s.Find(f.reads) })
	case name == "default" && argument != "":
		if unquoted, err := strconv.Unquote(argument); err == nil && argument[0] == '"' {
			argument = unquoted
		}
		f.apply = fallback(func(Scope) item.Value { return item.String(argument) })
	default:
		return f, fmt.Errorf("%q is not a filter; the filters are %s", strings.TrimSpace(text), filterNames)
	}
	return f, err
}

// unlessNull makes a filter of a conversion. A missing or null value passes it unchanged.
func unlessNull(convert field.Conversion) func(Scope, item.Value) (item.Value, error) {
	return func(_ Scope, value item.Value) (item.Value, error) {
		if value == nil || item.IsNull(value) {
			return value, nil
		}
		return convert(value)
	}
}

func required(_ Scope, value item.Value) (item.Value, error) {
	if field.IsBlank(value) {
		return nil, errors.New("a value that is not blank")
	}
	return value, nil
}

func fallback(other func(Scope) item.Value) func(Scope, item.Value) (item.Value, error) {
	return func(s Scope, value item.Value) (item.Value, error) {
		if field.IsBlank(value) {
			if replacement := other(s); replacement != nil {
				return replacement, nil
			}
		}
		return value, nil
	}
}

var errNotATime = errors.New("an ISO 8601 timestamp or an epoch time")

func ofTime(format func(time.Time) item.Value) field.Conversion {
	return func(value item.Value) (item.Value, error) {
		instant, ok := timestamp.Of(value)
		if !ok {
			return nil, errNotATime
		}
		return format(instant), nil
	}
}

func ofText(change func(string) string) field.Conversion {
	return func(value item.Value) (item.Value, error) {
		text, err := field.ToString(value)
		return item.String(change(item.Text(text))), err
	}
}

var unsigned = regexp.MustCompile(`^\d+(?:\.\d+)?$`)

// pad refuses what would not sort in its place: a negative number, and one that is too wide.
func pad(width int) field.Conversion {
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
