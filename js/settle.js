// Settle's client for browsers and Node.js. settle.d.ts describes the API.

const SILENCE_MS = 40_000; // two of the server's heartbeats, and some slack
const LONGEST_PAUSE_MS = 10_000;
const RENEW_EARLY_MS = 2_000;
const KEYS_PER_READ = 1000;

export class SettleError extends Error {
  name = "SettleError";

  constructor({ type, status, detail }) {
    super(detail);
    Object.assign(this, { type, status });
  }
}

export class Settle {
  #api;
  #stream;

  constructor(url, options = {}) {
    this.#api = new Api(url, options);
    this.#stream = new Stream(this.#api, options);
  }

  async get(aggregate, key = "", options = {}) {
    // A URL cannot name the path segments "." and "..", however they are escaped.
    if ([aggregate, key].some((segment) => segment === "." || segment === "..")) {
      const [{ error, ...entry }] = await this.getMany([[aggregate, key]], options);
      if (error) throw error;
      return entry;
    }
    const path = `values/${encodeURIComponent(aggregate)}/${encodeURIComponent(key)}${queryOf(options)}`;
    const { response } = await this.#api.send(path, undefined, options.signal);
    const error = response.ok ? undefined : await errorOf(response);
    if (error && !isAbsence(error)) throw error;
    return {
      aggregate,
      key: String(key),
      version: Number(response.headers.get("Settle-Version")),
      builtAt: new Date(response.headers.get("Settle-Built-At")),
      stale: response.headers.get("Settle-Stale") === "true",
      asOf: new Date(response.headers.get("Settle-As-Of")),
      unproved: response.headers.get("Settle-Unproved") ?? undefined,
      absent: Boolean(error),
      value: error ? undefined : await valueOf(response),
    };
  }

  async getMany(keys, options = {}) {
    const results = [];
    for (let from = 0; from < keys.length; from += KEYS_PER_READ) {
      const body = { keys: keys.slice(from, from + KEYS_PER_READ).map(([aggregate, key]) => nameOf(aggregate, key)) };
      const read = () => this.#api.json(`values${queryOf(options)}`, body, options.signal);
      let answer = await read();
      if (answer.data.values.some(isDenial) && answer.credential.discard()) answer = await read();
      results.push(...answer.data.values.map(resultOf));
    }
    return results;
  }

  async invalidate(invalidation, { signal } = {}) {
    const { data } = await this.#api.json("invalidations", invalidation, signal);
    return Array.isArray(invalidation) ? data.receipts : data.receipts[0];
  }

  watch(aggregate, key, onUpdate, { onDoubt, onError } = {}) {
    return this.#stream.add("keys", nameOf(aggregate, key), { onUpdate, onDoubt, onError });
  }

  watchPrefix(aggregate, prefix, onUpdate, { onReset, onDoubt, onError } = {}) {
    return this.#stream.add("prefixes", nameOf(aggregate, prefix), { onUpdate, onReset, onDoubt, onError });
  }

  get state() {
    return this.#stream.state;
  }

  reconnect() {
    this.#stream.restart();
  }

  close() {
    this.#stream.clear();
  }
}

// An Api sends requests with the token, or with a grant that it keeps current.
class Api {
  #base;
  #options;
  #grant; // { text, expires }
  #renewal; // shared by all who need a grant meanwhile

  constructor(url, options) {
    this.#base = `${String(url).replace(/\/+$/, "")}/v1/`;
    this.#options = options;
  }

  // send tries once more if a grant that it had kept is turned down.
  async send(path, body, signal) {
    const attempt = async () => {
      const credential = await unlessAborted(this.#credential(), signal);
      const response = await (this.#options.fetch ?? fetch)(this.#base + path, {
        method: body ? "POST" : "GET",
        headers: {
          ...(credential.text && { Authorization: `Bearer ${credential.text}` }),
          ...(body && { "Content-Type": "application/json" }),
        },
        body: body && JSON.stringify(body),
        signal,
      });
      return { response, credential };
    };
    const first = await attempt();
    if (!isDenial(first.response) || !first.credential.discard()) return first;
    await first.response.body?.cancel();
    return attempt();
  }

