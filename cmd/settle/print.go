package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/base/text"
)

// jsonFlag gives cmd the --json flag.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON writes value to standard output as one line.
func printJSON[T any](cmd *cobra.Command, value T) error {
	enc := json.NewEncoder(cmd.OutOrStdout())
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}

// printf writes to standard output; cobra's Printf writes to standard error.
func printf(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), format, args...)
	return err
}

// warnf writes one line to standard error.
func warnf(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("warning:", text.Printable(fmt.Sprintf(format, args...)))
}

// printError writes err's lines bare, so that editors can follow a file:line.
func printError(cmd *cobra.Command, err error) {
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		cmd.PrintErrln(text.Printable(strings.ReplaceAll(line, "\t", "  ")))
	}
}

// count returns "1 key" or "2 keys".
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
