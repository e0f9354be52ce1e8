// TestTheModuleInNode runs these against a real server.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Settle } from "../../js/settle.js";

const url = process.env.SETTLE_URL;
const token = "the token";
const app = new Settle(url, { token });

const change = async (key) => app.get("doc", key, { after: await app.invalidate({ aggregate: "doc", key }) });

async function until(done) {
  for (const deadline = Date.now() + 30_000; !done(); await sleep(5)) assert.ok(Date.now() < deadline, `waited in vain for ${done}`);
}

function sign(seconds, ...prefixes) {
  const claims = { exp: Math.ceil(Date.now() / 1000) + seconds, prefixes };
  const body = [{ alg: "HS256" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${body}.${createHmac("sha256", "the secret").update(body).digest("base64url")}`;
}

// connect returns a client, and a record of its states, its streams and the updates that it is given.
function connect(t, options) {
  const seen = { states: [], streams: [], updates: [] };
  const settle = new Settle(url, {
    ...options,
    onState: (state) => seen.states.push(state),
    async fetch(address, init) {
      const response = await fetch(address, init);
      if (!address.includes("/watch")) return response;
      const stream = { isSilent: false };
      seen.streams.push(stream);
      const lossy = new TransformStream({ transform: (chunk, out) => stream.isSilent || out.enqueue(chunk) });
      return new Response(response.body.pipeThrough(lossy), response);
    },
  });
  t.after(() => settle.close());
  return { settle, seen, note: (update) => seen.updates.push(update.key) };
}

test("every way to read gives the same value", async (t) => {
  const { settle } = connect(t, { token });
  for (const [key, value] of [["text", "é\n\ndata: 1"], ["bytes", Uint8Array.of(255, 0)], ["gone", undefined]]) {
    const watched = await new Promise((resolve) => settle.watch("doc", key, resolve));
    for (const got of [watched, await settle.get("doc", key), ...(await settle.getMany([["doc", key]]))]) {
      assert.deepEqual([got.value, got.absent, got.version, got.builtAt], [value, key === "gone", watched.version, watched.builtAt]);
    }
  }
  for (const key of ["a/../b?c#%", "..", ""]) assert.equal((await settle.get("doc", key, { fresh: true })).value.key, key);
});

test("a read waits for its own write, and an error has its type", async () => {
  const before = await app.get("doc", "own");
  assert.ok((await change("own")).version > before.version);
  await app.invalidate([{ aggregate: "doc", key: "own" }]);
  assert.equal((await app.get("doc", "own", { settled: true, wait: 20_000 })).stale, false);

  await assert.rejects(app.get("nothing"), { name: "SettleError", status: 404, type: "urn:settle:unknown-aggregate" });
  const [failed, read] = await app.getMany([["nothing"], ["doc", "own"]]);
  assert.deepEqual([failed.error.status, read.value.key], [404, "own"]);
});

test("reads and watches tell of a value that is unproved", async (t) => {
  const { settle } = connect(t, { token });
  const proved = await settle.get("doc", "proved");
  assert.ok(proved.unproved === undefined && proved.asOf > Date.now() - 60_000);

  const ofKey = await new Promise((onDoubt) => settle.watch("orphan", "a", () => {}, { onDoubt }));
  const ofPrefix = await new Promise((onDoubt) => settle.watchPrefix("orphan", "", () => {}, { onDoubt }));
  assert.deepEqual([ofKey.cause, ofPrefix.cause, ofKey.since instanceof Date], ["upstream", "upstream", true]);
  for (const got of [await settle.get("orphan", "a"), ...(await settle.getMany([["orphan", "a"]]))]) {
    assert.ok(got.stale && got.asOf < Date.now());
    assert.match(got.unproved, /its source gone/);
  }
});

test("a watch is told when its doubt has ended", async (t) => {
  const events = ["ready", "stale", "fresh"].map((name) => `event: ${name}\ndata: {"aggregate": "doc", "cause": "gap"}\n\n`);
  const start = (out) => out.enqueue(new TextEncoder().encode(events.join("")));
  const settle = new Settle(url, { fetch: async () => new Response(new ReadableStream({ start })), silence: 1000 });
  t.after(() => settle.close());
  const causes = [];
  settle.watch("doc", "a", () => {}, { onDoubt: (doubt) => causes.push(doubt?.cause) });
  await until(() => causes.length >= 2);
  assert.deepEqual(causes.slice(0, 2), ["gap", undefined]);
});

test("300 keys share one connection, and the next carries only what changed", async (t) => {
  const { settle, seen, note } = connect(t, { token });
  const keys = Array.from({ length: 300 }, (_, n) => `many/${n}`);
  await app.getMany(keys.map((key) => ["doc", key]), { wait: 30_000 });
  const stops = keys.map((key) => settle.watch("doc", key, note));
  await until(() => seen.updates.length === keys.length);
  assert.equal((await new Promise((resolve) => settle.watch("doc", "many/1", resolve))).value.key, "many/1");
  assert.equal(seen.streams.length, 1);

  seen.streams[0].isSilent = true;
  stops[7]();
  await Promise.all([change("many/7"), change("many/299")]);
  await until(() => seen.updates.length > keys.length);
  await change("many/0");
  await until(() => seen.updates.includes("many/0", keys.length));
  assert.deepEqual(seen.updates.slice(keys.length), ["many/299", "many/0"]);
});

test("a silent connection is replaced, and a prefix catches up", async (t) => {
  const { settle, seen, note } = connect(t, { token, silence: 1000 });
  let resets = 0;
  settle.watchPrefix("doc", "org7/", note, { onReset: () => resets++ });
  await until(() => settle.state === "live");
  seen.streams.at(-1).isSilent = true;
  await change("org8/a");
  await change("org7/a");
  await until(() => seen.updates.length > 0 && seen.states.lastIndexOf("live") > seen.states.indexOf("live"));
  assert.ok(seen.states.includes("offline"));
  assert.deepEqual([seen.updates, resets], [["org7/a"], 1]);
});

test("a grant is renewed when it expires, with no break", async (t) => {
  let grants = 0;
  const { settle, seen, note } = connect(t, { grant: () => sign(grants++ ? 3600 : 2, "doc/ann/") });
  settle.watch("doc", "ann/a", note);
  await until(() => seen.streams.length === 2);
  await change("ann/a");
  await until(() => seen.updates.length === 2);
  assert.deepEqual([seen.states, grants], [["connecting", "live"], 2]);
});

test("a new right is fetched, and a refused watch ends alone", async (t) => {
  const rights = ["doc/bob/"];
  const { settle, seen, note } = connect(t, { grant: () => sign(3600, ...rights) });
  await settle.get("doc", "bob/a");
  rights.push("doc/team/");
  assert.equal((await settle.get("doc", "team/a")).value.key, "team/a");

  rights.push("doc/club/");
  settle.watch("doc", "club/a", note);
  const refusal = await new Promise((onError) => settle.watch("doc", "eve/a", note, { onError }));
  assert.equal(refusal.type, "urn:settle:forbidden");
  await until(() => seen.updates.length > 0);
  assert.deepEqual(seen.updates, ["club/a"]);
});

for (const [name, end] of Object.entries({ LF: "\n", CRLF: "\r\n", CR: "\r" })) {
  for (const size of [1, 1000]) {
    test(`a stream whose lines end in ${name} is read in chunks of ${size} bytes`, async (t) => {
      const lines = ["\uFEFFevent: ready", "data", "", "event:rebuilt", 'data: {"aggregate": "doc", "key": "é",', 'data: "value": 7}', "", ""];
      const bytes = new TextEncoder().encode(lines.join(end));
      const start = (out) => {
        for (let at = 0; at < bytes.length; at += size) out.enqueue(bytes.slice(at, at + size));
      };
      const settle = new Settle(url, { silence: 1000, fetch: async () => new Response(new ReadableStream({ start })) });
      t.after(() => settle.close());
      const values = [];
      settle.watch("doc", "é", (update) => values.push(update.value));
      await until(() => values.length > 0);
      assert.deepEqual([values, settle.state], [[7], "live"]);
    });
  }
}
