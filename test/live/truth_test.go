package live

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/demo"
	"github.com/settle/settle/internal/testenv"
)

// end ends the contest and then the server, as the command does.
func (s *scoreboard) end() (wait func()) {
	var ending errgroup.Group
	ending.Go(func() error {
		_, err := s.demo.End(s.t.Context())
		return err
	})
	return func() {
		require.NoError(s.t, ending.Wait())
		s.stopServer()
	}
}

func (s *scoreboard) requireFinalBoard(players ...string) {
	s.t.Helper()
	s.untilText("#link", "ended")
	require.Equal(s.t, players, s.Texts("#user .name"))
	require.Contains(s.t, s.Texts("#notice")[0], "this is the final board")
	s.untilCount(`button[aria-disabled="true"]`, 2)
}

// openTab opens the page again, in front of this tab, as the variable name.
func (s *scoreboard) openTab(name string) {
	s.t.Helper()
	testenv.Eval[bool](s.Browser, "Boolean(window."+name+" = open(location.href))")
	s.Until(name + `.document.querySelector("#link")?.textContent === "live"`)
}

func TestAHiddenTabEndsOnTheFinalBoard(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	testenv.Eval[bool](s.Browser, `Boolean(open("about:blank"))`)
	s.Until("document.hidden")

	s.do(demo.SignUp, "lazy_otter")
	s.end()()
	s.requireFinalBoard("lazy_otter")
	require.Empty(t, s.Errors())
}

func TestASilentConnectionShowsAsOfflineAndAnEndMeanwhileAsEnded(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	s.untilText("#link", "live")
	s.network.silence()
	s.do(demo.SignUp, "lazy_otter")
	s.untilText("#link", "offline")
	require.Contains(t, s.Texts("#notice")[0], "may be old")

	s.network.mend()
	s.untilText("#user .name", "lazy_otter")
	s.untilText("#link", "live")
	s.untilText("#notice", "")

	s.network.cut()
	s.untilText("#link", "offline")
	s.do(demo.SignUp, "racy_newt")
	wait := s.end()
	require.NoError(t, s.demo.AwaitRest(t.Context()))
	s.network.mend()
	wait()
	s.requireFinalBoard("lazy_otter", "racy_newt")
}

func TestANoticeClearsWhenItsCauseIsMendedAndFocusStays(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	testenv.Eval[bool](s.Browser, `!document.querySelector("#kill").focus()`)
	require.NoError(t, s.demo.AwaitRest(t.Context()))
	// A kill waits for a rebuild. Each gets one of another aggregate, which need not wait for a lease.
	for killed, causeRebuild := range []func(){
		func() { s.do(demo.SignUp, "lazy_otter") },
		func() { s.do(demo.FormTeam, "Null Pointers") },
		func() { s.do(demo.JoinTeam, "") },
	} {
		testenv.Eval[bool](s.Browser, `Boolean(fetch("demo/kill", {method: "POST"}))`)
		causeRebuild()
		s.untilCount("#workers .killed", killed+1)
	}

	testenv.InBrowser(s.Browser, chromedp.KeyEvent("\r"))
	s.Until(`document.querySelector("#notice").textContent.includes("every worker is down")`)
	s.Until(`document.querySelector("#notice").hidden`)
	s.Until(`document.querySelector("#workers li:not(.killed)")`)
	require.Equal(t, "kill", testenv.Eval[string](s.Browser, "document.activeElement.id"))
}

func TestTheButtonsWorkInAThirdTab(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	s.do(demo.SignUp, "lazy_otter")
	for range 2 {
		s.openTab("last")
	}
	testenv.Eval[bool](s.Browser, `!last.document.querySelector("#burst").click()`)
	s.Until(`last.document.querySelector("#user .first")`)
	s.untilCount("#user .first", 1)

	// This tab has the connections. When it leaves, another takes over.
	s.Open(s.network.url + "/?again")
	s.do(demo.SignUp, "racy_newt")
	s.untilCount("#user .name", 2)
}

func TestNothingIsCutOnANarrowScreen(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	s.do(demo.SignUp, "the_most_unreasonable_salamander")
	s.do(demo.FormTeam, "The Undefined Behaviour Society")
	s.do(demo.JoinTeam, "")
	s.Click("#burst")
	s.untilCount(".series", 2)

	s.Emulate(320, 640, "dark")
	s.Until("innerWidth === 320")
	require.Empty(t, testenv.Eval[[]string](s.Browser, `[...document.querySelectorAll("html, body *:not(svg, svg *)")]
		.filter((e) => e.clientWidth && e.scrollWidth > e.clientWidth).map((e) => e.outerHTML.slice(0, 80))`))
}

func TestATabTakesOverFromALeaderThatStalls(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	s.openTab("second")
	// Tabs that opened each other share a thread, so this one cannot hang alone.
	testenv.Eval[bool](s.Browser, `Boolean(BroadcastChannel.prototype.postMessage = () => {})`)
	s.do(demo.SignUp, "lazy_otter")
	s.Until(`second.document.querySelector("#user .name")?.textContent === "lazy_otter"`)
	s.Until(`second.document.querySelector("#link").textContent === "live"`)
	s.do(demo.SignUp, "racy_newt")
	s.untilCount("#user .name", 2)
}

func TestAPageThatMissedTheEndSaysSoAndStaysReadable(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	s.do(demo.SignUp, "lazy_otter")
	s.untilCount("#user .name", 1)
	s.untilText("#link", "live")
	s.RequireContrast()
	require.Equal(t, "_blank", testenv.Eval[string](s.Browser, `document.querySelector("footer a").target`))

	s.stopServer()
	s.untilText("#link", "offline")
	s.RequireContrast()
	s.Emulate(320, 400, "light")
	s.Until(`scrollTo(0, document.body.scrollHeight) || scrollY > 0 && document.elementFromPoint(160, 20).id === "notice"`)

	testenv.Eval[bool](s.Browser, `{ const now = Date.now; Date.now = () => now() + 60_000; true }`)
	s.untilText("#link", "ended")
	require.Contains(t, s.Texts("#notice")[0], "may not be the final one")
	require.False(t, testenv.Eval[bool](s.Browser, `document.querySelector("footer a").checkVisibility()`))
	s.RequireContrast()
}

func TestLargeTextKeepsAWorkersNameFromItsState(t *testing.T) {
	t.Parallel()
	s := openScoreboard(t)
	s.untilCount("#workers li", 3)
	require.True(t, testenv.Eval[bool](s.Browser, `{
		document.querySelector("#workers").style.fontSize = "28px";
		const [name, state] = [...document.querySelector("#workers li").children].map((cell) => {
			const range = new Range();
			range.selectNodeContents(cell);
			return range.getBoundingClientRect();
		});
		name.right + 4 < state.left && name.height < 50;
	}`))
}
