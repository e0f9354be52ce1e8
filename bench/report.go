package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A section is a generated part of README.md. It stands between
// <!-- NAME --> and <!-- /NAME -->.
type section struct{ name, text string }

func report(all scores, o options, setting string) []section {
	return []section{
		{"setting", setting},
		{"results", workTables(all)},
		{"capacity", capacityTable(all)},
		{"targets", targetTable(all, o)},
	}
}

func writeDocs(dir string, sections []section, svg string) error {
	page, err := spliced(dir, sections)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "bench.svg"), []byte(svg), 0o644); err != nil {
		return err
	}
	return os.WriteFile(pagePath(dir), []byte(page), 0o644)
}

func pagePath(dir string) string { return filepath.Join(dir, "README.md") }

// spliced returns the page with its sections replaced.
func spliced(dir string, sections []section) (string, error) {
	text, err := os.ReadFile(pagePath(dir))
	if err != nil {
		return "", err
	}
	page := string(text)
	for _, s := range sections {
		opening, closing := "<!-- "+s.name+" -->", "<!-- /"+s.name+" -->"
		before, rest, _ := strings.Cut(page, opening)
		_, after, found := strings.Cut(rest, closing)
		if !found {
			return "", fmt.Errorf("%s needs %s, and %s after it", pagePath(dir), opening, closing)
		}
		page = before + opening + "\n\n" + s.text + "\n" + closing + after
	}
	return page, nil
}
