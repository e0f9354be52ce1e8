package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/parts"
)

func newTryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "try AGG [KEY]",
		Short: "Run a handler once, with no Redis",
		Long: `Run an aggregate's handler for one key, and print the result. Its size and its time go
to standard error, as do the statements of a followed endpoint. Nothing is stored. The exit code is 3 if the handler finds nothing.

It asks first if the handler has side effects: result: none, or an HTTP method other than GET.`,
		Example: `  settle try leaderboard 42
  settle try purge-cdn home --yes`,
		Args: keyArgs(1),
	}
	configFlag(cmd)
	yes, asJSON := cmd.Flags().BoolP("yes", "y", false, "run a handler with side effects without asking"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, a, err := loadAggregate(cmd, args[0])
		if err != nil {
			return err
		}
		if parts.HasSideEffects(a) && !*yes && !confirm(cmd, "The handler of "+a.Name+" has side effects. Run it?") {
			return errors.New("not run; answer y, or give --yes")
		}
		result, err := parts.Try(cmd.Context(), file, a, keyOf(args))
		switch {
		case errors.Is(err, handlers.ErrAbsent) && a.HTTP != nil:
			return exitError{exitAbsent, fmt.Errorf("%s is absent: its endpoint has said so, as with a 404, in %s; if it should not be, check the url",
				nameOf(a.Name, keyOf(args)), ops.Brief(result.Took))}
		case errors.Is(err, handlers.ErrAbsent):
			return exitError{exitAbsent, fmt.Errorf("%s is absent: its handler found nothing, in %s", nameOf(a.Name, keyOf(args)), ops.Brief(result.Took))}
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, struct {
				Bytes   int                 `json:"bytes"`
				Seconds float64             `json:"seconds"`
				Tags    []string            `json:"tags,omitempty"`
				Forms   []reads.Explanation `json:"forms,omitempty"`
				wire.Value
			}{len(result.Data), result.Took.Seconds(), result.Tags, result.Forms, wire.ValueOf(result.ContentType, result.Data)})
		}
		err = printValue(cmd, result.Data)
		summary := fmt.Sprintf("%s in %s", humanize.IBytes(uint64(len(result.Data))), ops.Brief(result.Took))
		if len(result.Tags) > 0 {
			summary += "; tags: " + strings.Join(result.Tags, " ")
		}
		cmd.PrintErrln(text.Printable(summary))
		if a.Code != nil {
			cmd.PrintErr("\n" + cmp.Or(describeForms(result.Forms), "It has reported no statement, so its value would be unproved. Does it read through the recorder?\n"))
		}
		return err
	}
	return cmd
}

// confirm takes the end of the input for a no.
func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question + " [y/N] ")
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
