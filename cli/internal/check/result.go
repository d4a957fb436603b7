package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/cli/internal/check/forecast"
	"github.com/sluice/sluice/cli/internal/report"
	"github.com/sluice/sluice/cli/internal/terminal"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/history"
	"github.com/sluice/sluice/internal/item"
	"github.com/sluice/sluice/internal/record"
)

// Result is what the file would become.
type Result struct {
	Table
	Others    []Table `json:"otherTables,omitempty"`
	Documents int     `json:"documents"`
	Accepted  int     `json:"accepted"`
	Skipped   int     `json:"skipped"`
	// Repeats is the part of Skipped that dedupe leaves out.
	Repeats int `json:"repeats"`
	// Missed is the part of Skipped that is transactions whose writes all failed their if.
	Missed int `json:"missed"`
	// PartlyMissed is the part of Accepted that is transactions of which some writes, but not all, failed their if.
	PartlyMissed int `json:"partlyMissed"`
	Refused      int `json:"refused"`
	// Transactions counts the documents that were run against what is stored, whatever became of them.
	Transactions int `json:"transactions"`
	// Writes counts the writes of the accepted documents, and Items the distinct items that they reach.
	// Updates and UpdatedItems are the part of each that has counters.
	Writes       int            `json:"writes"`
	Items        int            `json:"items"`
	Updates      int            `json:"updates"`
	UpdatedItems int            `json:"updatedItems"`
	First        []Write        `json:"first"`
	Causes       []report.Cause `json:"causes"`
	// HotKeys counts write units by partition key, and Overwritten counts documents by item.
	HotKeys          []report.KeyCount `json:"hotKeys"`
	Overwritten      []report.KeyCount `json:"overwritten"`
	OverwrittenItems int               `json:"overwrittenItems"`
	// WriteUnits is the cost if every write is sent, and LeastWriteUnits if each item is written once.
	WriteUnits      int      `json:"writeUnits"`
	LeastWriteUnits int      `json:"leastWriteUnits"`
	Warnings        []string `json:"warnings"`
	// Forecast is nil unless a rate was given.
	Forecast *forecast.Forecast `json:"forecast,omitempty"`
}

// Table is what the documents were checked against. The deployment's own has no name.
type Table struct {
	Name    string   `json:"table,omitempty"`
	Key     []string `json:"key"`
	Indexed []string `json:"indexed"`
	// Guessed names the key and index attributes whose type comes from the file.
	Guessed []string `json:"guessed"`
}

// Write is one thing that a document does to a table.
type Write struct {
	Line int `json:"line"`
	// Record stands in place of Line for a document from the stream.
	Record    history.Source  `json:"record,omitzero"`
	Operation string          `json:"operation"`
	Table     string          `json:"table,omitempty"`
	IfExists  bool            `json:"ifExists,omitempty"`
	Item      json.RawMessage `json:"item"`
	// Counters gives an update's amounts under add, max, min and union.
	Counters map[string]json.RawMessage `json:"counters,omitempty"`
	// Transaction says that a transaction makes it, having read what is stored.
	Transaction bool            `json:"transaction,omitempty"`
	Once        json.RawMessage `json:"once,omitempty"`
	Append      json.RawMessage `json:"append,omitempty"`
	Remove      []string        `json:"remove,omitempty"`
	// Missed says that the write is not made, because its item did not pass its if.
	Missed bool `json:"missed,omitempty"`
}

var operations = []string{"add", "max", "min", "union"}

func show(d record.Document, c change.Change, inTransaction bool) (w Write, err error) {
	encode := func(attributes item.Item) json.RawMessage {
		if len(attributes) == 0 {
			return nil
		}
		text, encodeErr := item.JSON(attributes)
		err = errors.Join(err, encodeErr)
		return text
	}
	w = Write{
		Line: d.Line, Operation: c.Op.String(), Table: c.Table, IfExists: c.IfExists, Transaction: inTransaction,
		Remove: slices.Sorted(slices.Values(c.Remove)), Counters: map[string]json.RawMessage{},
	}
	if d.Position.Shard != fileShard {
		w.Record = history.SourceOf(d.Position)
	}
	w.Item = encode(c.Fields)
	for i, amounts := range []item.Item{c.Add, c.Max, c.Min, c.Union} {
		if len(amounts) > 0 {
			w.Counters[operations[i]] = encode(amounts)
		}
	}
	if d := c.Dependence; d != nil {
		w.Once, w.Append = encode(d.Once), encode(d.Append)
	}
	return w, err
}

