import { Board } from "./board.js";
import { drawPulse } from "./charts.js";
import { html, number, plural } from "./dom.js";
import { feed } from "./feed.js";
import { complain, noteActivity, noteDoubt, noteLink } from "./notice.js";
import { share } from "./tabs.js";

const $ = (id) => document.getElementById(id);
const boards = { user: new Board($("user")), team: new Board($("team")) };
const buttons = [$("burst"), $("kill")];
const patience = 35_000; // a little more than the demo's own
const readingTime = 2000; // for a notice whose cause may be gone at once
const versions = new Map(); // of the boards on show
const pressed = new Set();
let activity;
let nextFrame;

share(feed, (topic, data) => {
  if (topic === "link") showLink(data);
  else if (topic === "activity") takeActivity(data);
  else if (topic === "doubt") noteDoubt(data);
  else showBoard(data);
});

for (const button of buttons) button.addEventListener("click", () => press(button));

function showBoard({ aggregate, version, value, events }) {
  if (version <= versions.get(aggregate)) return;
  versions.set(aggregate, version);
  const [side, kind] = aggregate.split("_");
  if (kind === "leaderboard") boards[side].setStandings(value, events);
  else boards[side].setTimeline(value);
}

function showLink(state) {
  noteLink(state);
  const label = state === "missed" ? "ended" : state;
  if (document.body.dataset.link === label) return;
  document.body.dataset.link = $("link").textContent = label;
  showButtons();
}

// The activity is drawn only as often as the screen is: less on a slow machine, and never in a hidden tab.
function takeActivity(latest) {
  activity = latest;
  noteActivity(activity);
  cancelAnimationFrame(nextFrame);
  nextFrame = requestAnimationFrame(() => showActivity(activity));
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

// A button that is "disabled" would lose the keyboard's focus.
function showButtons() {
  const hasEnded = document.body.dataset.link === "ended";
  for (const button of buttons) button.setAttribute("aria-disabled", hasEnded || pressed.has(button));
}

async function press(button) {
  if (button.getAttribute("aria-disabled") === "true") return;
  pressed.add(button);
  showButtons();
  try {
    const response = await fetch(`demo/${button.id}`, { method: "POST", signal: AbortSignal.timeout(patience) });
    complain(response.ok ? undefined : await response.text(), mendingOf(button, response));
  } catch {
    const failedAt = Date.now();
    complain("The demo did not answer.", () => Date.now() > failedAt + readingTime);
  } finally {
    pressed.delete(button);
    showButtons();
  }
}

// mendingOf returns how the activity will show that the cause of a refusal is gone.
function mendingOf(button, response) {
  const allWereKilled = button.id === "kill" && response.status === 409;
  if (allWereKilled) return ({ workers }) => workers.some((worker) => worker.state !== "killed");
  const before = activity?.rebuilds ?? 0;
  return ({ rebuilds }) => rebuilds > before;
}
