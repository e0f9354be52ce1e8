import { Board } from "./board.js";
import { drawPulse } from "./charts.js";
import { html, number, plural } from "./dom.js";

const $ = (id) => document.getElementById(id);
const boards = { user: new Board($("user")), team: new Board($("team")) };

// This is all that a page needs to stay current. The state of each named key
// comes first on every connection, so there is nothing to fetch or to replay.
const keys = ["user_leaderboard", "user_timeline", "team_leaderboard", "team_timeline"];
follow(`v1/watch?values=true&${keys.map((name) => `key=${name}/`).join("&")}`, "rebuilt", (update) => {
  const [side, kind] = update.aggregate.split("_");
  if (kind === "leaderboard") boards[side].setStandings(update.value, update.events);
  else boards[side].setTimeline(update.value);
}, showLink);

follow("demo/activity", "message", showActivity);

for (const id of ["burst", "kill"]) $(id).addEventListener("click", () => press(id));

// follow keeps a stream open while the tab is visible: a browser has only six
// connections to a host, for all of its tabs.
function follow(url, name, onData, onLink = () => {}) {
  let source, retry;
  const connect = () => {
    source?.close();
    clearTimeout(retry);
    if (document.hidden) return;
    source = new EventSource(url);
    source.addEventListener(name, (event) => {
      onData(JSON.parse(event.data));
      onLink(true);
    });
    source.onerror = () => {
      onLink(false);
      // A browser retries a lost connection, but not an error page from a proxy.
      if (source.readyState === EventSource.CLOSED) retry = setTimeout(connect, 2000);
    };
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

function showLink(live) {
  const state = live ? "live" : "offline";
  if (document.body.dataset.link === state) return;
  document.body.dataset.link = $("link").textContent = state;
  notify(live ? "" : "Reconnecting. If the demo has ended, “settle demo --duration 0” keeps it running.");
}

function showActivity({ events, rebuilds, recent, workers, news }) {
  $("events").textContent = number(events);
  $("rebuilds").textContent = number(rebuilds);
  $("ratio").textContent = rebuilds ? number(Math.round(events / rebuilds)) : "–";
  $("news").textContent = news;
  drawPulse($("pulse"), recent);
  $("workers").replaceChildren(...workers.map(({ name, state, rebuilds }) =>
    html("li", { class: state }, html("b", {}, name), html("span", {}, state), html("span", {}, plural(rebuilds, "rebuild")))));
}

async function press(id) {
  $(id).disabled = true;
  try {
    const response = await fetch(`demo/${id}`, { method: "POST" });
    notify(response.ok ? "" : await response.text());
  } catch {
    notify("The demo does not answer.");
  } finally {
    $(id).disabled = false;
  }
}

function notify(message) {
  $("notice").textContent = message;
  $("notice").hidden = !message;
}
