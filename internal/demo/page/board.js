import { drawTimeline } from "./charts.js";
import { html, number, plural } from "./dom.js";

const shown = 10;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

// A Board shows one leaderboard and its timeline. The table is the chart's legend.
export class Board {
  #card;
  #colours = new Map(); // by entrant, kept for as long as it stays in the table
  #timeline = [];

  constructor(card) {
    this.#card = card;
    new ResizeObserver(() => this.#draw()).observe(card);
  }

  setStandings(standings, events) {
    const top = standings.slice(0, shown);
    this.#assignColours(top.map((entrant) => entrant.id));
    this.#card.querySelector(".count").textContent = top.length ? `top ${top.length} of ${standings.length}` : "none yet";
    this.#card.querySelector(".folded").textContent = events ? `last rebuild folded ${plural(events, "event")}` : "";

    const body = this.#card.querySelector("tbody");
    const before = new Map([...body.rows].map((row) => [row.dataset.id, row.offsetTop]));
    body.replaceChildren(...top.map((entrant) => this.#row(entrant)));
    if (before.size && !calm.matches) for (const row of body.rows) slide(row, before.get(row.dataset.id));
    this.#draw();
  }

  setTimeline(timeline) {
    this.#timeline = timeline;
    this.#draw();
  }

  #assignColours(ids) {
    for (const id of this.#colours.keys()) if (!ids.includes(id)) this.#colours.delete(id);
    const taken = new Set(this.#colours.values());
    const free = [...Array(shown).keys()].map((n) => `colour${n}`).filter((colour) => !taken.has(colour));
    for (const id of ids) if (!this.#colours.has(id)) this.#colours.set(id, free.shift());
  }

  #row({ id, rank, name, team, members, firsts, solves, score }) {
    const mark = html("span", { class: "first", title: `first to solve ${plural(firsts, "challenge")}` }, firsts);
    return html("tr", { "data-id": id, class: this.#colours.get(id) },
      html("td", {}, rank),
      html("td", { class: "name" }, name),
      html("td", {}, members ? plural(members, "player") : team ?? "–"),
      html("td", {}, firsts ? mark : ""),
      html("td", {}, solves),
      html("td", { class: "score" }, number(score)));
  }

  #draw() {
    drawTimeline(this.#card.querySelector("svg"), this.#timeline, this.#colours);
  }
}

// slide moves a row in from where it was, or fades in one that is new.
function slide(row, from) {
  const start = from === undefined ? { opacity: 0 } : { transform: `translateY(${from - row.offsetTop}px)` };
  row.animate([{ ...start, offset: 0 }], { duration: 250, easing: "ease-out" });
}