  async json(path, body, signal) {
    const { response, credential } = await this.send(path, body, signal);
    if (!response.ok) throw await errorOf(response);
    return { data: await response.json(), credential };
  }

  // abandonRenewal lets the next request ask anew, when the app's callback hangs.
  abandonRenewal() {
    this.#renewal = undefined;
  }

  // A credential's discard forgets it, and reports whether another might fare better.
  async #credential() {
    if (!this.#options.grant) return { text: this.#options.token, isExpiring: () => false, discard: () => false };
    const wasKept = Boolean(this.#grant) && !isExpiring(this.#grant);
    const grant = wasKept ? this.#grant : await (this.#renewal ??= this.#renew().finally(() => this.abandonRenewal()));
    const discard = () => {
      if (this.#grant === grant) this.#grant = undefined;
      return wasKept;
    };
    return { text: grant.text, isExpiring: () => isExpiring(grant), discard };
  }

  async #renew() {
    const text = await this.#options.grant();
    return (this.#grant = { text, expires: expiryOf(text) });
  }
}

// A Stream carries all watches over one connection, which it replaces when they change.
class Stream {
  state = "idle";
  #api;
  #options;
  // By name: { listeners, doubts, doubt }, and the last update of a key or the cursor of a prefix.
  #topics = { keys: new Map(), prefixes: new Map() };
  #run; // aborts the loop that keeps the connection

  constructor(api, options) {
    this.#api = api;
    this.#options = options;
  }

  add(kind, name, listener) {
    const topics = this.#topics[kind];
    if (!topics.has(name)) {
      topics.set(name, { listeners: new Set(), doubts: new Map() });
      this.restart();
    }
    const topic = topics.get(name);
    topic.listeners.add(listener);
    // The server has nothing new for a latecomer, who is told what the others know.
    const { last, cursor } = topic;
    queueMicrotask(() => {
      if (!topic.listeners.has(listener)) return;
      if (last && last === topic.last) call(listener.onUpdate, last);
      if (cursor) call(listener.onReset);
      if (topic.doubt) call(listener.onDoubt, topic.doubt);
    });
    return () => {
      topic.listeners.delete(listener);
      if (topic.listeners.size > 0 || topics.get(name) !== topic) return;
      topics.delete(name);
      this.restart();
    };
  }

  clear() {
    for (const topics of Object.values(this.#topics)) {
      for (const topic of topics.values()) topic.listeners.clear();
      topics.clear();
    }
    this.restart();
  }

  restart() {
    this.#run?.abort();
    this.#run = new AbortController();
    this.#keepConnected(this.#run.signal);
  }

  get #isEmpty() {
    return this.#topics.keys.size + this.#topics.prefixes.size === 0;
  }

  get #allTopics() {
    return [...this.#topics.keys.values(), ...this.#topics.prefixes.values()];
  }

  async #keepConnected(signal) {
    await sleep(0, signal); // the watches of one render share a request
    for (let failures = 0; !signal.aborted; ) {
      if (this.#isEmpty) return this.#become("idle");
      if (this.state === "idle") this.#become("connecting");
      const { wasLive, grantRanOut, error } = await this.#connect(signal);
      failures = wasLive ? 0 : failures + 1;
      if (signal.aborted || this.#isEmpty || grantRanOut) continue;
      this.#become("offline", error);
      // Jittered, so that a node's watchers do not all come back at once.
      await sleep(Math.min(1000 * 1.5 ** failures, LONGEST_PAUSE_MS) * (0.25 + Math.random() * 0.75), signal);
    }
  }

  // connect reads one connection to its end, and says how that came.
  async #connect(signal) {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    signal.addEventListener("abort", hangUp);
    let watchdog;
    const heard = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => {
        this.#api.abandonRenewal();
        connection.abort(new Error("the connection went silent"));
      }, this.#options.silence ?? SILENCE_MS);
    };

    let wasLive = false;
    try {
      heard();
      signal.throwIfAborted();
      const list = this.#list();
      const { response, credential } = await this.#api.send("watch?values=true", list, connection.signal);
      if (!response.ok) throw await errorOf(response);
      let cause;
      for (const topic of this.#allTopics) topic.doubts.clear(); // the server names them all again, before "ready"
      for await (const { event, id, data, comment } of eventsOf(response.body, heard)) {
        signal.throwIfAborted();
        cause = comment || cause;
        if (event === "ready") {
          wasLive = true;
          this.#allTopics.forEach(tellDoubt);
          this.#become("live");
        } else if (event === "refused") this.#refuse(JSON.parse(data), credential);
        else if (event === "stale" || event === "fresh") this.#noteDoubt(event, JSON.parse(data), wasLive);
        else if (id) this.#tellPrefix(list.prefixes, id, event, data);
        else if (event === "rebuilt") this.#tellKey(updateOf(JSON.parse(data)));
      }
      return { wasLive, grantRanOut: wasLive && credential.isExpiring(), error: new Error(cause ?? "the server ended the stream") };
    } catch (error) {
      return { wasLive, error };
    } finally {
      clearTimeout(watchdog);
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  // list says what to watch and what is known of it, so that only changes come.
  #list() {
    const { keys, prefixes } = this.#topics;
    return {
      keys: [...keys.keys()],
      prefixes: [...prefixes.keys()],
      versions: Object.fromEntries([...keys].map(([name, topic]) => [name, topic.last?.version])),
      cursors: Object.fromEntries([...prefixes].map(([name, topic]) => [name, topic.cursor])),
    };
  }

  #tellKey(update) {
    const topic = this.#topics.keys.get(nameOf(update.aggregate, update.key));
    if (!topic) return;
    topic.last = update;
    tell(topic, "onUpdate", update);
  }

  #tellPrefix(names, id, event, data) {
    const [place, cursor] = id.split("/");
    const topic = this.#topics.prefixes.get(names[place]);
    if (!topic) return;
    const isFirst = !topic.cursor;
    topic.cursor = cursor;
    if (isFirst || event === "reset") tell(topic, "onReset");
    if (event === "rebuilt") tell(topic, "onUpdate", updateOf(JSON.parse(data)));
  }

  // A topic is unproved while its aggregate is, or any of its keys.
  #noteDoubt(event, { aggregate, key, prefix, reason, cause, since }, isLive) {
    const { keys, prefixes } = this.#topics;
    let topics = [keys.get(nameOf(aggregate, key))];
    if (prefix !== undefined) topics = [prefixes.get(nameOf(aggregate, prefix))];
    else if (key === undefined) topics = [...keys].filter(([name]) => name.startsWith(nameOf(aggregate))).map(([, topic]) => topic);

    for (const topic of topics.filter(Boolean)) {
      if (event === "fresh") topic.doubts.delete(key);
      else topic.doubts.set(key, { aggregate, key, reason, cause, since: since && new Date(since) });
      if (isLive) tellDoubt(topic);
    }
  }

