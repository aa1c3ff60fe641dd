// The public types of anybolt-client.

/** A hook may return a promise, which is awaited. Any other result is ignored. */
type Result = unknown;

export type FailKind = "retry" | "never" | "unavailable";
export type LogLevel = "trace" | "debug" | "info" | "warn" | "error";
export type Logger = Record<LogLevel, (...parts: unknown[]) => void>;
export type Inputs = Tuple | Batch | Iterable<Tuple | Batch>;

export interface Grouping {
  type: string;
  fields?: string[];
}

/** Storm's topology context. */
export interface Context {
  taskid: number;
  componentid: string;
  "task->component": Record<string, string>;
  streams: string[];
  "stream->outputfields": Record<string, string[]>;
  "stream->target->grouping": Record<string, Record<string, Grouping>>;
  "source->stream->grouping": Record<string, Record<string, Grouping>>;
  "source->stream->fields": Record<string, Record<string, string[]>>;
}

export interface EmitOptions {
  stream?: string;
  directTask?: number;
  /** Makes the emit return a promise of the tasks that the tuple went to. */
  needTaskIds?: boolean;
}

export interface SpoutEmitOptions extends EmitOptions {
  /** Tracks the tuple. Any value but null: it stays in this process. */
  id?: unknown;
}

export interface BoltEmitOptions extends EmitOptions {
  /** In place of the usual anchor. `[]` gives none. */
  anchors?: Inputs;
  /** Makes the tuple a root that the host retries, answered by `emitAcked`. */
  id?: unknown;
}

export interface ColumnOptions {
  stream?: string;
  /** One task for all rows, or one for each. */
  directTask?: number | ArrayLike<number>;
}

export interface SpoutColumnOptions extends ColumnOptions {
  ids?: ArrayLike<unknown>;
}

export interface BoltColumnOptions extends ColumnOptions {
  /** For each row, the index of its input in the batch. By default, row i has input i. */
  parents?: ArrayLike<number>;
  /** Anchors every row to all of these. */
  anchors?: Inputs;
}

export interface FailOptions {
  /** By default, what the reason's class says, or else "retry". */
  kind?: FailKind;
  /** Whether each tuple failed on its own account. By default, true for one tuple. */
  alone?: boolean;
}

export interface RejectOptions {
  id?: unknown;
  reason: unknown;
  stream?: string;
}

interface Emit<Options> {
  (values: readonly unknown[], options: Options & { needTaskIds: true }): Promise<number[]>;
  (values: readonly unknown[], options?: Options): void;
}

declare class Input {
  protected constructor();
  readonly component: string;
  readonly stream: string;
  /** The task that sent it. */
  readonly task: number;
  readonly fields: readonly string[];
  /** Emits a tuple that is anchored to all of this. */
  emit: Emit<BoltEmitOptions>;
  emitColumns(columns: readonly ArrayLike<unknown>[], options?: BoltColumnOptions): void;
  ack(): void;
  /** `reason` is text or an error. */
  fail(reason?: unknown, options?: FailOptions): void;
  /** Starts the time-out again. */
  extend(): void;
}

export class Tuple extends Input {
  /** Unique in this process. */
  readonly id: number;
  readonly values: any[];
  /** A value, by its field's name or position. */
  get(field: string | number): any;
  toObject(): Record<string, any>;
}

/** Tuples of one stream that came together. */
export class Batch extends Input {
  readonly length: number;
  readonly columns: any[][];
  /** In an exact sink, the number of the first row. Each further row has the next. */
  readonly number: number | null;
  /** In an exact sink, the number of the tuple before the first row. */
  readonly after: number | null;
  /** The rows above a sink's own number. Throws OutOfOrder if they would leave a gap. */
  unwritten(ownNumber: number): Batch;
  column(field: string | number): any[];
  at(index: number): Tuple;
  slice(start?: number, stop?: number): Batch;
  [Symbol.iterator](): Iterator<Tuple>;
}

export type StateKey = null | boolean | number | bigint | string | Uint8Array | readonly StateKey[];

