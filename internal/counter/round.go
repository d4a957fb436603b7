package counter

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/cockroachdb/apd/v3"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/item"
)

// maxDigits is how many significant digits DynamoDB stores. It refuses an add whose exact total has more.
const maxDigits = 38

// plus adds two numbers exactly. It is nil if DynamoDB could not store the result.
func plus(a, b item.Value) item.Value {
	total := exactTotal(a, b)
	if total == nil {
		return nil
	}
	return storable(total)
}

// RoundedTotals gives the totals that fit in 38 digits only once their last decimals are rounded, half to even.
// One amount of 5.551115123125783e-17 would otherwise keep a counter below a million for ever.
func RoundedTotals(amounts, stored item.Item) item.Item {
	totals := item.Item{}
	for name, amount := range amounts {
		total := exactTotal(stored[name], amount)
		if total == nil || total.NumDigits() <= maxDigits || wholeDigits(total) > maxDigits {
			continue
		}
		rounding := apd.BaseContext.WithPrecision(maxDigits)
		rounding.Rounding = apd.RoundHalfEven
		if _, err := rounding.Round(total, total); err == nil {
			totals[name] = storable(total)
		}
	}
	return totals
}

// TooLargeToAddTo reports whether a total cannot be stored even with rounding, because the stored number is so large.
func TooLargeToAddTo(stored, amount item.Value) bool {
	total := exactTotal(stored, amount)
	return total != nil && storable(total) == nil && wholeDigits(decimalOf(stored)) >= maxDigits
}

// wholeDigits is the number of digits before the point.
func wholeDigits(number *apd.Decimal) int64 { return number.NumDigits() + int64(number.Exponent) }

// exactTotal is nil unless both values are numbers.
func exactTotal(a, b item.Value) *apd.Decimal {
	first, second, total := decimalOf(a), decimalOf(b), new(apd.Decimal)
	if first == nil || second == nil {
		return nil
	}
	if _, err := apd.BaseContext.Add(total, first, second); err != nil { // This context never rounds.
		return nil
	}
	total.Reduce(total)
	return total
}

func decimalOf(value item.Value) *apd.Decimal {
	text, isNumber := value.(*types.AttributeValueMemberN)
	if !isNumber {
		return nil
	}
	number, err := item.ParseDecimal(text.Value)
	if err != nil {
		return nil
	}
	decimal, _, _ := apd.NewFromString(number.String()) // ParseDecimal has checked it.
	return decimal
}

// storable is nil if DynamoDB could not store the number.
func storable(number *apd.Decimal) item.Value {
	value, err := item.NumberOf(number.Text('f'))
	if err != nil {
		return nil
	}
	return value
}

// Total adds numbers, and takes nil for zero. It rounds as a stored total does. It is nil if DynamoDB could not store the result.
func Total(a, b item.Value) item.Value {
	const name = "total"
	total := item.Item{name: cmp.Or(a, item.Number("0"))}
	if Apply(total, change.Counters{Add: item.Item{name: cmp.Or(b, item.Number("0"))}}) != nil {
		return nil
	}
	return total[name]
}

// MayBeRounded reports whether a total is so long that the order of its adds may have changed its last digit.
func MayBeRounded(total item.Value) bool {
	number := decimalOf(total)
	return number != nil && number.NumDigits() >= maxDigits-2 && number.Exponent < 0
}