  #refuse({ key, prefix, error }, credential) {
    // The grant may be older than the user's right to this key.
    if (isDenial(error) && credential.discard()) return this.restart();
    const topics = key === undefined ? this.#topics.prefixes : this.#topics.keys;
    const name = key ?? prefix;
    const listeners = [...(topics.get(name)?.listeners ?? [])];
    topics.delete(name);
    for (const { onError = (refusal) => console.error(`cannot watch ${name}:`, refusal) } of listeners) {
      call(onError, new SettleError(error));
    }
  }

  #become(state, error) {
    if (state === this.state) return;
    this.state = state;
    call(this.#options.onState, state, error);
  }
}

// eventsOf yields the fields of each server-sent event, and calls heard whenever bytes arrive.
async function* eventsOf(body, heard) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let fields = {};
  let unfinished = "";
  let endedInCR = false; // the LF of a CRLF may come in the next chunk
  for (let chunk; !(chunk = await reader.read()).done; ) {
    heard();
    const text = endedInCR ? chunk.value.replace(/^\n/, "") : chunk.value;
    endedInCR = text.endsWith("\r");
    const lines = text.split(/\r\n|\r|\n/);
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line) {
        addField(fields, line);
      } else {
        yield fields;
        fields = {};
      }
    }
  }
}

