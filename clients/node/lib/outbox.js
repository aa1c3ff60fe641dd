"use strict";
// Gathers what user code sends, and hands it to the dialect in a safe order. No I/O.

const { inspect } = require("node:util");
const { BadValue, badValueAt } = require("./errors.js");
const { addToRanges } = require("./ranges.js");
const { Step } = require("./step.js");
const { TimeReport } = require("./time-report.js");

/** @import { Dialect, Message, Sealed, Terms } from "./wire" */
/** @import { Store } from "./store.js" */

/**
 * @typedef {object} Stream
 * @property {string} name
 * @property {string[]} fields
 * @property {Stream[]} conflicts The streams that may reach the same task as this one.
 * @property {Run | null} run The run that may still grow.
 *
 * @typedef {number | number[]} Parents One serial, several, or 0 for none.
 *
 * @typedef {object} Routing
 * @property {string} [stream]
 * @property {number} [directTask]
 * @property {boolean} [needTaskIds]
 * @property {string} [reject]
 *
 * @typedef {object} SealedRow A row that is checked and copied, and can be sent later.
 * @property {Stream} stream
 * @property {Sealed[]} values
 * @property {number} bytes
 * @property {Routing} routing
 *
 * @typedef {object} HeldRows The same for many rows of the default stream, with no object for each.
 * @property {number} count
 * @property {Sealed[]} values Row after row.
 * @property {number[]} sizes
 */

/** What a frame needs beside its rows. */
const ENVELOPE_BYTES = 256;
/** What a row needs beside its values: a parent, a size, a repeat and a direct task. */
const ROW_BYTES = 16;
const RANGE_BYTES = 18;
const FULL_BYTES = 4 << 20;
/** @type {Routing} */
const PLAIN = Object.freeze({});

/** @param {Parents} parents */
const isUnanchored = (parents) => (typeof parents === "number" ? parents : parents.length) === 0;

/** Rows that leave as one emit frame. */
class Run {
  count = 0;
  bytes = 0;
  /** @type {number[]} */
  parents = [];
  /** @type {number[]} */
  sizes = [];
  /** @type {number[]} */
  repeats = [];
  /** @type {number[]} */
  direct = [];
  /** @type {Parents} */
  #lastParents = -1;
  /** While each row has the input after the last one's, rows are only counted, not listed. */
  #unlisted = 0;

  /**
   * @param {number} task
   * @param {Stream} stream
   * @param {number} width
   * @param {number} first The first row's serial, or 0 if the rows are not tracked.
   * @param {Routing} routing
   */
  constructor(task, stream, width, first, routing) {
    this.task = task;
    this.stream = stream;
    /** @type {Sealed[][]} */
    this.columns = Array.from({ length: width }, () => []);
    this.first = first;
    this.reject = routing.reject;
    this.needTaskIds = Boolean(routing.needTaskIds) && routing.directTask === undefined;
  }

  /** @param {Parents} parents */
  repeatsLast(parents) {
    const last = this.#lastParents;
    if (parents === last) return true;
    if (typeof parents === "number" || typeof last === "number") return false;
    return parents.length === last.length && parents.every((serial, i) => serial === last[i]);
  }

