// The interfaces between the client's parts.

import type { Run } from "./outbox.js";
import type { Unread } from "./unread.js";

/** A checked copy of a value, in a format's own terms, that user code cannot change. */
export type Sealed = unknown;

/** A message as SPEC.md shapes it. */
export type Message = Record<string, any>;

/** JSON or msgpack. */
export interface Format {
  /** Grows by at least the encoded size of each value sealed. Callers reset it. */
  bytes: number;
  /** Throws if the value cannot be carried. */
  seal(value: unknown): Sealed;
  /** A fresh copy of the value. */
  open(sealed: Sealed): any;
  list(items: Sealed[]): Sealed;
  sizeOf(sealed: Sealed): number;
  /** One classic message, from plain keys and keys that are sealed already. */
  message(head: Message, sealed?: Record<string, Sealed>): string | Buffer;
  join(messages: any[]): Buffer;
  /** Takes one classic message, if a whole one has come. */
  take(unread: Unread): any;
  /** Finishes decoding a part of what `take` returned. */
  revive(taken: unknown): any;
}

export interface StateChanges {
  keys: Sealed[];
  values: Sealed[];
  expires: (number | null)[];
  deleted: Sealed[];
}

/** Turns a dialect's bytes into the batch dialect's frames, and back. No I/O. */
export interface Dialect {
  format: Format;
  /** Whether a bolt may emit roots of its own. */
  tracksBoltEmits: boolean;
  /** Takes all whole frames. One that is `silent` is owed no sync. */
  read(unread: Unread): Message[];
  /** Lists a column of a frame that `read` returned. Each value still needs `revive`. */
  column(column: any): any[];
  emit(run: Run): void;
  state(task: number, changes: StateChanges): void;
  /** Any other frame, from plain keys and keys that are sealed already. */
  send(frame: Message, sealed?: Record<string, Sealed>): void;
  /** The bytes of all that was sent since the last call. */
  drain(): Buffer;
}

/** A stream of bytes to and from the host. */
export interface Link {
  start(onData: (chunk: Buffer) => void, onEnd: (error?: Error) => void): void;
  write(bytes: Buffer): void;
  /** Set while written bytes wait for the host to take them. */
  backlog?: Promise<void>;
  pause(): void;
  resume(): void;
  close(): void;
}

/** What the handshake settled. */
export interface Terms {
  conf: Record<string, any>;
  context: import("./api").Context;
  tasks: number[];
  accepted: boolean;
  state: boolean;
  /** Whether this process marks steps. */
  steps: boolean;
  /** Whether the host sends watermarks. */
  eventTime: boolean;
  directory: import("./api").StateDirectory | null;
  /** By task id, if this process is an exact sink. */
  sinks: Record<string, import("./api").SinkRecord> | null;
  maxFrameBytes: number;
}
