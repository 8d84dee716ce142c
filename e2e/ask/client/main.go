// Command client is a Go program for the tests of --ask.
//
//	client get URL      fetches a page with net/http's defaults
//	client flood COUNT  sends a request to each of COUNT names, and prints how many were refused
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

func main() {
	if os.Args[1] == "get" {
		get(os.Args[2])
		return
	}
	count, err := strconv.Atoi(os.Args[2])
	must(err)
	flood(count)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get(url string) {
	reply, err := http.Get(url)
	must(err)
	defer reply.Body.Close()
	_, err = io.Copy(os.Stdout, reply.Body)
	must(err)
}

// flood has more workers than there can be questions, so that those which are held do not stop it.
func flood(count int) {
	const workers = 32
	var next, refused atomic.Int64
	var done sync.WaitGroup
	for range workers {
		done.Go(func() {
			for i := next.Add(1); i <= int64(count); i = next.Add(1) {
				if isRefused(fmt.Sprintf("n%d.flood.test", i)) && refused.Add(1)%10 == 0 {
					fmt.Printf("refused %d;\n", refused.Load()/10*10)
				}
			}
		})
	}
	done.Wait()
}

func isRefused(name string) bool {
	conn, err := net.Dial("tcp4", name+":80")
	must(err)
	defer conn.Close()
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", name)
	const refusal = "HTTP/1.1 403"
	status := make([]byte, len(refusal))
	_, err = io.ReadFull(conn, status)
	must(err)
	return string(status) == refusal
}