  /** @param {Parents} parents Those of the next row. */
  anchor(parents) {
    if (this.#unlisted > 0) this.listAnchors();
    if (this.repeatsLast(parents)) {
      this.repeats[this.repeats.length - 1]++;
      return;
    }
    const before = this.parents.length;
    if (typeof parents !== "number") for (const serial of parents) this.parents.push(serial);
    else if (parents !== 0) this.parents.push(parents);
    this.sizes.push(this.parents.length - before);
    this.repeats.push(1);
    this.#lastParents = parents;
  }

  /**
   * Adds all the rows of one input at once.
   * @param {Sealed[]} values Row after row.
   * @param {number} count
   * @param {number} parent
   * @param {number} bytes
   */
  append(values, count, parent, bytes) {
    const { columns } = this;
    for (let row = 0, at = 0; row < count; row++) {
      for (let field = 0; field < columns.length; field++) columns[field].push(values[at++]);
    }
    const isOneForOne = count === 1 && this.count === 1 + this.#unlisted;
    if (isOneForOne && parent === this.parents[0] + this.count) {
      this.#unlisted++;
    } else {
      this.listAnchors();
      this.#list(parent, count);
    }
    this.#lastParents = parent;
    this.count += count;
    this.bytes += bytes;
  }

  /** Makes the lists cover all rows. Until then they may end early, if row i has input i. */
  listAnchors() {
    for (let row = 1; row <= this.#unlisted; row++) this.#list(this.parents[0] + row, 1);
    this.#unlisted = 0;
  }

  /**
   * @param {number} parent
   * @param {number} rows
   */
  #list(parent, rows) {
    this.parents.push(parent);
    this.sizes.push(1);
    this.repeats.push(rows);
  }
}

/** @param {import("./api").Context} context */
function declaredStreams(context) {
  /** @type {Map<string, Stream>} */
  const streams = new Map();
  for (const [name, fields] of Object.entries(context["stream->outputfields"] ?? {})) {
    streams.set(name, { name, fields, conflicts: [], run: null });
  }
  const targets = new Map(Object.entries(context["stream->target->grouping"] ?? {}));
  const targetsOf = (/** @type {Stream} */ { name }) => Object.keys(targets.get(name) ?? {});
  for (const stream of streams.values()) {
    const own = new Set(targetsOf(stream));
    stream.conflicts = [...streams.values()].filter(
      (other) => own.size === 0 || targetsOf(other).some((target) => own.has(target)),
    );
  }
  return streams;
}

class Outbox {
  #dialect;
  #format;
  #streams;
  #default;
  #onFirst;
  #onFull;
  #sendsState;
  #waiting = false;
  #bytes = 0;
  /** @type {Sealed[]} */
  #row = [];
  /** @type {Run[]} */
  #runs = [];
  /** @type {Store[]} */
  #stores = [];
  /** @type {Message[]} */
  #verdicts = [];
  /** @type {number[]} */
  #acks = [];
  #syncs = 0;

