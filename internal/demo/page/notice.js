// The page has one notice. Each text stays only for as long as its cause does.

const aboutLink = {
  offline: "The demo does not answer, so this board may be old. Reconnecting.",
  missed: "The demo stopped while this page was offline, so this board may not be the final one. To play again, run the same command.",
  ended: "The contest has ended, and this is the final board. To play again, run the same command.",
};

let link;
let aboutDoubt;
let complaint; // { text, isMended(activity) }

export function noteLink(state) {
  link = state;
  if (link !== "live") complaint = undefined;
  render();
}

export function noteDoubt(doubt) {
  const since = doubt?.since ? ` from after ${new Date(doubt.since).toLocaleTimeString()}` : "";
  aboutDoubt = doubt && `This board may lack solves${since}, since ${doubt.reason}. It catches up once a worker runs.`;
  render();
}

export function noteActivity(activity) {
  if (complaint?.isMended(activity)) complain(undefined);
}

export function complain(text, isMended) {
  complaint = text && { text, isMended };
  render();
}

function render() {
  const notice = document.getElementById("notice");
  const text = aboutLink[link] ?? complaint?.text ?? aboutDoubt ?? "";
  if (notice.textContent !== text) notice.textContent = text; // or a screen reader says it again
  notice.hidden = !text;
}
