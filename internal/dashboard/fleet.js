// What concerns the whole fleet: the summary, what needs attention, the feeds and the workers.

function aggregateTrouble(aggregates) {
  const MOST_NAMED = 5;
  return Object.entries(HEALTH_TONES).flatMap(([health, tone]) => {
    const names = aggregates.filter(aggregate => aggregate.health === health && needsAttention(aggregate)).map(aggregate => aggregate.name);
    const more = names.length > MOST_NAMED ? ` and ${number(names.length - MOST_NAMED)} more` : '';
    return names.length > 0 ? [{tone, text: `${sentence(words(health))}: ${names.slice(0, MOST_NAMED).join(', ')}${more}`}] : [];
  });
}

function feedTrouble({kind, name, error, gaps = [], warnings = []}) {
  const lines = [...gaps.map(gap => `${kind} ${name} can miss changes: ${gap}`), ...warnings.map(warning => `${kind} ${name}: ${warning}`)];
  const isOnlyGaps = gaps.includes(error?.split('\n')[0]);
  return error && !isOnlyGaps ? [`${kind} ${name}: ${error}`, ...lines] : lines;
}

function drawAttention(status, feeds) {
  const alarms = [...status.warnings ?? [], ...feeds.flatMap(feedTrouble)];
  if (status.workers.length === 0) alarms.push('no worker is running, so nothing is rebuilt; start settle run');
  const trouble = [...alarms.map(alarm => ({tone: 'bad', text: sentence(alarm)})), ...aggregateTrouble(status.aggregates)];
  setChildren($('#attention ul'), trouble, 'li', (item, {text, tone}) => setBadge(item, text, tone));
  $('#attention').hidden = trouble.length === 0;
  document.title = trouble.length > 0 ? 'Needs attention · Settle' : 'Settle';
}

function backlogOf({lag_bytes: unread, held_bytes: held}, rows) {
  const megabytes = bytes => `${(bytes / 1e6).toFixed(1)} MB`;
  return `${rows ? `${count(rows, 'row')}, ` : ''}${megabytes(unread)} of log (${megabytes(held)} held)`;
}

function feedRow({kind, name, lag, oldest_wait_seconds: wait, error, gaps, down, slot}) {
  // Nobody measures a feed that is down, and an old zero would read as good news.
  if (down) return {tone: 'bad', cells: [name, kind, 'down', 'unknown', 'unknown']};
  const trouble = error ? 'failing' : gaps && count(gaps.length, 'gap');
  return {tone: trouble && 'bad', cells: [name, kind, trouble ?? 'running', slot ? backlogOf(slot, lag) : number(lag), duration(wait)]};
}

function workerRow(worker, isLost) {
  const state = isLost ? `lost at ${new Date(worker.seen_at).toLocaleTimeString()}` : `up ${duration(secondsBetween(worker.started_at, worker.seen_at))}`;
  return {tone: isLost ? 'bad' : '', cells: [worker.id, state, worker.host, worker.pid, worker.slots, worker.aggregates.length]};
}

function drawFleet(status) {
  const troubled = status.aggregates.filter(needsAttention).length;
  const aggregates = count(status.aggregates.length, 'aggregate') + (troubled > 0 ? `, ${number(troubled)} in trouble` : '');
  setText($('#summary'), `${count(status.workers.length, 'worker')} · ${aggregates} · namespace ${status.namespace}`);

  const feeds = [...status.routes.map(feed => ({...feed, kind: 'route'})), ...status.outboxes.map(feed => ({...feed, kind: 'outbox'}))];
  drawAttention(status, feeds);
  $('#feeds').hidden = feeds.length === 0;
  setRows($('#feeds'), feeds.map(feedRow));
  setRows($('#workers'), [
    ...(status.lost_workers ?? []).map(worker => workerRow(worker, true)),
    ...status.workers.map(worker => workerRow(worker, false)),
  ]);
}