  /**
   * @param {Dialect} dialect
   * @param {Terms} terms
   * @param {() => void} onFirst Called when something starts to wait for `drain`.
   * @param {() => void} onFull Called when much is waiting.
   */
  constructor(dialect, terms, onFirst, onFull) {
    this.#dialect = dialect;
    this.#format = dialect.format;
    this.#streams = declaredStreams(terms.context);
    this.#default = this.#streams.get("default");
    this.#onFirst = onFirst;
    this.#onFull = onFull;
    this.#sendsState = terms.state;
    /** The most that one frame's content may measure. */
    this.room = terms.maxFrameBytes - ENVELOPE_BYTES;
    /** Null unless this process marks steps. */
    this.step = terms.steps ? new Step(() => this.#wake()) : null;
    this.times = new TimeReport(this.room);
  }

  /**
   * Adds one row, or throws a BadValue and adds nothing.
   * @param {number} task
   * @param {readonly unknown[]} values
   * @param {Parents} parents
   * @param {number} serial 0 if the row is not tracked.
   * @param {Routing} routing
   */
  emit(task, values, parents, serial, routing) {
    const stream = this.#streamFor(values, routing);
    const bytes = this.#seal(values, stream, this.#row, 0);
    this.#add(task, stream, this.#row, 0, values.length, bytes, parents, serial, routing);
  }

  /**
   * Throws what `emit` would throw for this row, and sends nothing.
   * @param {readonly unknown[]} values
   * @param {Routing} routing
   * @returns {SealedRow}
   */
  seal(values, routing) {
    const stream = this.#streamFor(values, routing);
    const bytes = this.#seal(values, stream, this.#row, 0);
    const { directTask, needTaskIds, reject } = routing;
    const sealed = this.#row.slice(0, values.length);
    return { stream, values: sealed, bytes, routing: { directTask, needTaskIds, reject } };
  }

  /**
   * @param {number} task
   * @param {SealedRow} row
   * @param {Parents} parents
   * @param {number} serial
   */
  emitSealed(task, { stream, values, bytes, routing }, parents, serial) {
    this.#add(task, stream, values, 0, values.length, bytes, parents, serial, routing);
  }

  /**
   * Checks and copies a row of the default stream, and sends nothing.
   * @param {HeldRows} held
   * @param {readonly unknown[]} values
   */
  hold(held, values) {
    const stream = this.#streamFor(values, PLAIN);
    held.sizes[held.count] = this.#seal(values, stream, held.values, held.count * values.length);
    held.count++;
  }

  /**
   * @param {number} task
   * @param {HeldRows} held
   * @param {number} parent
   */
  emitHeld(task, { values, sizes, count }, parent) {
    const stream = /** @type {Stream} */ (this.#default);
    if (count === 0) return;
    const { run, fields } = stream;
    let bytes = count * ROW_BYTES;
    for (let row = 0; row < count; row++) bytes += sizes[row];
    // Only a function holds rows, so any run is of anchored rows like these.
    if (run?.task === task && run.bytes + bytes <= this.room) {
      run.append(values, count, parent, bytes);
      if ((this.#bytes += bytes) > FULL_BYTES) this.#onFull();
      return;
    }
    for (let row = 0, width = fields.length; row < count; row++) {
      this.#add(task, stream, values, row * width, width, sizes[row], parent, 0, PLAIN);
    }
  }

  /**
   * @param {number} task
   * @param {Stream} stream
   * @param {Sealed[]} values
   * @param {number} at Where the row starts in them.
   * @param {number} width
   * @param {number} valueBytes
   * @param {Parents} parents
   * @param {number} serial
   * @param {Routing} routing
   */
  #add(task, stream, values, at, width, valueBytes, parents, serial, routing) {
    const { directTask } = routing;
    const plain = !routing.needTaskIds && routing.reject === undefined;
    let { run } = stream;
    let bytes = ROW_BYTES + valueBytes;
    const setBytes = typeof parents === "number" ? 0 : 4 * parents.length;
    if (setBytes > 0 && !run?.repeatsLast(parents)) bytes += setBytes;
    if (
      run === null ||
      !plain ||
      run.task !== task ||
      run.bytes + bytes > this.room ||
      serial !== (run.first && run.first + run.count) ||
      (directTask === undefined) !== (run.direct.length === 0) ||
      // The host counts a frame towards the step only if none of its rows has anchors.
      (this.step !== null && isUnanchored(parents) !== (run.parents.length === 0))
    ) {
      run = new Run(task, stream, width, serial, routing);
      run.bytes = setBytes + 3 * (stream.name.length + (routing.reject?.length ?? 0));
      for (const other of stream.conflicts) other.run = null;
      stream.run = plain ? run : null;
      this.#runs.push(run);
    }
    for (let i = 0; i < width; i++) run.columns[i].push(values[at + i]);
    if (directTask !== undefined) run.direct.push(directTask);
    run.anchor(parents);
    run.count++;
    run.bytes += bytes;
    this.#wake();
    if ((this.#bytes += ROW_BYTES + valueBytes) > FULL_BYTES + 8 * setBytes) this.#onFull();
  }

  /**
   * @param {readonly unknown[]} values
   * @param {Routing} routing
   */
  #streamFor(values, { stream: name, directTask, reject }) {
    let stream = name === undefined || name === null ? this.#default : this.#streams.get(name);
    // A bolt that declares no stream may still have a dead letter.
    if (reject !== undefined) stream ??= { name: "default", fields: [], conflicts: [], run: null };
    if (stream === undefined) {
      const known = JSON.stringify([...this.#streams.keys()]);
      throw new BadValue(`stream "${name ?? "default"}" is not declared; the streams are ${known}`);
    }
    const isList = Array.isArray(values);
    if (!isList || (values.length !== stream.fields.length && reject === undefined)) {
      const came = isList ? `${values.length} values` : "no array of values";
      const fields = JSON.stringify(stream.fields);
      throw new BadValue(`stream "${stream.name}" has the fields ${fields}, but got ${came}`);
    }
    if (directTask !== undefined && (directTask >>> 0 !== directTask || directTask === 0)) {
      throw new BadValue(`directTask must be a task id, not ${String(directTask)}`);
    }
    return stream;
  }

  /**
   * Seals the values into a list, and returns at least their size.
   * @param {readonly unknown[]} values
   * @param {Stream} stream
   * @param {Sealed[]} into
   * @param {number} at
   */
  #seal(values, stream, into, at) {
    const format = this.#format;
    format.bytes = 0;
    let field = 0;
    try {
      for (; field < values.length; field++) into[at + field] = format.seal(values[field]);
      if (format.bytes <= this.room) return format.bytes;
      const sizes = values.map((_, i) => format.sizeOf(into[at + i]));
      field = sizes.indexOf(Math.max(...sizes));
      return this.checkSize(sizes.reduce((sum, size) => sum + size + 6, 0));
    } catch (error) {
      const name = stream.fields[field] ?? field;
      throw badValueAt(`field "${name}" of stream "${stream.name}"`, error);
    }
  }

  /** @param {number} size */
  checkSize(size) {
    if (size <= this.room) return size;
    const limit = this.room + ENVELOPE_BYTES;
    throw new BadValue(`${size} bytes do not fit in a frame, whose limit is ${limit} bytes`);
  }

  /**
   * Text that fills at most half a frame, even if JSON escapes all of it.
   * @param {string} text
   */
  clip(text) {
    return text.slice(0, this.room / 12).toWellFormed();
  }

  /**
   * A description in place of each value that cannot be sent, for a dead letter.
   * @param {unknown} values
   */
  printable(values) {
    const row = Array.isArray(values) ? Array.from(values) : [values];
    const share = this.room / 2 / row.length;
    return row.map((value) => {
      try {
        if (this.#format.sizeOf(this.#format.seal(value)) <= share) return value;
      } catch {
        // It is described below.
      }
      return inspect(value)
        .slice(0, share / 12)
        .toWellFormed();
    });
  }

  /** @param {number} serial */
  ack(serial) {
    addToRanges(this.#acks, serial);
    this.#wake();
  }

  /**
   * @param {{type: "fail" | "extend"} & Message} frame
   * @param {number[]} serials
   */
  verdict(frame, serials) {
    let last = this.#verdicts.at(-1);
    if (!last || Object.keys(frame).some((key) => frame[key] !== last?.[key])) {
      this.#verdicts.push((last = { ...frame, ranges: [] }));
    }
    for (const serial of serials) addToRanges(last.ranges, serial);
    this.#wake();
  }

  /** @param {Store} store One that has its first unsent change. */
  changed(store) {
    this.#stores.push(store);
    if (this.step !== null) this.step.begun = true;
    this.#wake();
  }

  sync() {
    this.#syncs++;
    this.#wake();
  }

  /** @param {Message} frame One that may overtake what is gathered. */
  send(frame) {
    this.#dialect.send(frame);
    this.#wake();
  }

  /**
   * @param {number} task
   * @param {string} name
   * @param {unknown} value
   */
  metric(task, name, value) {
    const params = this.#format.seal(value);
    this.checkSize(this.#format.sizeOf(params) + 3 * name.length);
    this.#dialect.send({ type: "metrics", task, name }, { params });
    this.#wake();
  }

  /**
   * Puts all that is gathered ahead of whatever comes next: emits, times, state, the end of the
   * step, verdicts, syncs. While the step cannot end, what must come with or after its end stays.
   */
  cut() {
    const dialect = this.#dialect;
    const { step } = this;
    for (const run of this.#runs.splice(0)) {
      run.stream.run = null;
      dialect.emit(run);
    }
    for (const frame of this.times.take()) dialect.send(frame);
    if (step?.pinned) {
      this.#sendVerdicts(this.#verdicts.filter(({ type }) => type === "extend"));
      this.#verdicts = this.#verdicts.filter(({ type }) => type !== "extend");
    } else {
      for (const store of this.#stores.splice(0)) {
        // Where the host keeps no state, windows still use it in memory.
        const parts = store.takeChanges();
        if (this.#sendsState) for (const changes of parts) dialect.state(store.task, changes);
      }
      if (step?.begun) dialect.send(step.end());
      this.#verdicts.push({ type: "ack", ranges: this.#acks.splice(0) });
      this.#sendVerdicts(this.#verdicts.splice(0));
    }
    if (this.#syncs > 0) dialect.send({ type: "sync", count: this.#syncs });
    this.#syncs = 0;
  }

  /** @param {Message[]} frames */
  #sendVerdicts(frames) {
    const most = 2 * Math.max(1, Math.floor(this.room / 2 / RANGE_BYTES));
    for (const frame of frames) {
      for (let at = 0; at < frame.ranges.length; at += most) {
        this.#dialect.send({ ...frame, ranges: frame.ranges.slice(at, at + most) });
      }
    }
  }

  /** The bytes of all that waits. */
  drain() {
    this.cut();
    this.#waiting = false;
    this.#bytes = 0;
    return this.#dialect.drain();
  }

  #wake() {
    if (this.#waiting) return;
    this.#waiting = true;
    this.#onFirst();
  }
}

module.exports = { Outbox, Run, isUnanchored };
