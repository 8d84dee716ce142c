package ca

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
)

// Chromium reads its extra roots from an NSS database: an SQLite table with a
// column for each PKCS #11 attribute. Two rows are too few to link an SQLite
// for, or to need certutil on the host, so the file is written directly.

// Attributes and their values, from pkcs11t.h and pkcs11n.h.
const (
	attrClass, attrToken, attrPrivate, attrLabel, attrValue = 0, 1, 2, 3, 0x11
	attrCertificateType, attrIssuer, attrSerial             = 0x80, 0x81, 0x82
	attrSubject, attrID, attrModifiable                     = 0x101, 0x102, 0x170
	attrServerAuth, attrClientAuth                          = 0xce536358, 0xce536359
	attrCodeSigning, attrEmail, attrStepUp                  = 0xce53635a, 0xce53635b, 0xce536360
	attrSHA1, attrMD5                                       = 0xce5363b4, 0xce5363b5

	classCertificate, classTrust = 1, 0xce534353
	trustedDelegator, mustVerify = 0xce534352, 0xce534353
)

// attributeRanges cover what NSS asks for; older releases fail on an absent column.
var attributeRanges = [][2]uint32{
	{0, 3}, {0x10, 0x12}, {0x80, 0x90}, {0x100, 0x134}, {0x160, 0x181}, {0x200, 0x210}, {0x80000001, 0x80000001},
	{0xce534351, 0xce534374}, {0xce536351, 0xce536360}, {attrSHA1, attrMD5}, {0xd5a0db00, 0xd5a0db00},
}

func nssDatabase(cert *x509.Certificate) ([]byte, error) {
	serial, err := asn1.Marshal(cert.SerialNumber)
	if err != nil {
		return nil, err
	}
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	sha1Sum, md5Sum := sha1.Sum(cert.Raw), md5.Sum(cert.Raw) // NSS finds the trust row by these
	shared := map[uint32][]byte{
		attrToken: {1}, attrPrivate: {0}, attrModifiable: {1}, attrLabel: []byte("Postern"), attrIssuer: cert.RawIssuer, attrSerial: serial,
	}
	objects := []map[uint32][]byte{
		{attrClass: number(classCertificate), attrCertificateType: number(0), attrValue: cert.Raw, attrSubject: cert.RawSubject, attrID: cert.SubjectKeyId},
		{
			attrClass: number(classTrust), attrServerAuth: number(trustedDelegator), attrClientAuth: number(mustVerify),
			attrCodeSigning: number(mustVerify), attrEmail: number(mustVerify), attrStepUp: {0}, attrSHA1: sha1Sum[:], attrMD5: md5Sum[:],
		},
	}
	// The id column is the row's own number, so the table needs no index.
	schema, rows := "CREATE TABLE nssPublic (id INTEGER PRIMARY KEY", []row{{{}}, {{}}}
	for _, span := range attributeRanges {
		for attribute := span[0]; attribute <= span[1]; attribute++ {
			schema += fmt.Sprintf(", a%x", attribute)
			for i, object := range objects {
				value := object[attribute]
				if value == nil {
					value = shared[attribute]
				}
				rows[i] = append(rows[i], blob(value))
			}
		}
	}
	return sqliteFile("nssPublic", schema+")", rows)
}

// field is a value in SQLite's record format; the zero one is NULL.
type field struct {
	serialType int
	data       []byte
}

type row []field

func blob(data []byte) field {
	if data == nil {
		return field{}
	}
	return field{12 + 2*len(data), data}
}

func text(s string) field { return field{13 + 2*len(s), []byte(s)} }

const pageSize = 32 << 10

// sqliteFile returns a database of two pages: the schema, and the one table.
func sqliteFile(table, schema string, rows []row) ([]byte, error) {
	const headerSize, oneByteInteger, tablePage = 100, 1, 2
	file := make([]byte, 2*pageSize)
	copy(file, "SQLite format 3\x00\x80\x00\x01\x01\x00\x40\x20\x20")
	// The page count, the schema's cookie and format, and UTF-8.
	for offset, value := range map[int]uint32{28: 2, 40: 1, 44: 4, 56: 1} {
		binary.BigEndian.PutUint32(file[offset:], value)
	}
	definition := row{text("table"), text(table), text(table), {oneByteInteger, []byte{tablePage}}, text(schema)}
	return file, errors.Join(fillLeaf(file[:pageSize], headerSize, []row{definition}), fillLeaf(file[pageSize:], 0, rows))
}

// fillLeaf writes a table leaf whose header is at start. Cells fill the page from its end.
func fillLeaf(page []byte, start int, rows []row) error {
	const tableLeaf, headerSize = 13, 8
	end := len(page)
	for i, r := range rows {
		var types, data []byte
		for _, f := range r {
			types, data = appendVarint(types, f.serialType), append(data, f.data...)
		}
		// The header's length counts its own one or two bytes.
		length := len(types) + len(appendVarint(nil, len(types)+1))
		payload := append(append(appendVarint(nil, length), types...), data...)
		cell := append(appendVarint(appendVarint(nil, len(payload)), i+1), payload...)
		if end -= len(cell); end < start+headerSize+2*len(rows) {
			return errors.New("too many hosts are inspected for one certificate authority")
		}
		copy(page[end:], cell)
		binary.BigEndian.PutUint16(page[start+headerSize+2*i:], uint16(end))
	}
	page[start] = tableLeaf
	binary.BigEndian.PutUint16(page[start+3:], uint16(len(rows)))
	binary.BigEndian.PutUint16(page[start+5:], uint16(end))
	return nil
}

// appendVarint writes seven bits a byte, the highest first.
func appendVarint(out []byte, n int) []byte {
	for shift := 28; shift > 0; shift -= 7 {
		if n>>shift > 0 {
			out = append(out, byte(n>>shift)|0x80)
		}
	}
	return append(out, byte(n&0x7f))
}
