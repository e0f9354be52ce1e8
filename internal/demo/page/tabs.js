// A browser has only six connections to a host, for all of its tabs. So one tab runs the feed,
// hidden or not, and passes it on. When that tab closes or stalls, another takes over.

const silence = 5000; // a feed says something more often than that, even when it is offline

// share calls show with all that feed publishes, in whichever tab it runs.
export function share(feed, show) {
  const tabs = new BroadcastChannel("feed");
  const latest = new Map(); // by topic, for a tab that opens later
  const isOver = () => latest.get("link") === "ended";
  let leads = false;
  let turn; // aborts this tab's wait for the lead, and its feed
  let watchdog;

  function receive(topic, data) {
    latest.set(topic, data);
    show(topic, data);
    watchLeader();
  }

  function watchLeader() {
    clearTimeout(watchdog);
    if (leads || isOver()) return;
    watchdog = setTimeout(() => {
      receive("link", "offline");
      askToLead({ steal: true });
    }, silence);
  }

  async function lead(signal) {
    // The lock can come before the last messages of the tab that held it.
    await new Promise((resolve) => setTimeout(resolve, latest.size ? 100 : 0));
    if (signal.aborted) return;
    leads = true;
    watchLeader();
    const publish = (topic, data) => {
      if (signal.aborted) return;
      receive(topic, data);
      tabs.postMessage([topic, data]);
    };
    if (!isOver()) await feed(publish, signal);
    if (!signal.aborted) tabs.close(); // a later contest at this address is not this page's
  }

  function askToLead({ steal = false } = {}) {
    turn?.abort();
    turn = new AbortController();
    leads = false;
    watchLeader();
    const { signal } = turn;
    navigator.locks.request("feed", steal ? { steal } : { signal }, () => lead(signal)).catch((error) => {
      const wasRobbed = error.name === "AbortError" && !signal.aborted;
      if (wasRobbed) askToLead();
      else if (!signal.aborted) throw error;
    });
  }

  tabs.onmessage = ({ data: message }) => {
    if (message !== "hello") receive(...message);
    else if (leads) for (const known of latest) tabs.postMessage(known);
  };
  tabs.postMessage("hello");
  askToLead();
}
