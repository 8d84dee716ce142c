// Command sdks streams one turn with a provider's official SDK, set up as its README says.
//
//	sdks anthropic|chat|responses|gemini MODEL
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"google.golang.org/genai"
)

func main() {
	turns := map[string]func(context.Context, string) error{"anthropic": messages, "chat": chat, "responses": respond, "gemini": generate}
	if err := turns[os.Args[1]](context.Background(), os.Args[2]); err != nil {
		if refusal, ok := errors.AsType[*openai.Error](err); ok {
			log.Print(refusal.Message)
		}
		log.Fatal(err)
	}
}

func messages(ctx context.Context, model string) error {
	client := anthropic.NewClient()
	stream := client.Messages.NewStreaming(ctx, anthropic.MessageNewParams{
		Model: anthropic.Model(model), MaxTokens: 100, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))},
	})
	for stream.Next() {
		fmt.Print(stream.Current().Delta.Text)
	}
	return stream.Err()
}

func chat(ctx context.Context, model string) error {
	client := openai.NewClient()
	stream := client.Chat.Completions.NewStreaming(ctx, openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
	})
	for stream.Next() {
		for _, choice := range stream.Current().Choices {
			fmt.Print(choice.Delta.Content)
		}
	}
	return stream.Err()
}

func respond(ctx context.Context, model string) error {
	client := openai.NewClient()
	stream := client.Responses.NewStreaming(ctx, responses.ResponseNewParams{
		Model: model, Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")},
	})
	for stream.Next() {
		fmt.Print(stream.Current().Delta)
	}
	return stream.Err()
}

func generate(ctx context.Context, model string) error {
	client, err := genai.NewClient(ctx, nil)
	if err != nil {
		return err
	}
	for reply, err := range client.Models.GenerateContentStream(ctx, model, genai.Text("hi"), nil) {
		if err != nil {
			return err
		}
		fmt.Print(reply.Text())
	}
	return nil
}