func (w Write) String() string {
	from := fmt.Sprint("line ", w.Line)
	if w.Record.Shard != "" {
		from = w.Record.Place()
	}
	text := from + ": " + inTable(w.Table, w.Operation)
	if w.IfExists {
		text += " if it exists"
	}
	text += " " + string(w.Item)
	for _, operation := range operations {
		if amounts := w.Counters[operation]; amounts != nil {
			text += " " + operation + " " + string(amounts)
		}
	}
	if w.Once != nil {
		text += " once " + string(w.Once)
	}
	if w.Append != nil {
		text += " append " + string(w.Append)
	}
	if len(w.Remove) > 0 {
		text += " remove " + strings.Join(w.Remove, ", ")
	}
	if w.Transaction {
		text += ", in a transaction"
	}
	if w.Missed {
		text += ": skipped by its if"
	}
	return text
}

func (t Table) print(page *terminal.Page) {
	note := ""
	if len(t.Guessed) > 0 {
		note = fmt.Sprintf(" (type guessed for %s; a name may end in :S, :N or :B)", strings.Join(t.Guessed, " and "))
	}
	page.Line("%s: %s%s", inTable(t.Name, "Table key"), strings.Join(t.Key, ", "), note)
	if len(t.Indexed) > 0 {
		page.Line("%s: %s", inTable(t.Name, "Index keys"), strings.Join(t.Indexed, ", "))
	}
}

// partitionUnits is what one DynamoDB partition takes in a second.
const partitionUnits = 1000

// Print writes the result for a terminal.
func (r Result) Print(page *terminal.Page) {
	for _, table := range append([]Table{r.Table}, r.Others...) {
		table.print(page)
	}
	for _, w := range r.First {
		page.Line("%s", w.String())
	}
	page.Line("")
	page.Row(r.Documents, "documents")
	if r.Writes == r.Accepted {
		page.Row(r.Accepted, "accepted, for "+terminal.Some(r.Items, "item"))
	} else {
		page.Row(r.Accepted, "accepted, with "+terminal.Some(r.Writes, "write")+" for "+terminal.Some(r.Items, "item"))
	}
	page.RowIfAny(r.PartlyMissed, "of those with a write skipped by its if")
	page.RowIfAny(r.Skipped-r.Repeats-r.Missed, "unmatched, or skipped by a rule")
	page.RowIfAny(r.Repeats, "skipped as repeats")
	page.RowIfAny(r.Missed, "skipped by an if")
	page.Row(r.Refused, "refused, and would be dead letters")
	page.RowIfAny(r.Transactions, "transactions, which pay twice the write units for each item that they read or write")
	page.RowIfAny(r.Updates, "updates of counters, summed into "+terminal.Some(r.UpdatedItems, "item"))
	units := "write units"
	if r.LeastWriteUnits < r.WriteUnits {
		units += ", or as few as " + terminal.Count(r.LeastWriteUnits) + " if each item's writes share a batch"
	}
	page.Row(r.WriteUnits, units+". Indexes and the status table add more")
	for _, c := range r.Causes {
		c.Print(page)
	}
	printKeys(page, "Hottest partition keys, in write units:", r.HotKeys)
	if len(r.HotKeys) > 0 && r.HotKeys[0].Count > partitionUnits {
		page.Line("A partition takes 1,000 write units a second, so the hottest key needs up to %.1f s for these records.",
			float64(r.HotKeys[0].Count)/partitionUnits)
	}
	printKeys(page, "Written more than once: "+terminal.Some(r.OverwrittenItems, "item")+". Most often:", r.Overwritten)
	if r.OverwrittenItems == 0 {
		page.Line("No document overwrites another.")
	}
	if r.Forecast != nil {
		page.Line("")
		r.Forecast.Print(page)
	}
}

// noteHotKey tells the forecast's reader if the rate is more than the hottest key's partition can take.
func (r *Result) noteHotKey() {
	if len(r.HotKeys) == 0 {
		return
	}
	hottest := r.HotKeys[0]
	if units := r.Forecast.TableUnitsPerSecond() * float64(hottest.Count) / float64(r.WriteUnits); units > partitionUnits {
		r.Forecast.Notes = append(r.Forecast.Notes, fmt.Sprintf("At this rate the hottest key may get %s write units a second, and its "+
			"partition takes 1,000. The rest would be parked, and become dead letters after three days.", terminal.Count(int64(units))))
	}
}

func printKeys(page *terminal.Page, title string, keys []report.KeyCount) {
	const shown = 5
	page.Line("")
	if len(keys) > 0 {
		page.Line("%s", title)
	}
	for _, k := range keys[:min(len(keys), shown)] {
		page.Row(k.Count, k.Key)
	}
}