/** A task's durable map. Keys are compared by value. */
export interface State extends Iterable<[any, any]> {
  /** Counts the keys each time. */
  readonly size: number;
  has(key: StateKey): boolean;
  /** Changes in place to the result are saved, until the current call ends. */
  get(key: StateKey): any;
  /** With `ttl`, the key expires after that many seconds. */
  set(key: StateKey, value: unknown, options?: { ttl?: number }): this;
  delete(key: StateKey): boolean;
  clear(): void;
  keys(): IterableIterator<any>;
  values(): IterableIterator<any>;
  entries(): IterableIterator<[any, any]>;
}

/** One key's state, as a function's second argument. It is good until the call ends. */
export interface Cell<Value = any> {
  /** Undefined if there is none. Changes in place are saved. Null or undefined clears the cell. */
  value: Value | undefined;
  clear(): void;
  /** Forgets the key this long from now, or never. It holds until the next `expire` or `clear`. */
  expire(seconds: number | null): void;
}

/** A function's third argument: the options in `with`, and the set-up's result under its name. */
export type Given<Options = Record<string, any>> = Options & {
  /** Fires when an async call times out. */
  readonly signal: AbortSignal;
};

/** A bolt as a function. It returns one tuple or nothing, or yields many, and may be async. */
export type BoltFunction<Row = Record<string, any>, Value = any, Options = Record<string, any>> = (
  row: Row,
  state: Cell<Value>,
  given: Given<Options>,
) => unknown;

export interface StateDirectory {
  /** It changes whenever all state is discarded. */
  readonly id: string;
  /** The user asked for that, with `--fresh`. */
  readonly fresh: boolean;
}

declare class Component {
  /** Serves the host. Each task gets its own instance, made with these parameters. */
  static run<P extends unknown[]>(
    this: new (...parameters: P) => Component,
    ...parameters: P
  ): void;
  readonly conf: Record<string, any>;
  readonly context: Context;
  readonly taskId: number;
  readonly componentName: string;
  readonly state: State;
  readonly logger: Logger;
  /** Null if the topology has no `state:`. */
  stateDirectory(): StateDirectory | null;
  log(message: unknown, level?: LogLevel): void;
  reportError(error: unknown): void;
  reportMetric(name: string, value: unknown): void;
  /** Ends the whole run with status 1. */
  abortRun(reason: unknown): never;

  initialize?(conf: Record<string, any>, context: Context): Result;
  /** Called once, at an orderly end. */
  cleanup?(): Result;
}

export type { Component };

export class Bolt extends Component {
  /** Acks an input when its call ends well. */
  autoAck: boolean;
  /** Anchors `this.emit` to the input of the current call. */
  autoAnchor: boolean;
  /** Fails an input when its call throws. If false, the process exits. */
  autoFail: boolean;
  /** The most calls in flight in this process. */
  concurrency: number;
  /** In `cleanup`: the input has finished, and this is no mere stop. */
  readonly inputEnded: boolean;

  emit: Emit<BoltEmitOptions>;
  emitColumns(columns: readonly ArrayLike<unknown>[], options?: BoltColumnOptions): void;
  ack(inputs: Inputs): void;
  fail(inputs: Inputs, reason?: unknown, options?: FailOptions): void;
  extend(inputs: Inputs): void;

  process?(tuple: Tuple): Result;
  /** In place of `process`. */
  processColumns?(batch: Batch): Result;
  processTick?(tick: Tuple): Result;
  /** No more input comes until what the bolt holds is settled. */
  flush?(): Result;
  /** In a coordinated bolt: all tuples of the request have been acked. */
  finishRequest?(requestId: any, tuple: Tuple): Result;
  abortRequest?(requestId: any, tuple: Tuple): Result;
  emitAcked?(id: any): Result;
  emitFailed?(id: any, reason: string): Result;
}

/** It covers `start` up to, but not including, `end`. */
export interface Window<Value = any, Edge = number> {
  key: any;
  start: Edge;
  end: Edge;
  value: Value;
  /** The run's end closed it early. */
  partial: boolean;
}

/** Folds each tuple into its windows and acks it. Settings are read after `initialize`. */
export class WindowBolt<Value = any, Edge extends number | bigint = number> extends Bolt {
  by: "clock" | "count" | "time";
  /** In seconds, in tuples, or in the unit of the time field. A BigInt makes the edges BigInts. */
  size: Edge;
  /** How far apart windows start. By default `size`, so that they do not overlap. */
  slide: Edge | null;
  timeField: string;
  /** How far a tuple's time may lag behind the latest from its origin. */
  lateness: Edge;
  /** An origin that is silent for this long, while others send, is not waited for. */
  idleSecs: number;

