package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize     = 1 << 20
	maxExpandedSize = 4 * maxFileSize // with every alias written out
)

// parseYAML returns the file's one document, or nil if it has none. The tree has
// no cycle, and walking it through its aliases takes bounded time.
func parseYAML(name string, in io.Reader) (*yaml.Node, error) {
	data, err := io.ReadAll(io.LimitReader(in, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the file is over the limit of 1 MiB", name)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.ContainsRune(line, 0) {
			return nil, fmt.Errorf("%s:%d: not UTF-8 text; save the file as UTF-8", name, i+1)
		}
	}

	var root *yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := dec.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, string(data), err)
		case isNull(doc.Content[0]):
			continue
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here; remove the --- and join the two", name, doc.Line)
		}
		root = doc.Content[0]
		if _, over := (scale{}).weigh(root); over != nil {
			return nil, fmt.Errorf("%s:%d: with its aliases written out, the file is over the limit of 4 MiB", name, over.Line)
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// A scale remembers the weight of each anchor.
type scale map[*yaml.Node]int

// weigh returns n's size with aliases written out, or the node at which that
// passes the limit.
func (s scale) weigh(n *yaml.Node) (size int, over *yaml.Node) {
	size = 1 + len(n.Value)
	if n.Kind == yaml.AliasNode {
		var weighed bool
		size, weighed = s[n.Alias]
		if !weighed {
			return 0, n // an alias inside its own anchor has no end
		}
	}
	for _, child := range n.Content {
		more, over := s.weigh(child)
		if over != nil {
			return 0, over
		}
		size += more
		if size > maxExpandedSize {
			return 0, child
		}
	}
	if n.Anchor != "" {
		s[n] = size
	}
	return size, nil
}

var syntaxErrorForm = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// hints explain the usual causes of a syntax error, by the look of a line.
var hints = []struct {
	line   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`^[^#"']*\x{00A0}`), "replace the no-break space with a plain one"},
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`^[^#"']*[\[{][^#"']*\$\{`), `inside [ ] or { }, put "${NAME}" in quotes`},
	{regexp.MustCompile(`^[^#"']*[:\[,] *\{[\w.]+\}[^\s,\]}]`), `put a value that starts with { in quotes`},
	{regexp.MustCompile(`^[^#]*: *"[^"]*\\[dwsDWS.]`), "put a pattern in single quotes, where a backslash is plain"},
}

// syntaxError never quotes the line, which may hold a secret.
func syntaxError(name, source string, err error) error {
	match := syntaxErrorForm.FindStringSubmatch(err.Error())
	at, _ := strconv.Atoi(match[1])
	// The parser names the line where the block starts, the one after the cause, or none.
	for i, line := range strings.Split(source, "\n") {
		for _, hint := range hints {
			if i+2 >= at && hint.line.MatchString(line) {
				if i+1 == at {
					return fmt.Errorf("%s:%d: not valid YAML: %s; %s", name, at, match[2], hint.advice)
				}
				return fmt.Errorf("%s:%d: not valid YAML: %s; on line %d, %s", name, max(at, 1), match[2], i+1, hint.advice)
			}
		}
	}
	if strings.Contains(match[2], "did not find expected") {
		match[2] += "; check the indentation and the brackets from here on"
	}
	if at == 0 {
		return fmt.Errorf("%s: not valid YAML: %s", name, match[2])
	}
	return fmt.Errorf("%s:%d: not valid YAML: %s", name, at, match[2])
}
