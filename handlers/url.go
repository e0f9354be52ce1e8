package handlers

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/settle/settle/internal/base/template"
)

// A urlTemplate is a URL with holes in its path and query. Its errors never
// quote it, since any part but the host may hold a secret.
type urlTemplate struct {
	host     string
	origin   string              // all that comes before the path
	segments []template.Template // of the path, escaped
	query    template.Template
}

func parseURL(text string) (*urlTemplate, error) {
	parsed, err := template.Parse(strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	// With a marker in each hole, net/url says where the holes are and escapes
	// what lies between them. Had it to do that later, it would undo a key's %2F.
	marker := "z" + strings.ToLower(rand.Text())
	marked, _ := parsed.Fill(func(string) (string, error) { return marker, nil })
	u, err := url.Parse(marked)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("write a valid URL that begins with http://host or https://host; a {name} may stand only in its path and query")
	}
	origin := (&url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}).String()
	if strings.Contains(origin+u.Fragment, marker) {
		return nil, errors.New("a {name} may stand only in the path and the query, so that no key can choose the server")
	}

	names := parsed.Names()
	unmark := func(text string) (t template.Template) {
		for i, literal := range strings.Split(text, marker) {
			if i > 0 {
				t, names = append(t, template.Part{Name: names[0]}), names[1:]
			}
			t = append(t, template.Part{Text: literal})
		}
		return t
	}
	t := &urlTemplate{host: u.Host, origin: origin}
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		t.segments = append(t.segments, unmark(segment))
	}
	if u.RawQuery != "" {
		t.query = unmark("?" + strings.ReplaceAll(u.RawQuery, " ", "%20"))
	}
	return t, nil
}

func (t *urlTemplate) fill(filler template.Filler) (string, error) {
	escaped := func(name string) (string, error) {
		value, err := filler(name)
		// All but letters, digits and -._~, which is safe in a path and in a query.
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), err
	}
	path := make([]string, len(t.segments))
	for i, segment := range t.segments {
		var err error
		if path[i], err = segment.Fill(escaped); err != nil {
			return "", err
		}
		if (path[i] == "." || path[i] == "..") && len(segment.Names()) > 0 {
			return "", fmt.Errorf("the key makes %q a segment of the URL's path, which would lead elsewhere", path[i])
		}
	}
	query, err := t.query.Fill(escaped)
	return t.origin + strings.Join(path, "/") + query, err
}
