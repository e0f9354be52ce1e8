package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

const (
	emitBatch   = 1000
	emitWaiters = 64
)

func newEmitCommand() *cobra.Command {
	var inv event.Invalidation // all but its key
	cmd := &cobra.Command{
		Use:   "emit AGG [KEY... | -] [--all | --prefix P | --tag T]",
		Short: "Say that keys have changed",
		Long: `Invalidates keys of an aggregate: those given, those on standard input (-), one a
line, or else the empty key. If any key is refused, none is sent.

With --tag, AGG may be left out, to reach every aggregate that has tags.`,
		Example: `  settle emit leaderboard 42 --reason solve --wait
  settle emit leaderboard --all
  settle emit --tag user:7
  psql -Atc 'select id from contests' | settle emit leaderboard -`,
		ValidArgsFunction: completeAggregates,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("tag") {
				inv.Aggregate = strings.Join(args, "")
				if len(args) > 1 {
					return errors.New("give either keys or --tag")
				}
				return cmp.Or(event.CheckTag(inv.Tag), inv.Validate())
			}
			if err := cobra.MinimumNArgs(1)(cmd, args); err != nil {
				return err
			}
			inv.Aggregate = args[0]
			switch keys, byPrefix := args[1:], cmd.Flags().Changed("prefix"); {
			case inv.All && byPrefix, len(keys) > 0 && (inv.All || byPrefix):
				return errors.New("give only one of keys, --prefix and --all")
			case len(keys) > 1 && slices.Contains(keys, "-"):
				return errors.New("give either keys or -")
			case byPrefix && inv.Prefix == "": // as from an unset shell variable
				return errors.New("--prefix is empty; write --all for every key")
			}
			return inv.Validate()
		},
	}
	cmd.Flags().BoolVar(&inv.All, "all", false, "every key that has a value or is being built")
	cmd.Flags().StringVar(&inv.Prefix, "prefix", "", "those of them that begin with this")
	cmd.Flags().StringVar(&inv.Tag, "tag", "", "those of them whose rebuild reports this tag")
	cmd.Flags().StringVar(&inv.Reason, "reason", "", "passed to the handler and to subscribers")
	cmd.Flags().BoolVar(&inv.Now, "now", false, "skip the debounce and any retry delay")
	wait := cmd.Flags().Bool("wait", false, "return once the keys are rebuilt")
	timeout, asJSON := timeoutFlag(cmd), jsonFlag(cmd)

	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		if inv.Tag != "" {
			return emitTag(cmd, conn, inv, *wait, timeout, *asJSON)
		}
		keys, err := keysToEmit(cmd, conn, inv, args[1:])
		if err != nil {
			return err
		}
		c := conn.client()
		receipts, err := emitKeys(cmd.Context(), c, inv, keys)
		if err == nil && *wait {
			err = timeout.wait(cmd.Context(), inv.Aggregate, func(ctx context.Context) error {
				if inv.All || inv.Prefix != "" {
					return proof.Rebuilt(ctx, queue.Of(conn.store(), inv.Aggregate))
				}
				return awaitKeys(ctx, c, inv.Aggregate, keys, receipts)
			})
		}
		if err != nil {
			return err
		}
		return printAccepted(cmd, inv.Aggregate, receipts, *wait, *asJSON)
	})
	return cmd
}

func printAccepted(cmd *cobra.Command, aggregates string, receipts []event.Receipt, waited, asJSON bool) error {
	switch {
	case asJSON:
		return printJSON(cmd, map[string][]event.Receipt{"receipts": receipts})
	case waited:
		return printf(cmd, "%s: %s accepted and rebuilt\n", aggregates, count(len(receipts), "invalidation", "invalidations"))
	}
	return printf(cmd, "%s: %s accepted\n", aggregates, count(len(receipts), "invalidation", "invalidations"))
}

func emitTag(cmd *cobra.Command, conn connection, inv event.Invalidation, wait bool, timeout patience, asJSON bool) error {
	tagged, err := fleet.Tagged(cmd.Context(), conn.store())
	switch {
	case err != nil:
		return err
	case inv.Aggregate != "" && !slices.Contains(tagged, inv.Aggregate):
		return fmt.Errorf("%s has no tags; give it tags: true", inv.Aggregate)
	case inv.Aggregate != "":
		tagged = []string{inv.Aggregate}
	case len(tagged) == 0:
		return errors.New("no aggregate has tags; give one tags: true")
	}
	invs := make([]event.Invalidation, len(tagged))
	for i := range invs {
		invs[i], invs[i].Aggregate = inv, tagged[i]
	}
	receipts, err := conn.client().Emit(cmd.Context(), invs...)
	for i := 0; i < len(tagged) && wait && err == nil; i++ {
		err = timeout.wait(cmd.Context(), tagged[i], func(ctx context.Context) error { return proof.Rebuilt(ctx, queue.Of(conn.store(), tagged[i])) })
	}
	if err != nil {
		return err
	}
	return printAccepted(cmd, strings.Join(tagged, ", "), receipts, wait, asJSON)
}

// keysToEmit returns the key of each event, once all are known to fit.
func keysToEmit(cmd *cobra.Command, conn connection, inv event.Invalidation, args []string) ([]string, error) {
	catalog, err := fleet.Catalog(cmd.Context(), conn.store())
	if err != nil {
		return nil, err
	}
	definition, known := catalog[inv.Aggregate]
	if !known {
		warnf(cmd, "no worker has ever handled %q; its events wait until one does", inv.Aggregate)
	}
	pattern, err := template.ParsePattern(definition.KeyPattern)
	if err != nil {
		return nil, err
	}
	check := func(key string) error {
		if err := event.CheckKey(key); err != nil {
			return err
		}
		return pattern.Check(key)
	}

	switch {
	case inv.All || inv.Prefix != "":
		return []string{""}, nil
	case len(args) == 0:
		return []string{""}, check("")
	case args[0] == "-":
		return readKeysUntil(cmd.Context(), cmd.InOrStdin(), check)
	}
	var faults []error
	for _, key := range args {
		faults = append(faults, check(key))
	}
	return args, errors.Join(faults...)
}

func emitKeys(ctx context.Context, c *client.Client, inv event.Invalidation, keys []string) ([]event.Receipt, error) {
	receipts := make([]event.Receipt, 0, len(keys))
	for batch := range slices.Chunk(keys, emitBatch) {
		invs := make([]event.Invalidation, len(batch))
		for i, key := range batch {
			invs[i], invs[i].Key = inv, key
		}
		accepted, err := c.Emit(ctx, invs...)
		if err != nil {
			return nil, fmt.Errorf("%w; %d of %d were accepted before that, and it is safe to send all again", err, len(receipts), len(keys))
		}
		receipts = append(receipts, accepted...)
	}
	return receipts, nil
}

func awaitKeys(ctx context.Context, c *client.Client, aggregate string, keys []string, receipts []event.Receipt) error {
	waiters, ctx := errgroup.WithContext(ctx)
	waiters.SetLimit(emitWaiters)
	for i, key := range keys {
		waiters.Go(func() error {
			if _, err := c.Get(ctx, aggregate, key, client.After(receipts[i])); !errors.Is(err, client.ErrAbsent) {
				return err
			}
			return nil
		})
	}
	return waiters.Wait()
}
