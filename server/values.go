package server

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/client"
)

// writeDeadline gives a slow but live reader time for size bytes.
func writeDeadline(size int) time.Time {
	const bytesPerSecond = 64 << 10
	return time.Now().Add(10*time.Second + time.Duration(size/bytesPerSecond)*time.Second)
}

func (s *Server) value(w http.ResponseWriter, r *http.Request, aggregate, key string) {
	who, err := s.identify(r)
	var o readOptions
	if err == nil {
		o, err = readOptionsOf(r)
	}
	if err == nil {
		err = who.admit(Access{Action: Read, Aggregate: aggregate, Key: key}, o.publicWillDo())
	}
	if err != nil {
		s.fail(w, r, err)
		return
	}

	// The server's own deadline leaves time for the usual wait, and for a small value.
	control := http.NewResponseController(w)
	if o.wait > defaultWait {
		_ = control.SetWriteDeadline(writeDeadline(0).Add(o.wait))
	}
	ctx, cancel, opts := o.apply(r.Context())
	defer cancel()
	held := r.Header.Get("If-None-Match")
	if held != "" || r.Method == http.MethodHead {
		opts = append(opts, client.DataIf(func(version int64) bool { return r.Method != http.MethodHead && !isListed(held, version) }))
	}
	value, err := s.client.Get(ctx, aggregate, key, opts...)
	s.countRead(aggregate, value, err)
	if value.Version != 0 {
		who.setVersion(w.Header(), value)
	}
	if err != nil {
		s.fail(w, r, who.discreetly(err))
		return
	}
	if len(value.Data) > 64<<10 {
		_ = control.SetWriteDeadline(writeDeadline(len(value.Data)))
	}
	s.send(w, r, client.Ref{Aggregate: aggregate, Key: key}, value)
}

func (who caller) setVersion(header http.Header, value client.Value) {
	const toMillisecond = "2006-01-02T15:04:05.000Z07:00"
	version := strconv.FormatInt(value.Version, 10)
	header["Etag"] = []string{`"` + version + `"`}
	header["Settle-Version"] = []string{version}
	header["Settle-Built-At"] = []string{value.BuiltAt.Format(toMillisecond)}
	header["Settle-Stale"] = []string{strconv.FormatBool(value.Stale)}
	header["Settle-As-Of"] = []string{value.AsOf.Format(toMillisecond)}
	if value.Unproved != nil {
		header["Settle-Unproved"] = []string{asHeader(who.reasonOf(value.Unproved))}
	}
}

// asHeader leaves only printable ASCII. The text may quote a key, or a database's error.
func asHeader(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}

// isListed reports whether an If-None-Match has the version, with any encoding.
func isListed(held string, version int64) bool {
	return held == "*" || held != "" && strings.Contains(held, `"`+strconv.FormatInt(version, 10)+`"`)
}

func (s *Server) send(w http.ResponseWriter, r *http.Request, ref client.Ref, value client.Value) {
	header, body := w.Header(), value.Data
	header["Cache-Control"] = []string{"private, no-cache"}
	header["Vary"] = append(header["Vary"], "Accept-Encoding")
	// A stored page must not run as this origin, where it could use the dashboard's credential.
	header["Content-Security-Policy"] = []string{"sandbox; default-src 'none'; style-src 'unsafe-inline'"}
	// The compressed bytes are others, so their tag is weak. It is still the version.
	weaken := func() { header["Etag"] = []string{"W/" + header["Etag"][0]} }

	if held := r.Header.Get("If-None-Match"); isListed(held, value.Version) && r.Header.Get("If-Match") == "" {
		if strings.Contains(held, "W/"+header["Etag"][0]) && acceptsGzip(r) {
			weaken()
		}
		w.WriteHeader(http.StatusNotModified)
		return
	}
	header["Content-Type"] = []string{value.ContentType}
	if r.Method == http.MethodHead && body == nil {
		return // with no length, which only the bytes would tell
	}
	if r.Header.Get("Range") != "" || r.Header.Get("If-Match") != "" {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
		return
	}
	if len(body) >= leastCompressed && acceptsGzip(r) {
		if compressed := s.gzipped.of(r.Context(), ref, value); compressed != nil {
			body, header["Content-Encoding"] = compressed, []string{"gzip"}
			weaken()
		}
	}
	header["Accept-Ranges"], header["Content-Length"] = []string{"bytes"}, []string{strconv.Itoa(len(body))}
	_, _ = w.Write(body)
}

func (s *Server) countRead(aggregate string, value client.Value, err error) {
	if s.opts.Hooks.Read == nil {
		return
	}
	result := "fresh"
	if value.Stale {
		result = "stale"
	}
	if err != nil {
		switch problemOf(err).Type {
		case problemAbsent.Type:
			result = "absent"
		case problemTimeout.Type:
			result = "timeout"
		case problemRebuildFailed.Type:
			result = "failed"
		case problemTooMany.Type:
			result = "refused"
		default:
			result = "error"
		}
	}
	s.opts.Hooks.Read(aggregate, result)
}
