package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The list is held whole, so that a bad line stops all of it.
const (
	maxListSize = 64 << 20
	maxListKeys = 1_000_000
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readKeysUntil is readKeys that Ctrl-C can interrupt. The read itself cannot be
// cancelled, and ends with the process.
func readKeysUntil(ctx context.Context, in io.Reader, check func(key string) error) ([]string, error) {
	var keys []string
	done := make(chan error, 1)
	go func() {
		var err error
		keys, err = readKeys(in, check)
		done <- err
	}()
	select {
	case err := <-done:
		// The same Ctrl-C ends the producer of a pipe, which cuts the list short.
		return keys, cmp.Or(ctx.Err(), err)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// readKeys reads one key a line, and has check judge each.
func readKeys(in io.Reader, check func(key string) error) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, textunicode.BOMOverride(transform.Nop)), maxListSize+1))
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	if len(data) > maxListSize {
		return nil, errors.New("standard input is over the limit of 64 MiB; split it")
	}
	var keys []string
	number := 0
	for line := range strings.Lines(lineEnds.Replace(string(data))) {
		number++
		// Files that were joined have a byte-order mark in the middle.
		key := strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' || r == '\u200B' })
		if key == "" {
			continue
		}
		if len(keys) == maxListKeys {
			return nil, errors.New("standard input is over the limit of 1,000,000 keys; split it, or use --all")
		}
		err := checkLine(key)
		if err == nil {
			err = check(key)
		}
		if err != nil {
			return nil, fmt.Errorf("standard input, line %d: %w", number, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// checkLine refuses what is a valid key, but more likely a file of another kind.
func checkLine(key string) error {
	const otherwise = "if the key really is like that, give it as an argument"
	switch {
	case strings.ContainsRune(key, 0):
		return errors.New("it holds a NUL byte; give one key a line, in UTF-8")
	case strings.ContainsFunc(key, unicode.IsControl):
		return fmt.Errorf("%.60q holds a tab or a control character; give one key a line (%s)", key, otherwise)
	case len(key) > 1 && key[0] == '"' && key[len(key)-1] == '"':
		return fmt.Errorf("%.60s is in quotes; remove them, as jq -r does (%s)", key, otherwise)
	}
	return nil
}
