package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// numberKind is what a workbook's number stands for, which only its format tells.
type numberKind string

const (
	plainNumber numberKind = "number"
	date        numberKind = "date"
	dateAndTime numberKind = "date and time"
	clockTime   numberKind = "time"
)

// cellReader gives the text of a workbook's cells.
type cellReader struct{ from1904 bool }

// newCellReader changes the book's number formats, so that each number shows the name of its kind.
func newCellReader(book *excelize.File) (cellReader, error) {
	showing := map[numberKind]*int{}
	for _, kind := range []numberKind{plainNumber, date, dateAndTime, clockTime} {
		style, err := book.NewStyle(&excelize.Style{CustomNumFmt: new(strconv.Quote(string(kind)))})
		if err != nil {
			return cellReader{}, err
		}
		showing[kind] = book.Styles.CellXfs.Xf[style].NumFmtID
	}
	codes := map[int]string{}
	for _, format := range book.Styles.NumFmts.NumFmt {
		codes[format.NumFmtID] = format.FormatCode
	}
	for i, style := range book.Styles.CellXfs.Xf {
		if id := style.NumFmtID; id != nil {
			book.Styles.CellXfs.Xf[i].NumFmtID = showing[kindOf(*id, codes[*id])]
		}
	}
	properties, err := book.GetWorkbookProps()
	return cellReader{from1904: properties.Date1904 != nil && *properties.Date1904}, err
}

// notAField is a format's literal text, padding, colours and locale, and the words that contain a field's letter.
var notAField = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*[^\]hms][^\]]*\]|general|am/pm`)

// kindOf judges a format by its code, or if it has none by the ids that ECMA-376 reserves.
func kindOf(id int, code string) numberKind {
	fields := notAField.ReplaceAllString(strings.ToLower(code), "")
	hasTime := strings.ContainsAny(fields, "hs")
	hasDate := strings.ContainsAny(fields, "yd") || !hasTime && strings.Contains(fields, "m")
	within := func(first, last int) bool { return code == "" && id >= first && id <= last }
	switch {
	case hasDate && hasTime, within(22, 22):
		return dateAndTime
	case hasTime, within(18, 21), within(32, 35), within(45, 47):
		return clockTime
	case hasDate, within(14, 17), within(27, 36), within(50, 58):
		return date
	}
	return plainNumber
}

// text takes a cell as it is stored, and as it is shown. Text is the same in both.
func (c cellReader) text(stored, shown string) string {
	number, err := strconv.ParseFloat(stored, 64)
	switch kind := numberKind(shown); {
	case stored == shown || err != nil:
		return stored
	case shown == "TRUE" || shown == "FALSE":
		return strings.ToLower(shown)
	case kind == clockTime:
		elapsed := time.UnixMilli(milliseconds(number)).UTC()
		return fmt.Sprintf("%02d:%s", elapsed.Unix()/3600, elapsed.Format("04:05.999"))
	case kind == date || kind == dateAndTime:
		return c.iso(number, kind)
	}
	// Excel stores 19.9 as 19.899999999999999. A number with more digits than it shows keeps them all.
	const typedDigits, doubleDigits = 15, 17
	shortest := strconv.FormatFloat(number, 'f', -1, 64)
	if strings.ContainsAny(stored, ".eE") && digits(stored) <= doubleDigits && digits(shortest) <= typedDigits {
		return shortest
	}
	return stored
}

func (c cellReader) iso(days float64, kind numberKind) string {
	epoch := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	const missingLeapDay = 60 // Excel takes 1900 for a leap year.
	if c.from1904 {
		epoch = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	} else if days < missingLeapDay {
		epoch = epoch.AddDate(0, 0, 1)
	}
	at := time.UnixMilli(epoch.UnixMilli() + milliseconds(days)).UTC()
	if kind == date && days == math.Trunc(days) {
		return at.Format(time.DateOnly)
	}
	return at.Format("2006-01-02T15:04:05.999")
}

func milliseconds(days float64) int64 {
	return int64(math.Round(days * float64((24 * time.Hour).Milliseconds())))
}

func digits(number string) int {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return len(strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0"))
}
