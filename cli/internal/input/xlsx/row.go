package xlsx

import "fmt"

// Row is a row that has a value.
type Row struct {
	Number int
	// Cells starts at column A, and ends with the last value.
	Cells []string
	// Fault, if not empty, names the first cell that has no usable value, and says why.
	Fault string
}

// cell has a value, or a fault beside its stored text.
type cell struct {
	column int
	text   string
	fault  string
}

// sparseRow has only the cells that are not empty, so that a value in a far column costs no more than any other.
type sparseRow struct {
	number int
	hidden bool
	cells  []cell
	// size is the length of the cells' text.
	size int
	// merges are the merged ranges whose value fills the row's cells.
	merges []filledMerge
}

// measure gives the row's last column, and the most bytes that its text can have.
func (r sparseRow) measure() (width, size int) {
	for _, c := range r.cells {
		width = max(width, c.column)
	}
	size = r.size
	for _, m := range r.merges {
		width, size = max(width, m.last.column), size+len(m.value.text)*(m.last.column-m.first.column+1)
	}
	return width, size
}

func (r sparseRow) dense() Row {
	width, _ := r.measure()
	row := Row{Number: r.number, Cells: make([]string, width)}
	put := func(column int, c cell) {
		if earlier := row.Cells[column-1]; earlier != "" && earlier != c.text {
			c.fault = fmt.Sprintf("cell %s is in the file twice, with two values", place{r.number, column})
		}
		row.Cells[column-1] = c.text
		if row.Fault == "" {
			row.Fault = c.fault
		}
	}
	for _, c := range r.cells {
		put(c.column, c)
	}
	for _, m := range r.merges {
		for column := m.first.column; column <= m.last.column; column++ {
			row.Cells[column-1] = "" // The merge hides whatever the cell had before.
			put(column, m.value)
		}
	}
	return row
}