  keyOf(tuple: Tuple): StateKey;
  /** A number, digits, ISO 8601 text, or a `Date`, which counts as Unix seconds. */
  timeOf(tuple: Tuple): number | bigint | string | Date;
  initial(): Value;
  /** Returns the window's new value. It cannot be async. */
  fold(value: Value, tuple: Tuple): Value;
  /** What this emits leaves only if it ends well. The host then keeps and retries it. */
  closeWindow(window: Window<Value, Edge>): Result;
  /** By default, emits the tuple on the stream `late`, or fails it if no bolt reads that. */
  processLate(tuple: Tuple): Result;
  process(tuple: Tuple): Result;
  emitAcked(id: any): Result;
}

/** What the host knew of an exact sink's task when its process started. */
export interface SinkRecord {
  /** The name under which it stores its number. */
  readonly id: string;
  /** The tuples up to this number are written, or are dead letters. */
  readonly acked: number;
  /** It has never been sent one past this. */
  readonly last: number;
  /** It has stored this number, so a store with a lower one has lost rows. */
  readonly written?: number;
}

/** A number may come as a BigInt or as digits. Null or undefined says that none is stored. */
export type StoredNumber = number | bigint | string | null | undefined;

/** Writes each tuple once. Override the first three methods, or else `processColumns`. */
export class ExactSink<Handle = any> extends Bolt {
  /**
   * Calls `work` and awaits it, with other writers shut out. Commits, or rolls back and throws.
   * `work` returns a promise only if `storedNumber` or `store` does, and hands both its argument.
   */
  transaction(work: (handle?: Handle) => void | Promise<void>): Result;
  /** Reads the number that `store` last stored under this name. */
  storedNumber(name: string, handle: Handle): StoredNumber | PromiseLike<StoredNumber>;
  /** Writes the rows, and the number under this name. */
  store(batch: Batch, name: string, number: number, handle: Handle): Result;
  /** False makes this an ordinary bolt. It is asked before `initialize`, and cannot be async. */
  wantsNumbers(conf: Record<string, any>): boolean;
  /** Null if tuples come without numbers, as they do without `state:`. */
  sink(): SinkRecord | null;
  processColumns(batch: Batch): Result;
}

export class Spout extends Component {
  /** Says that `state` is the spout's position. The host then tracks and retries every tuple. */
  keepsPosition?: boolean;
  /** Calls back once the emits so far, and the position at the end of this call, count. */
  whenSaved(callback: () => Result): void;
  emit: Emit<SpoutEmitOptions>;
  emitColumns(columns: readonly ArrayLike<unknown>[], options?: SpoutColumnOptions): void;
  /** Sends a tuple to the dead letters. It is then acked. */
  reject(values: readonly unknown[], options: RejectOptions): void;
  /** Says that the source has ended. The host is told whenever a call then emits nothing. */
  done(): void;

  nextTuple?(): Result;
  /** In place of `nextTuple`: emits up to `count` rows. */
  nextColumns?(count: number): Result;
  ack?(id: any): Result;
  /** In place of `ack`. */
  ackMany?(ids: any[]): Result;
  fail?(id: any, reason?: string): Result;
  activate?(): Result;
  deactivate?(): Result;
}

/** Thrown by a bolt whose input can never succeed. A batch is retried in parts, to find the row. */
export class NeverRetry extends Error {}

/** Thrown by a bolt when something that it needs is down. */
export class Unavailable extends Error {}

/** Fails an exact sink's tuples so that they come again in order, with no retry counted. */
export class OutOfOrder extends Error {}

/** A custom type that has no codec here. */
export class ExtType {
  constructor(code: number, data: Uint8Array);
  code: number;
  data: Uint8Array;
}

export interface Codec<T> {
  type: abstract new (...parameters: any[]) => T;
  encode(value: T): Uint8Array;
  decode(data: Uint8Array): T;
}

/** Gives a name in `topology.serializations` its class. */
export function registerCodec<T>(name: string, codec: Codec<T>): void;
