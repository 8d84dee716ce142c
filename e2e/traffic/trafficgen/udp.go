package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
)

func datagrams(w *work) error {
	target, err := net.ResolveUDPAddr("udp4", w.Target)
	if err != nil {
		return err
	}
	conn, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	w.repeat(func() error {
		_, err := conn.WriteToUDP(w.Text, target)
		return err
	})
	return nil
}

// lookups keeps a few queries in flight for each worker: enough to keep a
// server busy, and too few to overflow its socket. So none is asked twice.
func lookups(w *work) error {
	errs := make(chan error, max(w.Workers, 1))
	w.inParallel(func() { errs <- w.ask() })
	close(errs)
	var all error
	for err := range errs {
		all = errors.Join(all, err)
	}
	return all
}

func (w *work) ask() error {
	const window = 16
	conn, err := net.Dial("udp4", w.Target)
	if err != nil {
		return err
	}
	defer conn.Close()
	name := string(w.Text)
	distinct := strings.Contains(name, "#")
	var query []byte
	reply := make([]byte, dns.MinMsgSize)
	for inFlight := 0; ; inFlight-- {
		for ; inFlight < window; inFlight++ {
			serial, more := w.next()
			if !more {
				break
			}
			if query == nil || distinct {
				question := new(dns.Msg).SetQuestion(strings.Replace(name, "#", strconv.Itoa(serial), 1)+".", dns.TypeA)
				query, err = question.Pack()
				if err != nil {
					return err
				}
			}
			if _, err := conn.Write(query); err != nil {
				return err
			}
		}
		if inFlight == 0 {
			return nil
		}
		if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		n, err := conn.Read(reply)
		if err != nil {
			return err
		}
		w.count(1, checkAnswer(reply[:n]))
	}
}

// checkAnswer reads only the header, to leave the processor to the server.
func checkAnswer(reply []byte) error {
	const (
		headerSize  = 12
		codeByte    = 3
		answersByte = 7
	)
	if len(reply) < headerSize {
		return errors.New("a short reply")
	}
	if code := int(reply[codeByte] & 0xf); code != dns.RcodeSuccess || reply[answersByte] == 0 {
		return fmt.Errorf("no address: %s", dns.RcodeToString[code])
	}
	return nil
}
