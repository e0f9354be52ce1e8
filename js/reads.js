// Records the statements that a function runs through pg, so that Settle can follow its result.

import { AsyncLocalStorage } from "node:async_hooks";

/**
 * @typedef {import("./reads.js").Read} Read
 * @typedef {{database: string, search_path: string, replica: boolean}} Session
 * @typedef {{sql: string, args: unknown[], session: Promise<Session | Error> | undefined}} Statement
 * @typedef {{statements: Statement[], outer: Recording | undefined}} Recording
 */

/** @type {AsyncLocalStorage<Recording | undefined>} */
const current = new AsyncLocalStorage();
/** @type {Set<Recording>} */
const open = new Set();
/**
 * What each connection has said of itself, and to whom. Anyone else's statement may change its search path, so that ends it.
 * @type {WeakMap<object, {recording: Recording, session: Promise<Session | Error>}>}
 */
const sessions = new WeakMap();
/** @type {WeakMap<object, Promise<unknown>>} Connections that have not answered yet. Their queries wait, in order. */
const asking = new WeakMap();
/** @type {WeakSet<object>} */
const patched = new WeakSet();

const MOST_STATEMENTS = 10_000;

const ASK_SESSION = "select current_database()::text as database, pg_is_in_recovery()::text as replica, to_json(current_schemas(false))::text as schemas";
// Others need no session: and no query may come between BEGIN and SET TRANSACTION, or work in a transaction that has failed.
const MAY_READ = /\b(select|table|values)\b/i;
const PRISMA = /^SELECT\b.*"[^"]+"\."[^"]+"\."[^"]+"/s;

let isPrismaApart = false;

/** @type {typeof import("./reads.js").recorder} */
export function recorder(pg, { prisma = [] } = {}) {
  patch(pg.Client.prototype, "query", recordingQuery);
  patch(pg.Client.prototype, "connect", keepingRecording);
  // A pool that has no free connection calls back in the context of whoever frees one.
  patch(pg.Pool.prototype, "connect", keepingRecording);
  const clients = [prisma].flat();
  if (clients.length > 0) isPrismaApart = clients.map(keepApart).every(Boolean);
  return record;
}

/** @type {import("./reads.js").Record} */
async function record(fn) {
  /** @type {Recording} */
  const recording = { statements: [], outer: current.getStore() };
  open.add(recording);
  let value;
  try {
    // Awaited here, since a query builder starts its query only then.
    value = await current.run(recording, async () => await fn());
  } finally {
    open.delete(recording);
  }
  if (recording.statements.length > MOST_STATEMENTS) throw new Error(`settle: a recording has run over ${MOST_STATEMENTS} statements`);
  return { value: value ?? null, reads: await Promise.all(recording.statements.map(readOf)) };
}

/** @param {Statement} statement @returns {Promise<Read>} */
async function readOf({ sql, args, session }) {
  const found = await session;
  if (found instanceof Error) throw new Error("settle: the connection did not tell what it is connected to", { cause: found });
  if (found?.replica) throw new Error("settle: a recording has read from a replica, which may be behind; use the primary");
  return found ? { sql, args, database: found.database, search_path: found.search_path } : { sql, args };
}

/** @param {any} target @param {string} name @param {(original: Function) => Function} wrap */
function patch(target, name, wrap) {
  if (patched.has(target[name])) return;
  target[name] = wrap(target[name]);
  patched.add(target[name]);
}

/** @param {unknown} callback Anything else is returned as it is. */
function inThisRecording(callback) {
  if (typeof callback !== "function") return callback;
  const recording = current.getStore();
  /** @this {unknown} @param {unknown[]} args */
  return function (...args) {
    return current.run(recording, () => callback.apply(this, args));
  };
}

/** @param {Function} original */
function keepingRecording(original) {
  /** @this {unknown} @param {unknown[]} args */
  return function (...args) {
    return original.apply(this, open.size > 0 ? args.map(inThisRecording) : args);
  };
}

