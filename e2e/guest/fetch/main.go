// Command fetch is the one program in the tests' image. It prints the answer
// to each URL among its arguments. At the argument "stay", it waits to be killed.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

func main() {
	for _, argument := range os.Args[1:] {
		if argument == "stay" {
			time.Sleep(time.Hour)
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
