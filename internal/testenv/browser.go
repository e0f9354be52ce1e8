package testenv

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// A Browser is one tab of a headless Chromium that one test owns. Its methods
// fail the test if they cannot finish within [Patience].
type Browser struct {
	tb  testing.TB
	tab context.Context

	mu     sync.Mutex
	errors []string
}

// StartBrowser starts Chromium with an empty profile. It can reach only loopback.
func StartBrowser(tb testing.TB) *Browser {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(Program(tb, "chromium", "chromium-browser", "google-chrome",
			"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium refuses to sandbox root
	)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(allocator)
	var console sync.WaitGroup
	tb.Cleanup(func() {
		closeTab()
		stop()
		console.Wait()
	})
	require.NoError(tb, chromedp.Do(tab), "starting Chromium")

	b := &Browser{tb: tb, tab: tab}
	messages := chromedp.Console(tab)
	console.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException) {
				b.mu.Lock()
				b.errors = append(b.errors, message.Text)
				b.mu.Unlock()
			}
		}
	})
	return b
}

// InBrowser runs any chromedp action in b's tab, and returns its result.
func InBrowser[T any](b *Browser, action chromedp.Action[T]) T {
	b.tb.Helper()
	ctx, cancel := context.WithTimeout(b.tab, Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.tb, err)
	return result
}

// Eval returns the value of a JavaScript expression, awaited if it is a promise.
func Eval[T any](b *Browser, expression string) T {
	b.tb.Helper()
	return InBrowser(b, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// Open loads url.
func (b *Browser) Open(url string) {
	b.tb.Helper()
	InBrowser(b, chromedp.Navigate(url))
}

// Click clicks the first element that matches a CSS selector, once it is visible.
func (b *Browser) Click(selector string) {
	b.tb.Helper()
	// chromedp.Click goes by its copy of the DOM, which lags on a page that keeps changing.
	element := fmt.Sprintf("document.querySelector(%q)", selector)
	b.Until(element + "?.checkVisibility()")
	centre := Eval[[2]float64](b, `(e => {
		e.scrollIntoView({block: "nearest"});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+element+")")
	InBrowser(b, chromedp.MouseClickXY(centre[0], centre[1]))
}

// Texts returns the text of each element that matches a CSS selector now.
func (b *Browser) Texts(selector string) []string {
	b.tb.Helper()
	return Eval[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector))
}

// Until waits for a JavaScript expression to be truthy.
func (b *Browser) Until(expression string) {
	b.tb.Helper()
	Until(b.tb, "the page has "+expression, func() bool { return Eval[bool](b, "Boolean("+expression+")") })
}

// Emulate sets the size of the window in CSS pixels, and the preferred colour
// scheme: "light" or "dark".
func (b *Browser) Emulate(width, height int64, scheme string) {
	b.tb.Helper()
	InBrowser(b, chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.tb, err)
}

// faintTexts lists those whose contrast is under 4.5:1. A canvas lays each colour over those behind it.
const faintTexts = `{
	const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const paint = (colour, alpha = 1) => {
		Object.assign(pixel, {fillStyle: colour, globalAlpha: alpha}).fillRect(0, 0, 1, 1);
		const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const stylesOf = (e) => (e ? [...stylesOf(e.parentElement), getComputedStyle(e)] : []);
	const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((node) => node.data?.trim());
	[...document.querySelectorAll("body *:not(svg *)")].filter(hasText).filter((e) => {
		const styles = stylesOf(e);
		const behind = styles.map((style) => paint(style.backgroundColor)).at(-1);
		const text = paint(styles.at(-1).color, styles.reduce((alpha, style) => alpha * style.opacity, 1));
		return Math.max(text / behind, behind / text) < 4.5;
	}).map((e) => e.outerHTML.slice(0, 80));
}`

// RequireContrast checks that all text can be read, in both colour schemes.
func (b *Browser) RequireContrast() {
	b.tb.Helper()
	for _, scheme := range []string{"dark", "light"} {
		b.Emulate(1200, 700, scheme)
		require.Empty(b.tb, Eval[[]string](b, faintTexts), scheme)
	}
}

// Screenshot saves the whole page as a PNG file.
func (b *Browser) Screenshot(path string) {
	b.tb.Helper()
	const lossless = 100
	require.NoError(b.tb, os.WriteFile(path, InBrowser(b, chromedp.FullScreenshot(lossless)), 0o600))
}

// Errors returns what the console has shown as errors so far: uncaught
// exceptions, failed loads and breaches of a Content Security Policy.
func (b *Browser) Errors() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.errors)
}
