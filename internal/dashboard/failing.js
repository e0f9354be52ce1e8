// The keys that a card lists. Each keeps its place for as long as it fails, so a click finds what it aimed at.

const FAILING_SHOWN = 5;

// shown maps keys to their elements, in the order in which they first appeared.
function drawKeys(list, shown, aggregate, failures, describe) {
  const byKey = new Map(failures.map(failure => [failure.key, failure]));
  for (const key of shown.keys()) if (!byKey.has(key)) shown.delete(key);
  for (const [key, failure] of byKey) {
    if (!shown.has(key) && shown.size < FAILING_SHOWN) shown.set(key, clone('#failure'));
    const item = shown.get(key);
    if (!item) continue;
    setText($('.key', item), showKey(key));
    setText($('.muted', item), describe(failure));
    setText($('samp', item), failure.error ?? '');
    $('.key', item).onclick = () => inspect(aggregate, key);
  }
  arrange(list, [...shown.values()]);
}

function drawFailing({element, failing, aggregate}, failures) {
  drawKeys($('.failing', element), failing, aggregate.name, failures, key => `${words(key.state)}, ${count(key.failures, 'failure')}`);
  // The list says it better.
  setText($('.last-error', element), aggregate.error ?? (failing.size > 0 ? '' : aggregate.last_error));
}

function drawUnretried({element, failing, unretried, aggregate}) {
  const failures = (aggregate.unretried ?? []).filter(failure => !failing.has(failure.key));
  drawKeys($('.unretried', element), unretried, aggregate.name, failures,
    key => `failed at ${new Date(key.failed_at).toLocaleTimeString()}; no event asked for it, so it is not retried`);
}

async function fetchFailing(card) {
  const aggregate = card.aggregate.name;
  const {total, items} = await get('v1/failing/', {aggregate, limit: 4 * FAILING_SHOWN});
  if (total === items.length) return items;
  // Later failures may have pushed a key off the page, though it still fails.
  const unlisted = [...card.failing.keys()].filter(key => !items.some(item => item.key === key));
  const others = await Promise.all(unlisted.map(key => get('v1/inspect/', {aggregate, key})));
  return [...items, ...others.filter(found => found.failures > 0)];
}

// One aggregate's refusal is no outage, and its card still has the last error.
function noneIfRefused(error) {
  if (error.status) return [];
  throw error;
}

// Nobody looks after the keys of a card that is filtered out.
function forgetFailing(card) {
  card.askedAt = 0;
  drawFailing(card, []);
  drawUnretried(card);
}

function isOnScreen({element}) {
  const {top, bottom} = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// When a database is down every aggregate fails. So those off the screen take turns to ask for their keys.
async function refreshFailing(cardsInView) {
  const MOST_OFF_SCREEN = 12;
  const failing = cardsInView.filter(card => card.aggregate.failing > 0);
  const offScreen = failing.filter(card => !isOnScreen(card)).sort((a, b) => a.askedAt - b.askedAt);
  for (const card of [...failing.filter(isOnScreen), ...offScreen.slice(0, MOST_OFF_SCREEN)]) {
    card.askedAt = performance.now();
    const failures = await fetchFailing(card).catch(noneIfRefused);
    if (card.element.isConnected) drawFailing(card, failures);
  }
  for (const card of cardsInView) {
    if (!failing.includes(card)) drawFailing(card, []);
    drawUnretried(card);
  }
}
