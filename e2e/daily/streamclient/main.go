// Command streamclient makes one gRPC or WebSocket exchange, for tests to run in a box.
//
//	streamclient grpc HOST:PORT
//	streamclient websocket URL
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
)

func main() {
	exchange := map[string]func(context.Context, string) error{"grpc": watchHealth, "websocket": echo}[os.Args[1]]
	if err := exchange(context.Background(), os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func watchHealth(ctx context.Context, target string) error {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := health.NewHealthClient(conn).Watch(ctx, new(health.HealthCheckRequest))
	if err != nil {
		return err
	}
	reply, err := stream.Recv()
	fmt.Println("grpc:", reply.GetStatus())
	return err
}

func echo(ctx context.Context, url string) error {
	conn, _, err := websocket.Dial(ctx, url, nil)
	if err != nil {
		return err
	}
	if err := conn.Write(ctx, websocket.MessageText, []byte("ping")); err != nil {
		return err
	}
	_, reply, err := conn.Read(ctx)
	fmt.Printf("websocket: %s\n", reply)
	return err
}
