// What concerns the whole fleet: the summary, the feeds and the workers.

function backlogOf({lag_bytes: unread, held_bytes: held}, rows) {
  const megabytes = bytes => `${(bytes / 1e6).toFixed(1)} MB`;
  return `${rows ? `${count(rows, 'row')}, ` : ''}${megabytes(unread)} of log (${megabytes(held)} held)`;
}

function feedRow(feed) {
  const {kind, name, lag, oldest_wait_seconds: wait, gaps, down, slot} = feed;
  const trouble = down ? 'down' : hasFault(feed) ? 'failing' : gaps && count(gaps.length, 'gap');
  // An old zero would read as good news.
  const figures = feed.lag_unknown ? ['unknown', 'unknown'] : [slot ? backlogOf(slot, lag) : number(lag), duration(wait)];
  return {tone: trouble && 'bad', cells: [name, kind, trouble ?? 'running', ...figures]};
}

const workerRow = (worker, state, tone = '') => ({tone, cells: [worker.id, state, worker.host, worker.pid, worker.slots, worker.aggregates.length]});
const lastHeard = worker => new Date(worker.seen_at).toLocaleTimeString();

function lostRow(worker) {
  return workerRow(worker, `lost at ${lastHeard(worker)}${worker.replaced ? ', and replaced' : ''}`, isMissed(worker) ? 'bad' : '');
}

// A read-only Redis takes no heartbeats, so nobody knows whether a worker still runs.
function liveRow(worker, isReadOnly) {
  return workerRow(worker, isReadOnly ? `last heard at ${lastHeard(worker)}` : `up ${duration(secondsBetween(worker.started_at, worker.seen_at))}`);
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
    ...(status.lost_workers ?? []).map(lostRow),
    ...status.workers.map(worker => liveRow(worker, status.read_only)),
  ]);
}
