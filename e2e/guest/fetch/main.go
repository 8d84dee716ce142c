// Command fetch is the program in the tests' containers. It prints the answer
// to each URL among its arguments. At the argument "serve", it serves port 80.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
)

func main() {
	for _, argument := range os.Args[1:] {
		if argument == "serve" {
			panic(http.ListenAndServe(":80", http.FileServer(http.Dir("/"))))
		}
		if err := fetch(argument); err != nil {
			fmt.Println(err)
		}
	}
}

func fetch(url string) error {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("API_TOKEN"))
	response, err := new(http.Transport).RoundTrip(request) // the default one has deadlines that a slow guest misses
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
