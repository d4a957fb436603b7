package exhaustive

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// state is all that AWS stores at one instant. A killed worker leaves nothing else behind.
type state struct {
	// The items of the target table and of the status table.
	items, status []storedItem
	// The bodies of the messages in the dead-letter queue and in the parking queue.
	letters, parcels []string
	clock            time.Time
	// after names the call that led to it.
	after string
}

// storedItem is an item and its key in DynamoDB's JSON, with sorted names.
type storedItem struct{ key, json string }

// fingerprint is equal for two states that differ only in their times, their paces, names that the engine drew at random, and
// the order of names in gzipped JSON. Whatever else the engine stores, now or in future, keeps two states apart.
func (s *state) fingerprint() [sha256.Size]byte {
	var m masker
	for _, item := range slices.Concat(s.items, s.status) {
		m.add(item.json)
	}
	for _, queue := range [][]string{s.letters, s.parcels} {
		m.text.WriteString("\nqueue")
		for _, body := range queue {
			m.add(body)
		}
	}
	return sha256.Sum256(m.text.Bytes())
}

// masker copies JSON without what differs from run to run.
type masker struct {
	text bytes.Buffer
	// seen lists the random names and serial numbers so far. Each is replaced by its place here, which keeps equal ones equal.
	seen []string
}

func (m *masker) add(json string) {
	m.text.WriteByte('\n')
	isRate, isPace, isChecksum := false, false, false
	for word := range strings.FieldsFuncSeq(json, func(r rune) bool { return r == '"' || r == '#' }) {
		word = strings.TrimPrefix(word, "_sluiceSum") // The rest of that attribute's name is random.
		switch {
		case word == "":
		case isRate && isDigit(word[0]):
			isRate = false
		case isPace && isDigit(word[0]):
			isPace = false
			m.text.WriteString(strconv.FormatBool(word == "0")) // Zero means that the key is shut out, and not hot.
		case isChecksum && isDigit(word[0]): // Some checksums look like times.
			isChecksum = false
			m.text.WriteString(word)
		case isTime(word):
		case strings.HasPrefix(word, gzipStart):
			m.text.Write(sortedJSON(word))
		case isSerial(word), isDigestOfRandomName(word):
			m.rename(word)
		case startsWithRandomName(word):
			end := len(word) - len(strings.TrimLeft(word, base32))
			m.rename(word[:end])
			m.text.WriteString(word[end:])
		default:
			isRate = isRate || word == "rate" // A mark notes the documents a second, for `sluice top`.
			isPace = isPace || word == "pace" // A hot key's pace depends on the jitter of its retries.
			isChecksum = isChecksum || word == "recordChecksum"
			m.text.WriteString(word)
		}
		m.text.WriteByte('"')
	}
}

func (m *masker) rename(word string) {
	if !slices.Contains(m.seen, word) {
		m.seen = append(m.seen, word)
	}
	m.text.WriteString("@" + strconv.Itoa(slices.Index(m.seen, word)))
}

// gzipStart is how gzip's header starts in base64.
const gzipStart = "H4sI"

// sortedJSON unpacks a parcel's documents or a debt's sums, and sorts their names. The engine writes an item's attributes
// in the order of a Go map, so equal documents give different bytes. It panics at anything but gzipped JSON.
func sortedJSON(packed string) []byte {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		panic(err)
	}
	text, err := io.ReadAll(unzipped)
	if err != nil {
		panic(err)
	}
	value := jsontext.Value(text)
	if err := value.Format(jsontext.ReorderRawObjects(true)); err != nil {
		panic(err)
	}
	return value
}

const base32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"

func startsWithRandomName(word string) bool {
	const shortest = 12
	return len(word) >= shortest && strings.Trim(word[:shortest], base32) == ""
}

// isDigestOfRandomName knows the payer of a backlog's parcels.
func isDigestOfRandomName(word string) bool {
	return len(word) == 12 && strings.Trim(word, "0123456789abcdef") == ""
}

// isTime knows ISO 8601 and epoch seconds. Virtual time starts in the year 2000, at 946,684,800 s.
func isTime(word string) bool { return strings.HasPrefix(word, "2000-") || isEpoch(word, 9) }

// isSerial knows epoch milliseconds, by which debts and pipeline versions are numbered.
func isSerial(word string) bool { return isEpoch(strings.TrimLeft(word, "0"), 12) }

func isEpoch(word string, digits int) bool {
	return len(word) == digits && word[0] == '9' && strings.Trim(word, "0123456789") == ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
