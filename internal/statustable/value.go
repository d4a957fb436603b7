package statustable

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/item"
)

// TimeLayout is how times are stored. They sort as text.
const TimeLayout = "2006-01-02T15:04:05.000Z"

// Key is an item's key.
func Key(pk, sk string) item.Item { return item.Item{"pk": item.String(pk), "sk": item.String(sk)} }

// Number is a whole number as a value.
func Number[N int | int64](n N) item.Value { return item.Number(strconv.FormatInt(int64(n), 10)) }

// Integer reads what Number wrote. It is zero for a missing value.
func Integer(value item.Value) int64 {
	digits, _ := item.ScalarText(value)
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// Timestamp is a time as a value.
func Timestamp(t time.Time) item.Value { return item.String(t.UTC().Format(TimeLayout)) }

// Instant reads a stored time. One that is missing or cannot be read is long ago.
func Instant(text string) time.Time {
	t, _ := time.Parse(TimeLayout, text)
	return t
}

// Expiry is the value of expiresAt for an item that is to last so long from now.
func Expiry(lifetime time.Duration) item.Value { return Number(time.Now().Add(lifetime).Unix()) }

// NewRevision is a random text by which a writer can tell its own write from another's.
func NewRevision() string { return rand.Text()[:16] }

// Clip shortens a text to about limit bytes, and makes it valid UTF-8, as DynamoDB demands.
func Clip[Text string | []byte](text Text, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(string(text[:limit]), "\uFFFD") + "…"
	}
	return strings.ToValidUTF8(string(text), "\uFFFD")
}
