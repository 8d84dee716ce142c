package ca

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
)

// Chromium reads its extra roots from an NSS database: an SQLite table with a
// column for each PKCS #11 attribute. Two rows are too few to link an SQLite
// for, or to need certutil on the host, so the file is written directly.

// Attributes, from pkcs11t.h and pkcs11n.h.
const (
	attrClass           = 0
	attrToken           = 1
	attrPrivate         = 2
	attrLabel           = 3
	attrValue           = 0x11
	attrCertificateType = 0x80
	attrIssuer          = 0x81
	attrSerial          = 0x82
	attrSubject         = 0x101
	attrID              = 0x102
	attrModifiable      = 0x170
	attrServerAuth      = 0xce536358
	attrClientAuth      = 0xce536359
	attrCodeSigning     = 0xce53635a
	attrEmail           = 0xce53635b
	attrStepUp          = 0xce536360
	attrSHA1            = 0xce5363b4
	attrMD5             = 0xce5363b5
)

// Values of attributes, from the same headers.
const (
	classCertificate = 1
	classTrust       = 0xce534353
	certificateX509  = 0
	trustedDelegator = 0xce534352
	mustVerify       = 0xce534353
)

// attributeRanges cover what NSS asks for; older releases fail on an absent column.
var attributeRanges = []struct{ first, last uint32 }{
	{0, 3}, {0x10, 0x12}, {0x80, 0x90}, {0x100, 0x134}, {0x160, 0x181}, {0x200, 0x210}, {0x80000001, 0x80000001},
	{0xce534351, 0xce534374}, {0xce536351, 0xce536360}, {attrSHA1, attrMD5}, {0xd5a0db00, 0xd5a0db00},
}

// nssObject holds the values of a PKCS #11 object, by attribute.
type nssObject map[uint32][]byte

// nssDatabase returns a cert9.db that trusts cert to sign for servers, and for nothing else.
func nssDatabase(cert *x509.Certificate) ([]byte, error) {
	certificate, trust, err := nssObjects(cert)
	if err != nil {
		return nil, err
	}
	// The id column is the row's own number, so it is stored as NULL and the table needs no index.
	columns := []string{"id INTEGER PRIMARY KEY"}
	certificateRow := row{null()}
	trustRow := row{null()}
	for _, span := range attributeRanges {
		for attribute := span.first; attribute <= span.last; attribute++ {
			columns = append(columns, fmt.Sprintf("a%x", attribute))
			certificateRow = append(certificateRow, blob(certificate[attribute]))
			trustRow = append(trustRow, blob(trust[attribute]))
		}
	}
	file, err := sqliteFile("nssPublic", columns, []row{certificateRow, trustRow})
	if errors.Is(err, errPageFull) { // the certificate lists the hosts
		return nil, errors.New("too many hosts are inspected for one certificate authority")
	}
	return file, err
}

func nssObjects(cert *x509.Certificate) (certificate, trust nssObject, err error) {
	serial, err := asn1.Marshal(cert.SerialNumber)
	if err != nil {
		return nil, nil, err
	}
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	certificate = nssObject{
		attrClass:           number(classCertificate),
		attrCertificateType: number(certificateX509),
		attrValue:           cert.Raw,
		attrSubject:         cert.RawSubject,
		attrID:              cert.SubjectKeyId,
	}
	// NSS matches the trust to its certificate by these sums.
	sha1Sum := sha1.Sum(cert.Raw)
	md5Sum := md5.Sum(cert.Raw)
	trust = nssObject{
		attrClass:       number(classTrust),
		attrServerAuth:  number(trustedDelegator),
		attrClientAuth:  number(mustVerify),
		attrCodeSigning: number(mustVerify),
		attrEmail:       number(mustVerify),
		attrStepUp:      {0},
		attrSHA1:        sha1Sum[:],
		attrMD5:         md5Sum[:],
	}
	shared := nssObject{
		attrToken:      {1},
		attrPrivate:    {0},
		attrModifiable: {1},
		attrLabel:      []byte("Postern"),
		attrIssuer:     cert.RawIssuer,
		attrSerial:     serial,
	}
	maps.Copy(certificate, shared)
	maps.Copy(trust, shared)
	return certificate, trust, nil
}