function addField(fields, line) {
  const colon = line.includes(":") ? line.indexOf(":") : line.length;
  const name = line.slice(0, colon) || "comment";
  const value = line.slice(colon + 1).trim();
  fields[name] = name === "data" && "data" in fields ? `${fields.data}\n${value}` : value;
}

function tellDoubt(topic) {
  const doubt = topic.doubts.get(undefined) ?? topic.doubts.values().next().value;
  if (JSON.stringify(doubt) === JSON.stringify(topic.doubt)) return;
  topic.doubt = doubt;
  tell(topic, "onDoubt", doubt);
}

function tell(topic, callback, ...args) {
  for (const listener of [...topic.listeners]) if (topic.listeners.has(listener)) call(listener[callback], ...args);
}

// call keeps a fault in one of the app's callbacks from ending the other watches.
function call(callback, ...args) {
  try {
    callback?.(...args);
  } catch (error) {
    console.error(error);
  }
}

function sleep(ms, signal) {
  let timer;
  const passed = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  return unlessAborted(passed, signal).catch(() => clearTimeout(timer));
}

function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}

const nameOf = (aggregate, key = "") => `${aggregate}/${key}`;
const isDenial = ({ status }) => status === 401 || status === 403;
const isAbsence = ({ type }) => type === "urn:settle:absent";
const isExpiring = (grant) => Date.now() > grant.expires - RENEW_EARLY_MS;
const bytesOf = (base64) => Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));

function expiryOf(grant) {
  try {
    return 1000 * JSON.parse(atob(grant.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).exp;
  } catch {
    return Infinity; // the app's own kind of token, which is kept until it is turned down
  }
}

function queryOf({ after, fresh, settled, wait }) {
  const query = new URLSearchParams();
  if (after !== undefined) query.set("after", after);
  if (fresh) query.set("fresh", "true");
  if (settled) query.set("settled", "true");
  if (wait !== undefined) query.set("wait", `${wait}ms`);
  return `?${query}`;
}

async function errorOf(response) {
  const problem = await response.json().catch(() => null); // a proxy's error page is no JSON
  return new SettleError({ type: "about:blank", detail: `HTTP ${response.status}`, ...problem, status: response.status });
}

// valueOf decodes a body as the server does a listed value: as JSON, else text, else bytes.
async function valueOf(response) {
  let value = new Uint8Array(await response.arrayBuffer());
  try {
    value = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(value);
    return /^[^;]*[/+]json\s*(;|$)/i.test(response.headers.get("Content-Type")) ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

function resultOf({ aggregate, key, version, built_at, stale, as_of, unproved, error, value, value_base64 }) {
  if (error && !isAbsence(error)) return { aggregate, key, error: new SettleError(error) };
  if (value_base64) value = bytesOf(value_base64);
  return { aggregate, key, version, builtAt: new Date(built_at), stale, asOf: new Date(as_of), unproved, absent: Boolean(error), value };
}

function updateOf({ aggregate, key, version, built_at, absent, reason, events, value, value_encoding }) {
  if (value_encoding === "base64") value = bytesOf(value);
  return { aggregate, key, version, builtAt: new Date(built_at), absent, reason, events, value };
}
