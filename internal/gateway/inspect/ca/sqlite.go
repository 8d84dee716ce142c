package ca

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// This file writes just enough of SQLite's file format for one small table.

const (
	pageSize       = 32 << 10
	fileHeaderSize = 100
	leafHeaderSize = 8
)

var errPageFull = errors.New("the rows do not fit one page")

// field is a value in SQLite's record format. Its serial type gives both its kind and its length.
type field struct {
	serialType int
	data       []byte
}

type row []field

func null() field { return field{} }

func smallInteger(n int8) field { return field{1, []byte{byte(n)}} }

func text(s string) field { return field{13 + 2*len(s), []byte(s)} }

// blob returns NULL for nil.
func blob(data []byte) field {
	if data == nil {
		return null()
	}
	return field{12 + 2*len(data), data}
}

// sqliteFile returns a database of two pages: the schema, and the one table.
func sqliteFile(table string, columns []string, rows []row) ([]byte, error) {
	const tablePage = 2
	create := fmt.Sprintf("CREATE TABLE %s (%s)", table, strings.Join(columns, ", "))
	schema := row{text("table"), text(table), text(table), smallInteger(tablePage), text(create)}

	file := make([]byte, 2*pageSize)
	fillFileHeader(file)
	if err := fillLeaf(file[:pageSize], fileHeaderSize, []row{schema}); err != nil {
		return nil, err
	}
	if err := fillLeaf(file[pageSize:], 0, rows); err != nil {
		return nil, err
	}
	return file, nil
}

func fillFileHeader(file []byte) {
	copy(file, "SQLite format 3\x00")
	binary.BigEndian.PutUint16(file[16:], pageSize)
	copy(file[18:], []byte{1, 1})            // the versions for writing and reading: no write-ahead log
	copy(file[21:], []byte{64, 32, 32})      // the payload fractions, which are fixed
	binary.BigEndian.PutUint32(file[28:], 2) // the number of pages
	binary.BigEndian.PutUint32(file[40:], 1) // the schema's cookie
	binary.BigEndian.PutUint32(file[44:], 4) // the schema's format
	binary.BigEndian.PutUint32(file[56:], 1) // the encoding of text: UTF-8
}

// fillLeaf writes a table leaf whose header is at start. A pointer to each cell
// follows the header, and the cells fill the page from its end.
func fillLeaf(page []byte, start int, rows []row) error {
	const tableLeaf = 13
	const pointerSize = 2
	pointers := start + leafHeaderSize
	pointersEnd := pointers + pointerSize*len(rows)
	cells := len(page)
	for i, r := range rows {
		cell := r.cell(i + 1)
		cells -= len(cell)
		if cells < pointersEnd {
			return errPageFull
		}
		copy(page[cells:], cell)
		binary.BigEndian.PutUint16(page[pointers+pointerSize*i:], uint16(cells))
	}
	page[start] = tableLeaf
	binary.BigEndian.PutUint16(page[start+3:], uint16(len(rows)))
	binary.BigEndian.PutUint16(page[start+5:], uint16(cells))
	return nil
}

// cell returns the row as a leaf holds it: the record's length, the row's number and the record.
func (r row) cell(number int) []byte {
	var types, data []byte
	for _, f := range r {
		types = append(types, varint(f.serialType)...)
		data = append(data, f.data...)
	}
	// The length of the record's header counts its own one or two bytes.
	headerLength := len(types) + len(varint(len(types)+1))
	record := slices.Concat(varint(headerLength), types, data)
	return slices.Concat(varint(len(record)), varint(number), record)
}

// varint writes seven bits to a byte, the highest first.
func varint(n int) []byte {
	const more = 0x80
	var out []byte
	for shift := 28; shift > 0; shift -= 7 {
		if n>>shift > 0 {
			out = append(out, byte(n>>shift)|more)
		}
	}
	return append(out, byte(n&0x7f))
}
