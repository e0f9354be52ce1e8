// A card for each aggregate, with trouble first, and the filter over them.

const HEALTH_TONES = {
  unreadable: 'bad', read_only: 'bad', no_worker: 'bad', breaker_open: 'bad', unproved: 'bad', failing: 'bad',
  paused: 'warn', warning: 'warn', settled: 'good',
};
const UNREADABLE = 'Redis answers, but refuses to read this aggregate. See whether another program has written to its keys, or an ACL leaves them out.';
const LANES = ['awaited', 'events', 'retries', 'bulk'];

const filter = $('#filter');
let cards = new Map(); // by name, in the order of the status

const needsAttention = aggregate => ['bad', 'warn'].includes(HEALTH_TONES[aggregate.health]);

// Only these three ranks, so that cards do not trade places as their work comes and goes.
const rank = ({aggregate}) => ({bad: 0, warn: 1})[HEALTH_TONES[aggregate.health]] ?? 2;

function notesOf({name, failing, rejected, lanes, audit, waste, last_void: lastVoid}) {
  const notes = [];
  if (lanes) {
    const due = LANES.filter(lane => lanes[lane] > 0).map(lane => `${lane} ${number(lanes[lane])}`);
    const turns = lanes.tenants > 0 ? `; ${count(lanes.tenants, 'tenant')} taking turns` : '';
    notes.push(`Due, by lane: ${due.join(', ')}${turns}.`);
  }
  if (waste) {
    const share = Math.round(100 * waste.unchanged / waste.rebuilds);
    notes.push(`${share}% of the last ${count(waste.rebuilds, 'rebuild')} changed nothing, mostly after: ${waste.cause}.`);
  }
  if (audit) notes.push(`Audited keys: ${Object.entries(audit.results).map(([result, n]) => `${number(n)} ${result}`).join(', ')}.`);
  if (lastVoid) notes.push(`All keys were last rebuilt for lost changes on ${showTime(lastVoid.at)}: ${lastVoid.cause}.`);
  if (failing > FAILING_SHOWN) notes.push(`For all ${number(failing)} failing keys, run settle failing ${name}.`);
  if (rejected > 0) notes.push(`${count(rejected, 'rejected event')}: run settle rejected ${name}.`);
  return notes;
}

function warningsOf({error, unproved, warnings = []}) {
  if (error) return [UNREADABLE];
  if (!unproved) return warnings;
  const which = unproved.keys ? `${count(unproved.keys, 'key')} unproved` : 'unproved';
  const since = unproved.since ? ` for ${duration(unproved.seconds)}` : '';
  return [`${which}${since}, and so stale, since ${unproved.reason}`, ...warnings];
}

function drawCard(card) {
  const {element, aggregate, samples} = card;
  element.dataset.name = aggregate.name;
  element.classList.toggle('unreadable', Boolean(aggregate.error));
  element.dataset.tone = HEALTH_TONES[aggregate.health] ?? '';
  setText($('h3', element), aggregate.name);
  setBadge($('.health', element), words(aggregate.health), element.dataset.tone);
  setChildren($('.warnings', element), warningsOf(aggregate).map(sentence), 'li', setText);
  setText($('.totals', element), `${count(aggregate.events_total, 'event')} and ${count(aggregate.rebuilds_total, 'rebuild')} in all`);
  setText($('.wait', element), duration(aggregate.oldest_wait_seconds));
  for (const cell of element.querySelectorAll('[data-count]')) setText(cell, number(aggregate[cell.dataset.count]));
  setChildren($('.notes', element), notesOf(aggregate), 'li', setText);
  if (samples.length > 0) drawChart(card, samples.at(-1).at);
}

function cardsInView() {
  const part = filter.elements.part.value.trim().toLowerCase();
  const passes = ({aggregate}) => aggregate.name.toLowerCase().includes(part) && (needsAttention(aggregate) || !filter.elements.trouble.checked);
  return [...cards.values()].filter(passes).sort((a, b) => rank(a) - rank(b));
}

function drawCards() {
  const inView = cardsInView();
  inView.forEach(drawCard);
  for (const card of cards.values()) if (!inView.includes(card)) forgetFailing(card);
  arrange($('#aggregates'), inView.map(card => card.element));
  $('#no-aggregates').hidden = inView.length > 0;
  setText($('#no-aggregates'), cards.size > 0 ? 'No aggregate passes the filter.' : 'No worker has announced an aggregate yet.');
}

function drawAggregates(aggregates) {
  const now = performance.now();
  cards = new Map(aggregates.map(aggregate => {
    const card = cards.get(aggregate.name) ?? {element: clone('#aggregate'), samples: [], failing: new Map(), unretried: new Map(), askedAt: 0};
    card.aggregate = aggregate;
    if (!aggregate.error) addSample(card.samples, aggregate, now); // or its totals are unknown, not zero
    return [aggregate.name, card];
  }));
  drawCards();
}

function goToCard(name) {
  filter.reset();
  drawCards();
  cards.get(name)?.element.focus();
}

filter.addEventListener('input', drawCards);
filter.addEventListener('submit', event => event.preventDefault());
