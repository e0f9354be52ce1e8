'use strict';

const POLL_MS = 2000;
const TIMEOUT_MS = 10_000;
const SHORTEST_SPAN_MS = 30_000;
const LONGEST_SPAN_MS = 600_000; // of a chart; its history starts when the page opens
const FAILING_SHOWN = 5;

const $ = (selector, root = document) => root.querySelector(selector);
const clone = id => $(id).content.firstElementChild.cloneNode(true);
const form = $('#inspect');
const cards = new Map(); // by aggregate: {element, samples}

// Not the page's own URL: that may lack its last slash, or hold a password, which fetch refuses.
const base = location.origin + location.pathname.replace(/\/?$/, '/');

async function get(path) {
  const response = await fetch(base + path, {
    cache: 'no-store',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail || problem.title || `HTTP status ${response.status}`);
}

// Formatting

const number = new Intl.NumberFormat('en').format;
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumFractionDigits: 1}).format;
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
const showKey = key => key === '' ? '""' : key;
const showTime = time => time && new Date(time).toLocaleString();

function duration(seconds) {
  if (seconds <= 0) return '–';
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([size]) => seconds >= size);
  return `${compact(seconds / size)} ${unit}`;
}

// Drawing. Only what changed is touched, so that a selection or the focus survives a poll.

function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

function setBadge(element, text, tone = '') {
  setText(element, text);
  element.dataset.tone = tone;
}

function setChildren(parent, items, create, draw) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, i) => draw(parent.children[i] ?? parent.appendChild(create()), item));
}

function setRows(table, rows) {
  setChildren($('tbody', table), rows, () => document.createElement('tr'),
    (row, cells) => setChildren(row, cells, () => document.createElement('td'), setText));
}

function health(aggregate) {
  if (aggregate.error) return ['unreadable', 'bad'];
  if (aggregate.workers === 0) return ['no worker', 'bad'];
  if (aggregate.paused) return ['paused', 'warn'];
  if (aggregate.failing > 0) return ['failing', 'bad'];
  return aggregate.backlog + aggregate.pending + aggregate.running > 0 ? ['working'] : ['settled', 'good'];
}

function drawChart({element, samples}, now) {
  const span = Math.max(now - samples[0].at, SHORTEST_SPAN_MS);
  // A total falls when Redis is flushed.
  const rates = samples.slice(1).map((sample, i) => {
    const rate = total => Math.max(sample[total] - samples[i][total], 0) * 1000 / (sample.at - samples[i].at);
    return {at: sample.at, events: rate('events'), rebuilds: rate('rebuilds')};
  });
  const peak = Math.max(1, ...rates.flatMap(rate => [rate.events, rate.rebuilds]));
  const {width, height} = $('svg', element).viewBox.baseVal;
  for (const series of ['events', 'rebuilds']) {
    const points = rates.map(rate => [width * (1 - (now - rate.at) / span), height * (1 - rate[series] / peak)]);
    $(`polyline.${series}`, element).setAttribute('points', points.join(' '));
    setText($(`.${series} b`, element), rates.length > 0 ? compact(rates.at(-1)[series]) : '–');
  }
  setText($('.span', element), `${duration(Math.round(span / 1000))} ago`);
  setText($('.peak', element), `0 to ${compact(peak)}/s`);
}

function drawAggregate(card, aggregate, now) {
  const {element, samples} = card;
  setText($('h3', element), aggregate.name);
  setBadge($('.health', element), ...health(aggregate));
  setText($('.totals', element), `${count(aggregate.events_total, 'event')} and ${count(aggregate.rebuilds_total, 'rebuild')} in all`);
  setText($('.wait', element), duration(aggregate.oldest_wait_seconds));
  for (const cell of element.querySelectorAll('[data-count]')) setText(cell, number(aggregate[cell.dataset.count]));

  const notes = [aggregate.error];
  if (aggregate.failing > FAILING_SHOWN) notes.push(`${number(aggregate.failing - FAILING_SHOWN)} more are failing: run settle failing ${aggregate.name}.`);
  if (aggregate.rejected > 0) notes.push(`${count(aggregate.rejected, 'rejected event')}: run settle rejected ${aggregate.name}.`);
  setText($('.note', element), notes.filter(Boolean).join(' '));

  if (aggregate.error) return; // its totals are unknown, not zero
  samples.push({at: now, events: aggregate.events_total, rebuilds: aggregate.rebuilds_total});
  while (now - samples[0].at > LONGEST_SPAN_MS) samples.shift();
  drawChart(card, now);
}

