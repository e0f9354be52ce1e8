// The feed is all that the page hears from the demo. It publishes each board under its
// aggregate's name, "activity", "doubt" (why a board is unproved, if one is), and "link": live, offline, ended, or missed (ended unseen).

import { Settle } from "../v1/settle.js";

const aggregates = ["user_leaderboard", "user_timeline", "team_leaderboard", "team_timeline"];
const silence = 3000; // the activity comes eight times a second
const retry = 1000;
const givenUp = 15_000; // the demo is on this machine, so after this long it has been stopped

// feed publishes until the contest has ended, or the signal is aborted.
export async function feed(publish, signal) {
  const page = crypto.randomUUID();
  const leave = () => navigator.sendBeacon(`demo/leave?page=${page}`);
  addEventListener("pagehide", leave);

  let activity;
  let isHeard = false;
  let lastHeard = Date.now();
  const publishLink = () => {
    const isOverdue = Date.now() > Date.parse(activity?.ends_at) || Date.now() > lastHeard + givenUp;
    if (!isHeard) publish("link", isOverdue ? "missed" : "offline");
    else if (settle.state !== "connecting") publish("link", settle.state);
  };

  // This is all that an app's page needs to stay current.
  const settle = new Settle(".", { onState: (state) => isHeard && state !== "idle" && publishLink() });
  const doubts = new Map();
  for (const name of aggregates) {
    const onDoubt = (doubt) => publish("doubt", [...doubts.set(name, doubt).values()].find(Boolean) ?? null);
    settle.watch(name, "", (update) => publish(name, update), { onDoubt });
  }

  for (let isFirstTry = true; !signal.aborted; isFirstTry = false) {
    await listen(`demo/activity?page=${page}`, (heard) => {
      publish("activity", (activity = heard));
      // Whatever silenced this stream did the same to the quieter one, which would notice much later.
      if (!isHeard && !isFirstTry) settle.reconnect();
      isHeard = true;
      lastHeard = Date.now();
      publishLink();
      return activity.ended || signal.aborted;
    });
    if (activity?.ended && (await publishFinalBoards(settle, publish))) break;
    isHeard = false;
    publishLink();
    await new Promise((resolve) => setTimeout(resolve, retry));
  }
  settle.close();
  publish("link", "ended");
  leave();
}

// listen passes on a stream's messages, until it fails or falls silent, or onData returns true.
function listen(url, onData) {
  const source = new EventSource(url);
  let watchdog;
  return new Promise((resolve) => {
    watchdog = setTimeout(resolve, silence);
    source.onerror = resolve;
    source.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(resolve, silence);
      if (onData(JSON.parse(data))) resolve();
    };
  }).finally(() => {
    clearTimeout(watchdog);
    source.close();
  });
}

// publishFinalBoards reads them, as the last updates may still be on their way. It reports whether it could.
async function publishFinalBoards(settle, publish) {
  try {
    const boards = await settle.getMany(aggregates.map((name) => [name]), { signal: AbortSignal.timeout(silence) });
    if (boards.some((board) => board.error)) return false;
    for (const board of boards) publish(board.aggregate, board);
    return true;
  } catch {
    return false;
  }
}
