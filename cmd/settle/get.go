package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wire"
)

const exitAbsent = 3

func newGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get AGG [KEY...]",
		Short: "Print values",
		Long: `Prints a key's value, byte for byte unless the output is a terminal. A key that
has none is built first. The exit code is 3 if the handler finds nothing for it.

With several keys it prints a line of JSON for each, in order, with its value or its error.`,
		Example: `  settle get leaderboard 42
  settle get leaderboard 42 --settled --json
  settle get profile 7 8 9`,
		Args: cobra.MatchAll(cobra.RangeArgs(1, 1+client.MaxGetMany), func(cmd *cobra.Command, args []string) error {
			return keyArgs(1)(cmd, args[:min(len(args), 2)])
		}),
		ValidArgsFunction: completeAggregates,
	}
	fresh := cmd.Flags().Bool("fresh", false, "wait until every invalidation so far is covered")
	settled := cmd.Flags().Bool("settled", false, "wait until every change that has committed so far is covered")
	after := cmd.Flags().String("after", "", "wait until the invalidation with this `receipt` is covered")
	timeout, asJSON := timeoutFlag(cmd), jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		opts := []client.GetOption{client.After(event.Receipt(*after))}
		if *fresh {
			opts = append(opts, client.Fresh())
		}
		if *settled {
			opts = append(opts, client.Settled())
		}
		refs := []client.Ref{{Aggregate: args[0], Key: keyOf(args)}}
		for _, key := range args[min(len(args), 2):] {
			refs = append(refs, client.Ref{Aggregate: args[0], Key: key})
		}
		var results []client.Result
		err := timeout.wait(cmd.Context(), args[0], func(ctx context.Context) (err error) {
			if results, err = conn.client().GetMany(ctx, refs, opts...); err == nil && len(results) == 1 {
				return results[0].Err
			}
			return err
		})
		switch {
		case errors.Is(err, client.ErrAbsent):
			return exitError{exitAbsent, fmt.Errorf("%s is absent: its handler found nothing", nameOf(args[0], keyOf(args)))}
		case err != nil:
			return err
		case *asJSON || len(results) > 1:
			return printResults(cmd, results)
		case results[0].Value.Unproved != nil && isTerminal(cmd.ErrOrStderr()):
			warnf(cmd, "the value is unproved, since %s", text.Printable(results[0].Value.Unproved.String()))
		case results[0].Value.Stale && isTerminal(cmd.ErrOrStderr()):
			warnf(cmd, "the value is stale; --fresh waits for the next")
		}
		return printValue(cmd, results[0].Value.Data)
	})
	return cmd
}

// printResults fails if any key has, or else with exitAbsent if any is absent.
func printResults(cmd *cobra.Command, results []client.Result) (outcome error) {
	for _, r := range results {
		line := struct {
			Aggregate string    `json:"aggregate"`
			Key       string    `json:"key"`
			Version   int64     `json:"version,omitempty"`
			BuiltAt   time.Time `json:"built_at,omitzero"`
			Stale     bool      `json:"stale"`
			AsOf      time.Time `json:"as_of,omitzero"`
			Unproved  string    `json:"unproved,omitempty"`
			Absent    bool      `json:"absent,omitempty"`
			Error     string    `json:"error,omitempty"`
			wire.Value
		}{Aggregate: r.Aggregate, Key: r.Key, Version: r.Value.Version, BuiltAt: r.Value.BuiltAt, Stale: r.Value.Stale, AsOf: r.Value.AsOf}
		if r.Value.Unproved != nil {
			line.Unproved = r.Value.Unproved.String()
		}
		switch {
		case errors.Is(r.Err, client.ErrAbsent):
			line.Absent, outcome = true, cmp.Or(outcome, error(exitError{code: exitAbsent}))
		case r.Err != nil:
			line.Error, outcome = r.Err.Error(), exitError{code: exitFailure}
		default:
			line.Value = wire.ValueOf(r.Value.ContentType, r.Value.Data)
		}
		if err := printJSON(cmd, line); err != nil {
			return err
		}
	}
	return outcome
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
