package watch

import "slices"

const columnGap = 2

type column struct {
	title string
	// least is the width to which the column may be cut. With 0, it is never cut.
	least int
	// expendable says in which order columns go from a narrow window, the highest first. With 0, it stays.
	expendable int
	isNumber   bool
	isHost     bool
}

// table lays cells out in columns, and fits those to a window.
type table struct {
	columns []column
	rows    [][]line
}

func (t *table) add(cells ...line) { t.rows = append(t.rows, cells) }

// lines returns the titles and the rows.
func (t *table) lines(width int) (titles line, rows []line) {
	var cells []line
	for _, c := range t.columns {
		cells = append(cells, line{faint.of(c.title)})
	}
	widths := t.fit(width)
	for _, row := range t.rows {
		rows = append(rows, t.join(row, widths).clip(width))
	}
	return t.join(cells, widths).clip(width), rows
}

// fit returns each column's width, which is 0 for one that is left out.
func (t *table) fit(width int) []int {
	widths := make([]int, len(t.columns))
	least := make([]int, len(t.columns))
	for i, c := range t.columns {
		for _, row := range t.rows {
			widths[i] = max(widths[i], row[i].width())
		}
		if widths[i] > 0 {
			widths[i] = max(widths[i], len(c.title))
		}
		least[i] = widths[i]
		if c.least > 0 {
			least[i] = min(widths[i], c.least)
		}
		if c.isHost { // where there is room, this lines the tables up with each other
			widths[i] = max(widths[i], c.least)
		}
	}
	for total(least) > width {
		i := largest(len(widths), func(i int) int { return min(widths[i], 1) * t.columns[i].expendable })
		if i < 0 {
			break
		}
		widths[i] = 0
		least[i] = 0
	}
	for total(widths) > width {
		i := largest(len(widths), func(i int) int { return widths[i] - least[i] })
		if i < 0 { // the window is narrower than the columns that must stay
			i = slices.Index(widths, slices.Max(widths))
		}
		widths[i]--
	}
	return widths
}

// largest returns the index with the highest value above 0, or -1.
func largest(count int, value func(int) int) int {
	found, highest := -1, 0
	for i := range count {
		if value(i) > highest {
			found = i
			highest = value(i)
		}
	}
	return found
}

func total(widths []int) int {
	sum := -columnGap
	for _, width := range widths {
		if width > 0 {
			sum += width + columnGap
		}
	}
	return sum
}

func (t *table) join(cells []line, widths []int) line {
	var joined line
	for i, cell := range cells {
		if widths[i] == 0 {
			continue
		}
		if len(joined) > 0 {
			joined = append(joined, blanks(columnGap))
		}
		switch {
		case t.columns[i].isNumber:
			cell = append(line{blanks(widths[i] - cell.width())}, cell...)
		case t.columns[i].isHost:
			cell = cell.clipStart(widths[i])
		}
		joined = append(joined, cell.clip(widths[i]).pad(widths[i])...)
	}
	return joined
}