/** @param {Function} original */
function recordingQuery(original) {
  /** @this {object} @param {any} query @param {unknown[]} rest */
  return function (query, ...rest) {
    const source = query?.cursor ?? query; // a stream has a cursor
    const sql = typeof query === "string" ? query : String(source?.text ?? "(a query with no text)");
    const recordings = open.size > 0 ? recordingsFor(sql) : [];
    if (sessions.get(this)?.recording !== recordings[0]) sessions.delete(this);
    if (recordings.length > 0) {
      const values = Array.isArray(rest[0]) ? rest[0] : source?.values;
      const session = MAY_READ.test(sql) ? sessionOf(this, original, recordings[0]) : undefined;
      const statement = { sql, args: Array.isArray(values) ? values.map(argumentOf) : [], session };
      for (const { statements } of recordings) if (statements.length <= MOST_STATEMENTS) statements.push(statement);
    }
    const args = open.size > 0 ? [withCallbacksInThisRecording(query), ...rest.map(inThisRecording)] : [query, ...rest];
    const asked = asking.get(this);
    if (!asked) return original.apply(this, args);

    // pg warns of queries that queue on a connection.
    const result = asked.then(() => original.apply(this, args));
    if (typeof query?.submit === "function") return query;
    return query?.callback || rest.some(arg => typeof arg === "function") ? undefined : result;
  };
}

/** @param {any} query */
function withCallbacksInThisRecording(query) {
  if (typeof query?.submit !== "function") return query?.callback ? { ...query, callback: inThisRecording(query.callback) } : query;
  if (query.callback) query.callback = inThisRecording(query.callback);
  if (query.emit) query.emit = inThisRecording(query.emit);
  return query;
}

/** @param {string} sql */
function recordingsFor(sql) {
  // Prisma runs the findUnique calls of one tick together, in the context of the first caller.
  if (!isPrismaApart && PRISMA.test(sql)) return [...open];
  const recordings = [];
  for (let recording = current.getStore(); recording; recording = recording.outer) {
    if (open.has(recording)) recordings.push(recording);
  }
  return recordings;
}

/** @param {object} client @param {Function} query @param {Recording} recording Asks ahead of the statement. */
function sessionOf(client, query, recording) {
  const known = sessions.get(client);
  if (known) return known.session;
  const ask = () => query.call(client, ASK_SESSION);
  const session = Promise.resolve(asking.get(client)?.then(ask) ?? ask()).then(
    (/** @type {any} */ { rows: [row] }) => ({ database: row.database, search_path: JSON.parse(row.schemas).map(quoted).join(", "), replica: row.replica === "true" }),
    (/** @type {Error} */ error) => error,
  );
  sessions.set(client, { recording, session });
  asking.set(client, session);
  void session.then(() => asking.get(client) === session && asking.delete(client));
  return session;
}

/** @param {string} name */
function quoted(name) {
  return `"${name.replaceAll('"', '""')}"`;
}

/** @param {unknown} value @returns {unknown} What pg sends. An empty object tells Settle that this is not known. */
function argumentOf(value) {
  if (value == null) return null;
  if (typeof value !== "object") return String(value);
  if (Array.isArray(value)) return value.map(argumentOf);
  // With an offset, so that it is not taken for a time of no zone, which pg would send in the local one.
  return value instanceof Date && !Number.isNaN(value.getTime()) ? value.toISOString().replace("Z", "+00:00") : {};
}

/** @param {any} prisma Gives each recording a batch of its own. Returns false for a version that it does not know. */
function keepApart(prisma) {
  const loader = prisma?._requestHandler?.dataloader;
  if (typeof loader?.request !== "function" || typeof loader.options?.batchBy !== "function") return false;
  /** @type {WeakMap<Recording, any>} */
  const loaders = new WeakMap();
  patch(loader, "request", original => (/** @type {unknown} */ request) => {
    const recording = current.getStore();
    if (!recording) return original.call(loader, request);
    if (!loaders.has(recording)) loaders.set(recording, new loader.constructor(loader.options));
    return loaders.get(recording).request(request);
  });
  return true;
}