function drawFailing(element, keys) {
  setChildren($('.failing', element), keys, () => clone('#failure'), (item, key) => {
    setText($('.key', item), showKey(key.key));
    setText($('.muted', item), `${key.state}, ${count(key.failures ?? 0, 'failure')}`);
    setText($('samp', item), key.error ?? '');
    $('.key', item).onclick = () => {
      form.elements.aggregate.value = key.aggregate;
      form.elements.key.value = key.key;
      $('#inspector').scrollIntoView({block: 'nearest'});
      inspect(key.aggregate, key.key);
    };
  });
}

function setAggregates(names) {
  if (names.join() === [...cards.keys()].join()) return;
  const earlier = new Map(cards);
  cards.clear();
  for (const name of names) cards.set(name, earlier.get(name) ?? {element: clone('#aggregate'), samples: []});
  $('#aggregates').replaceChildren(...[...cards.values()].map(card => card.element));

  const select = form.elements.aggregate;
  select.replaceChildren(...names.map(name => new Option(name, name, false, name === select.value)));
}

function drawStatus(status, now) {
  setText($('#summary'), `${count(status.workers.length, 'worker')} · ${count(status.aggregates.length, 'aggregate')} · namespace ${status.namespace}`);
  setAggregates(status.aggregates.map(aggregate => aggregate.name));
  $('#no-aggregates').hidden = cards.size > 0;
  for (const aggregate of status.aggregates) drawAggregate(cards.get(aggregate.name), aggregate, now);

  const feedRow = kind => feed => [kind, feed.name, number(feed.lag), duration(feed.oldest_wait_seconds), feed.error ?? ''];
  const feeds = [...status.routes.map(feedRow('route')), ...status.outboxes.map(feedRow('outbox'))];
  $('#feeds').hidden = feeds.length === 0;
  setRows($('#feeds'), feeds);

  setRows($('#workers'), status.workers.map(worker => [
    worker.id, worker.host, worker.pid, duration((new Date(worker.seen_at) - new Date(worker.started_at)) / 1000),
    worker.slots, worker.aggregates.length,
  ]));
}

// Asking

const TONES = {fresh: 'good', capped: 'warn', paused: 'warn', retrying: 'bad', parked: 'bad', no_worker: 'bad', error: 'bad'};
let inspections = 0;

async function inspect(aggregate, key) {
  const mine = ++inspections;
  // A browser would resolve these two as steps in the path, however they are escaped.
  const found = key === '.' || key === '..'
    ? {state: 'error', detail: `A browser cannot ask for this key: run settle inspect ${aggregate} ${key}`}
    : await get(`v1/inspect/${aggregate}/${encodeURIComponent(key)}`).catch(error => ({state: 'error', detail: error.message}));
  if (mine !== inspections) return;

  const box = $('#inspection');
  box.hidden = false;
  setBadge($('.state', box), found.state, TONES[found.state]);
  setText($('.detail', box), found.detail);
  setRows(box, [
    ['Key', showKey(key)], ['Until', showTime(found.until)], ['Stale since', showTime(found.stale_since)],
    ['Events', found.events], ['Reason', found.reason], ['Worker', found.worker],
    ['Failures', found.failures], ['Error', found.error],
    ['Version', found.version], ['Built', showTime(found.built_at)], ['Expires', showTime(found.expires_at)],
    ['As of', showTime(found.now)],
  ].filter(([, value]) => value));
}

async function refresh() {
  const status = await get('v1/status');
  drawStatus(status, performance.now());
  // One at a time: when a database is down, every aggregate is failing.
  for (const {name, failing} of status.aggregates) {
    drawFailing(cards.get(name).element, failing > 0 ? (await get(`v1/failing/${name}?limit=${FAILING_SHOWN}`)).items : []);
  }
}

async function poll() {
  const outage = $('#outage');
  try {
    if (!document.hidden) await refresh();
    outage.hidden = true;
  } catch (error) {
    setText(outage, `These figures are out of date: ${error.message}`);
    outage.hidden = false;
  }
  setTimeout(poll, POLL_MS);
}

form.addEventListener('submit', event => {
  event.preventDefault();
  inspect(form.elements.aggregate.value, form.elements.key.value);
});
poll();
