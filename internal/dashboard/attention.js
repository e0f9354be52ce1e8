// The lines at the top that call for attention. Each leads to what it is about.

const DISMISSED = 'settle.dismissed'; // in sessionStorage: the losses that the operator has seen

const dismissed = () => JSON.parse(sessionStorage.getItem(DISMISSED)) ?? [];
const lossOf = worker => `${worker.id} ${worker.seen_at}`; // a worker may come back, and be lost again
const isMissed = worker => !worker.replaced && !dismissed().includes(lossOf(worker));

// A feed with gaps repeats them as its error.
const hasFault = ({error, gaps = []}) => Boolean(error) && !gaps.includes(error.split('\n')[0]);

// A line has a tone and parts. A part has a text, and perhaps what a click on it does.
const link = (text, href, act) => ({text, href, act});
const alarm = (text, href) => ({tone: 'bad', parts: [link(sentence(text), href)]});

function aggregateTrouble(aggregates) {
  const MOST_NAMED = 5;
  return Object.entries(HEALTH_TONES).flatMap(([health, tone]) => {
    const names = aggregates.filter(aggregate => aggregate.health === health && needsAttention(aggregate)).map(aggregate => aggregate.name);
    const parts = names.slice(0, MOST_NAMED).flatMap((name, i) => [
      {text: i === 0 ? `${sentence(words(health))}: ` : ', '}, link(name, '#aggregates', () => goToCard(name)),
    ]);
    if (names.length > MOST_NAMED) parts.push({text: ' and '}, link(`${number(names.length - MOST_NAMED)} more`, '#aggregates'));
    return parts.length > 0 ? [{tone, parts}] : [];
  });
}

function feedTrouble(feed) {
  const {kind, name, error, gaps = [], warnings = []} = feed;
  const faults = hasFault(feed) ? [`: ${error}`] : [];
  const lines = [...faults, ...gaps.map(gap => ` can miss changes: ${gap}`), ...warnings.map(warning => `: ${warning}`)];
  return lines.map(line => alarm(`${kind} ${name}${line}`, '#feeds'));
}

function fleetTrouble({warnings = [], workers, lost_workers: lost = [], read_only: isReadOnly}, redraw) {
  const dismiss = () => {
    sessionStorage.setItem(DISMISSED, JSON.stringify(lost.map(lossOf)));
    redraw();
  };
  const lines = warnings.flatMap(warning => {
    const isOfLoss = lost.some(worker => warning.includes(worker.id));
    if (!isOfLoss) return [alarm(warning)];
    const parts = [link(sentence(warning), '#workers'), {text: '. '}, link('Dismiss', '#dismiss', dismiss)];
    return lost.some(isMissed) ? [{tone: 'bad', parts}] : [];
  });
  return workers.length > 0 || isReadOnly ? lines : [...lines, alarm('no worker is running, so nothing is rebuilt; start settle run', '#workers')];
}

// An anchor with no href is plain text.
function drawPart(anchor, {text, href, act}) {
  setText(anchor, text);
  if (href) anchor.href = href;
  else anchor.removeAttribute('href');
  anchor.onclick = act && (event => {
    event.preventDefault();
    act();
  });
}

function drawAttention(status, feeds) {
  const trouble = [...fleetTrouble(status, () => drawFleet(status)), ...feeds.flatMap(feedTrouble), ...aggregateTrouble(status.aggregates)];
  setChildren($('#attention ul'), trouble, 'li', (item, {tone, parts}) => {
    item.dataset.tone = tone;
    setChildren(item, parts, 'a', drawPart);
  });
  $('#attention').hidden = trouble.length === 0;
  document.title = trouble.length > 0 ? 'Needs attention · Settle' : 'Settle';
}
