package item

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// DynamoDB stores 38 significant digits, from 1E-130 to just under 1E+126.
const (
	maxDigits   = 38
	minExponent = -129
	maxExponent = 126
)

// ErrNotNumber means that text is not a decimal number at all.
var ErrNotNumber = errors.New("is not a number")

// Decimal is a number that DynamoDB can store, in a form where equal numbers are ==.
// Its value is 0.digits times ten to the exponent; zero has no digits.
type Decimal struct {
	negative bool
	digits   string
	exponent int
}

// ParseDecimal reads a JSON number, allowing a plus sign and leading zeros too.
func ParseDecimal(text string) (Decimal, error) {
	mantissa, power := text, "0"
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		mantissa, power = text[:at], text[at+1:]
	}
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	if !negative {
		mantissa = strings.TrimPrefix(mantissa, "+")
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	all := whole + fraction
	// For an exponent beyond 32 bits, ParseInt gives the nearest one that fits, which the range check below refuses.
	shift, err := strconv.ParseInt(power, 10, 32)
	if errors.Is(err, strconv.ErrSyntax) || !IsDigits(all) {
		return Decimal{}, ErrNotNumber
	}
	significant := strings.TrimLeft(all, "0")
	d := Decimal{negative: negative, digits: strings.TrimRight(significant, "0"), exponent: len(significant) - len(fraction) + int(shift)}
	switch {
	case d.digits == "":
		return Decimal{}, nil
	case len(d.digits) > maxDigits:
		return Decimal{}, fmt.Errorf("has %d significant digits, and DynamoDB holds %d", len(d.digits), maxDigits)
	case d.exponent < minExponent || d.exponent > maxExponent:
		return Decimal{}, errors.New("is outside DynamoDB's range of 1E-130 to 1E+126")
	}
	return d, nil
}

// IsDigits reports whether text is one or more decimal digits.
func IsDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// String writes the number with no exponent and no needless zeros.
func (d Decimal) String() string {
	sign := ""
	if d.negative {
		sign = "-"
	}
	switch {
	case d.digits == "":
		return "0"
	case d.exponent <= 0:
		return sign + "0." + strings.Repeat("0", -d.exponent) + d.digits
	case d.exponent >= len(d.digits):
		return sign + d.digits + strings.Repeat("0", d.exponent-len(d.digits))
	default:
		return sign + d.digits[:d.exponent] + "." + d.digits[d.exponent:]
	}
}

// Sortable is text whose byte order is the numbers' order. Guards store it, so it must not change.
func (d Decimal) Sortable() string {
	const bias = 500
	switch {
	case d.digits == "":
		return "o"
	case !d.negative:
		return "p" + strconv.Itoa(bias+d.exponent) + d.digits
	default:
		// The closing tilde puts -1 above -1.5, whose complement starts the same.
		complement := strings.Map(func(digit rune) rune { return '0' + '9' - digit }, d.digits)
		return "n" + strconv.Itoa(bias-d.exponent) + complement + "~"
	}
}

func (d Decimal) size() int {
	size := (len(d.digits)+1)/2 + 1
	if d.negative {
		size++
	}
	return size
}

// NumberOf makes a number value from any text that ParseDecimal reads, in a form that is also valid JSON.
func NumberOf(text string) (Value, error) {
	number, err := ParseDecimal(text)
	return Number(number.String()), err
}
