// The box that follows one key.

const STATE_TONES = {
  fresh: 'good', overdue: 'warn', capped: 'warn', paused: 'warn', unproved: 'bad', retrying: 'bad', parked: 'bad', no_worker: 'bad', error: 'bad',
};

const form = $('#inspect');
let inspected = null; // {aggregate, key}
let inspections = 0; // so that a slow answer never replaces a later one

function factsOf(found) {
  const when = time => time && moment(time, found.now);
  return [
    ['Until', found.until && `${when(found.until)}, when ${found.until_what}`],
    ['Capped by', found.capped_by && words(found.capped_by)], ['Lane', found.lane], ['Worker', found.worker],
    ['Stale since', when(found.stale_since)], ['Events', found.events], ['Reason', found.reason],
    ['Unproved since', when(found.unproved?.since)], ['As of', when(found.as_of)],
    ['Failures', found.failures], ['Failed', when(found.failed_at)], ['Error', found.error],
    ['Version', found.version], ['Built', when(found.built_at)], ['Refresh due', when(found.refresh_at)], ['Expires', when(found.expires_at)],
    ['Tags', found.tags?.map(showKey).join(', ')],
  ].filter(([, value]) => value);
}

async function refreshInspection() {
  if (!inspected) return;
  const mine = ++inspections;
  const found = await get('v1/inspect/', inspected).catch(error => {
    const isSlip = error.status === 400 || error.status === 404;
    const isUnreadable = error.status && cards.get(inspected.aggregate)?.aggregate.error;
    return {state: 'error', detail: isSlip ? error.message : isUnreadable ? sentence(UNREADABLE) : advice(error)};
  });
  if (mine !== inspections) return;

  const box = $('#inspection');
  box.hidden = false;
  setBadge($('.state', box), words(found.state), STATE_TONES[found.state]);
  setText($('.detail', box), found.detail);
  setRows(box, [['Aggregate', inspected.aggregate], ['Key', showKey(inspected.key)], ...factsOf(found)].map(cells => ({cells})));
}

async function inspect(aggregate, key) {
  inspected = {aggregate, key};
  form.elements.aggregate.value = aggregate;
  form.elements.key.value = key && showKey(key); // the field would drop a newline
  await refreshInspection();
  $('#inspector').scrollIntoView({block: 'nearest'});
}

function offerAggregates(names) {
  const select = form.elements.aggregate;
  if (names.join() === [...select.options].map(option => option.value).join()) return;
  select.replaceChildren(...names.map(name => new Option(name, name, false, name === select.value)));
}

form.addEventListener('submit', event => {
  event.preventDefault();
  inspect(form.elements.aggregate.value, readKey(form.elements.key.value));
});
