package live

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func TestAStoredValueCannotRunAsTheServersOrigin(t *testing.T) {
	b, s := testenv.StartBrowser(t), startSite(t)
	const body = `<text id="shown"></text><script>window.ran = true</script>`
	for _, value := range []struct{ contentType, data string }{
		{"text/html", "<!doctype html>" + body},
		{"image/svg+xml", `<svg xmlns="http://www.w3.org/2000/svg">` + body + "</svg>"},
		{"application/xhtml+xml", `<html xmlns="http://www.w3.org/1999/xhtml">` + body + "</html>"},
	} {
		s.put(value.contentType, value.data)
		b.Open("http://" + s.addr + "/v1/values/page")
		require.Len(t, b.Texts("#shown"), 1, "%s is rendered", value.contentType)
		require.False(t, testenv.Eval[bool](b, "'ran' in window"), value.contentType)
		require.Equal(t, "null", testenv.Eval[string](b, "window.origin"), value.contentType)
	}
}
