export type Key = string | number;

/** "idle" while nothing is watched. "live" once no change can be missed. */
export type State = "idle" | "connecting" | "live" | "offline";

export interface Options {
  /** The server's token. Never give it to a browser. */
  token?: string;
  /** Fetches a grant from your app: at first, when the last one expires, and when that is turned down. */
  grant?: () => string | Promise<string>;
  /** Called when the state changes, with the cause of "offline". */
  onState?: (state: State, error?: Error) => void;
  /** After how many milliseconds without a byte the connection counts as lost: 40,000. The server sends one every 15,000. */
  silence?: number;
  /** Replaces the global fetch, say to add cookies or headers. */
  fetch?: typeof fetch;
}

export interface ReadOptions {
  /** Wait for a value built after the invalidation with this receipt. */
  after?: string;
  /** Wait for all invalidations that have reached the aggregate. */
  fresh?: boolean;
  /** Wait also for those still on their way from routes, outboxes and followed databases. */
  settled?: boolean;
  /** The longest wait in milliseconds: 10,000. */
  wait?: number;
  signal?: AbortSignal;
}

export interface Version<T> {
  aggregate: string;
  key: string;
  /** Rises whenever the value changes. */
  version: number;
  builtAt: Date;
  /** The handler found no value. */
  absent: boolean;
  /** Parsed JSON, a string for other text, a Uint8Array for other bytes, or undefined if absent. */
  value: T | undefined;
}

export interface Entry<T = unknown> extends Version<T> {
  /** An invalidation waits for its rebuild, or the value is unproved. */
  stale: boolean;
  /** The value reflects every change that committed before this. */
  asOf: Date;
  /** Why Settle cannot show that the value has every change older than max_lag, if it cannot. */
  unproved?: string;
  error?: undefined;
}

export interface Failure {
  aggregate: string;
  key: string;
  error: SettleError;
}

export interface Update<T = unknown> extends Version<T> {
  reason?: string;
  /** How many invalidations the rebuild folded. */
  events?: number;
}

export interface Invalidation {
  aggregate?: string;
  key?: Key;
  prefix?: Key;
  tag?: string;
  all?: boolean;
  reason?: string;
  /** Skip the debounce and any retry delay. */
  now?: boolean;
}

/** Why what is watched may lack changes. */
export interface Doubt {
  aggregate: string;
  /** Set if it is not about the whole aggregate. */
  key?: string;
  reason: string;
  /** Stable, such as "gap" or "behind". */
  cause: string;
  /** Changes from then on may be missing. */
  since?: Date;
}

export interface WatchOptions {
  /** Called when what is watched becomes unproved, and with undefined when it is proved again. */
  onDoubt?: (doubt: Doubt | undefined) => void;
  /** The server refused this watch, which has ended. Other watches go on. By default the error is logged. */
  onError?: (error: SettleError) => void;
}

export interface PrefixOptions extends WatchOptions {
  /** Read what you show now: the watch has just begun, or has missed updates. */
  onReset?: () => void;
}

/** An error that the server answered with. */
export class SettleError extends Error {
  constructor(problem: { type: string; status: number; detail: string });
  /** Stable, such as "urn:settle:timeout". */
  type: string;
  status: number;
}

export class Settle {
  /** url is where the API is mounted, without "/v1". */
  constructor(url: string | URL, options?: Options);

  readonly state: State;

  get<T = unknown>(aggregate: string, key?: Key, options?: ReadOptions): Promise<Entry<T>>;

  /** Returns a result for each key, in order. */
  getMany<T = unknown>(
    keys: ReadonlyArray<readonly [aggregate: string, key?: Key]>,
    options?: ReadOptions,
  ): Promise<Array<Entry<T> | Failure>>;

  /** Returns the receipt, or one for each invalidation. It needs the token. */
  invalidate(invalidation: Invalidation, options?: { signal?: AbortSignal }): Promise<string>;
  invalidate(invalidations: Invalidation[], options?: { signal?: AbortSignal }): Promise<string[]>;

  /** Reports a key's value and then each change, until the returned function is called. */
  watch<T = unknown>(aggregate: string, key: Key, onUpdate: (update: Update<T>) => void, options?: WatchOptions): () => void;

  /** Reports each change of a key that begins with prefix, until the returned function is called. */
  watchPrefix<T = unknown>(aggregate: string, prefix: string, onUpdate: (update: Update<T>) => void, options?: PrefixOptions): () => void;

  /** Replaces the connection at once, for when you know that the network has changed. */
  reconnect(): void;

  /** Ends every watch. */
  close(): void;
}
