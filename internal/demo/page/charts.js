// Charts are drawn in CSS pixels, so that text and lines keep their size at any width.

import { number, svg } from "./dom.js";

// drawTimeline draws one line for each entrant, from rows in the order of rank, then time.
export function drawTimeline(chart, rows, colours) {
  const { width, height } = chart.getBoundingClientRect();
  const [left, right, top, bottom] = [42, width - 6, 8, height - 22];
  const times = rows.map((row) => row.at / 1000);
  const start = rows.length ? Math.floor(Math.min(...times)) : 0;
  const end = Math.max(start + 4, ...times);
  const best = Math.max(500, ...rows.map((row) => row.score)) * 1.04;
  const x = (seconds) => (left + (right - left) * (seconds - start) / (end - start)).toFixed(1);
  const y = (score) => (bottom - (bottom - top) * score / best).toFixed(1);

  const axes = [
    ...ticks(0, best, 5).flatMap((score) => [
      svg("line", { x1: left, x2: right, y1: y(score), y2: y(score) }),
      svg("text", { x: left - 8, y: y(score), dy: "0.35em", "text-anchor": "end" }, number(score)),
    ]),
    ...ticks(start, end - (end - start) / 25, width / 70).map((seconds) =>
      svg("text", { x: x(seconds), y: height - 4, "text-anchor": "middle" }, clock(seconds))),
  ];

  const lines = [...Map.groupBy(rows, (row) => row.id)].map(([id, solves]) => {
    const { name, score } = solves.at(-1);
    const points = solves.map((solve) => `${x(solve.at / 1000)},${y(solve.score)}`);
    return svg("g", { class: `series ${colours.get(id) ?? ""}` },
      svg("title", {}, `${name}: ${number(score)}`),
      svg("polyline", { points: [`${x(start)},${y(0)}`, ...points, `${right},${y(score)}`].join(" ") }),
      svg("circle", { cx: right, cy: y(score), r: 3 }),
      ...solves.filter((solve) => solve.first).map((solve) =>
        svg("path", { d: `M${x(solve.at / 1000)},${y(solve.score)}m0,-4.5l4.5,4.5l-4.5,4.5l-4.5,-4.5z` })));
  });
  chart.replaceChildren(...axes, ...lines.reverse()); // the leader goes on top
}

// drawPulse draws each slot's events as a bar, and each of its rebuilds as a dot below.
export function drawPulse(chart, slots) {
  const { width, height } = chart.getBoundingClientRect();
  const step = width / slots.length;
  const base = height - 24;
  const most = Math.max(200, ...slots.map((slot) => slot.events));
  chart.replaceChildren(...slots.flatMap(({ events, rebuilds }, i) => {
    const bar = Math.max(1, base * events / most);
    return [
      svg("rect", { class: events ? "events" : "quiet", x: i * step, y: base - bar, width: step * 0.7, height: bar, rx: 1 }),
      ...Array.from({ length: rebuilds }, (_, n) =>
        svg("circle", { class: "rebuilds", cx: (i + 0.35) * step, cy: base + 5.5 + n * 5.2, r: 2 })),
    ];
  }));
}

// ticks returns at most about count round numbers between from and to.
function ticks(from, to, count) {
  const rough = Math.max(1, (to - from) / count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const values = [];
  for (let value = Math.ceil(from / step) * step; value <= to; value += step) values.push(value);
  return values;
}

const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
