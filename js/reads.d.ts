/** One statement that was run. */
export interface Read {
  sql: string;
  args: unknown[];
  database?: string;
  search_path?: string;
}

/** What a followed endpoint answers with, as JSON. A value of null says that the key has none. */
export interface Recorded<T> {
  value: T | null;
  reads: Read[];
}

/** Runs fn, and notes each statement that it runs. It rejects if fn does, or if fn has read from a replica. */
export type Record = <T>(fn: () => T) => Promise<Recorded<NonNullable<Awaited<T>>>>;

/** The module `pg`, as the app and its ORM have it. */
export interface Pg {
  Client: { prototype: object };
  Pool: { prototype: object };
}

export interface RecorderOptions {
  /**
   * All of the app's Prisma clients. Without them, each statement of Prisma's counts for
   * every recording that is open, which is right but has more rebuilt than need be.
   */
  prisma?: object | object[];
}

/** Hooks into pg. Call it once, at the start. */
export function recorder(pg: Pg, options?: RecorderOptions): Record;
