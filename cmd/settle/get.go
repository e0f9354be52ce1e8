package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/text"
)

const exitAbsent = 3

func newGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get AGG [KEY]",
		Short: "Print a value",
		Long: `Prints a key's value, byte for byte unless the output is a terminal. A key that
has none is built first. The exit code is 3 if the handler finds nothing for it.`,
		Example: `  settle get leaderboard 42
  settle get leaderboard 42 --fresh --json`,
		Args:              keyArgs(1),
		ValidArgsFunction: completeAggregates,
	}
	fresh := cmd.Flags().Bool("fresh", false, "wait until every invalidation so far is covered")
	after := cmd.Flags().String("after", "", "wait until the invalidation with this `receipt` is covered")
	timeout, asJSON := timeoutFlag(cmd), jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		aggregate, key := args[0], keyOf(args)
		var opts []client.GetOption
		if *fresh {
			opts = append(opts, client.Fresh())
		}
		if *after != "" {
			opts = append(opts, client.After(event.Receipt(*after)))
		}
		var value client.Value
		err := timeout.wait(cmd.Context(), aggregate, func(ctx context.Context) (err error) {
			value, err = conn.client().Get(ctx, aggregate, key, opts...)
			return err
		})
		switch {
		case errors.Is(err, client.ErrAbsent):
			return exitError{exitAbsent, fmt.Errorf("%s is absent: its handler found nothing", nameOf(aggregate, key))}
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, struct {
				Aggregate string    `json:"aggregate"`
				Key       string    `json:"key"`
				Version   int64     `json:"version"`
				BuiltAt   time.Time `json:"built_at"`
				Stale     bool      `json:"stale"`
				jsonValue
			}{aggregate, key, value.Version, value.BuiltAt, value.Stale, jsonValueOf(value.ContentType, value.Data)})
		case value.Stale && isTerminal(cmd.ErrOrStderr()):
			warnf(cmd, "the value is stale; --fresh waits for the next")
		}
		return printValue(cmd, value.Data)
	})
	return cmd
}

func printValue(cmd *cobra.Command, data []byte) error {
	out := cmd.OutOrStdout()
	if isTerminal(out) {
		var shown bytes.Buffer
		for line := range strings.Lines(string(data)) {
			fmt.Fprintln(&shown, text.Printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")))
		}
		data = shown.Bytes()
	}
	_, err := out.Write(data)
	return err
}

// A jsonValue carries any bytes in JSON without loss.
type jsonValue struct {
	ContentType string          `json:"content_type,omitempty"`
	Value       json.RawMessage `json:"value,omitempty"` // JSON as it is, text as a string
	Base64      []byte          `json:"value_base64,omitempty"`
}

func jsonValueOf(contentType string, data []byte) jsonValue {
	v := jsonValue{ContentType: contentType}
	switch media, _, _ := mime.ParseMediaType(contentType); {
	case !utf8.Valid(data):
		v.Base64 = data
	case (media == "application/json" || strings.HasSuffix(media, "+json")) && json.Valid(data):
		v.Value = data
	default:
		v.Value, _ = json.Marshal(string(data))
	}
	return v
}
