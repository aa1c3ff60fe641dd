"use strict";
// A bolt's input: tuples and batches are views of the rows that came in one frame.

const { inspect } = require("node:util");
const { OutOfOrder, ProtocolError, badValueAt } = require("./errors.js");
const { copyOf } = require("./values.js");

/** @import * as api from "./api" */
/** @import { BoltTask } from "./bolt-task.js" */

const OPEN = 0;
const ACKED = 1;
const FAILED = 2;

/** The rows that came in one frame, and the verdict on each. */
class Arrival {
  /**
   * @param {BoltTask} receiver
   * @param {import("./wire").Message} frame
   * @param {string[]} fields
   */
  constructor(receiver, frame, fields) {
    this.receiver = receiver;
    /** @type {string} */
    this.component = frame.comp;
    /** @type {string} */
    this.stream = frame.stream;
    /** @type {number} */
    this.source = frame.source;
    /** @type {number} The first row's serial, or 0 for a tick, which has none. */
    this.first = frame.first;
    /** @type {number | null} For an exact sink, the first row's number, and the one before it. */
    this.number = frame.number ?? null;
    /** @type {number | null} */
    this.after = frame.after ?? null;
    this.fields = fields;
    /** @type {any[][]} */
    this.columns = [];
    this.verdicts = new Uint8Array(frame.count);
  }

  /**
   * Decodes the frame's columns.
   * @param {import("./wire").Dialect} dialect
   * @param {unknown[]} columns
   * @param {number[]} [wanted] If given, the other columns are left empty.
   * @returns {Map<number, Error>} The rows that cannot be read, and why.
   */
  open(dialect, columns, wanted) {
    const unreadable = new Map();
    const count = this.verdicts.length;
    this.columns = columns.map((packed, field) => {
      if (wanted?.includes(field) === false) return [];
      const column = dialect.column(packed);
      if (column.length !== count)
        throw new ProtocolError(`a column does not hold ${count} values`);
      for (let row = 0; row < count; row++) {
        try {
          column[row] = dialect.format.revive(column[row]);
        } catch (error) {
          const place = `field "${this.fields[field] ?? field}" from "${this.component}"`;
          unreadable.set(row, badValueAt(`cannot read ${place}`, error));
        }
      }
      return column;
    });
    return unreadable;
  }

  /** @param {string | number} field */
  column(field) {
    const column = this.columns[typeof field === "number" ? field : this.fields.indexOf(field)];
    if (column !== undefined) return column;
    const source = `stream "${this.stream}" of "${this.component}"`;
    const fields = JSON.stringify(this.fields);
    throw new RangeError(`${source} has no field ${JSON.stringify(field)}; it has ${fields}`);
  }
}

/** The rows of an arrival from `start` up to `stop`. */
class Rows {
  /**
   * @param {Arrival} arrival
   * @param {number} start
   * @param {number} stop
   */
  constructor(arrival, start, stop) {
    this.arrival = arrival;
    this.start = start;
    this.stop = stop;
  }

  get component() {
    return this.arrival.component;
  }

  get stream() {
    return this.arrival.stream;
  }

  get task() {
    return this.arrival.source;
  }

  get fields() {
    return this.arrival.fields;
  }

  /**
   * @param {readonly unknown[]} values
   * @param {api.BoltEmitOptions} [options]
   * @returns {any}
   */
  emit(values, options) {
    return this.arrival.receiver.emits.emit(values, options, this);
  }

  /** @type {api.Tuple["emitColumns"]} */
  emitColumns(columns, options) {
    this.arrival.receiver.emits.emitColumns(columns, options, this);
  }

  ack() {
    this.arrival.receiver.verdicts.ack(this);
  }

  /** @type {api.Tuple["fail"]} */
  fail(reason, options) {
    this.arrival.receiver.verdicts.failInCall(this, reason, options);
  }

  extend() {
    this.arrival.receiver.verdicts.extend(this);
  }

  /** @this {Tuple | Batch} */
  [inspect.custom]() {
    return this.toJSON();
  }
}

/** @implements {api.Tuple} */
class Tuple extends Rows {
  /** @type {any[] | undefined} */
  #values;

  get id() {
    return this.arrival.first + this.start;
  }

  get values() {
    return (this.#values ??= this.arrival.columns.map((column) => column[this.start]));
  }

  /** @param {string | number} field */
  get(field) {
    return this.arrival.column(field)[this.start];
  }

  toObject() {
    return Object.fromEntries(this.fields.map((field, i) => [field, this.values[i]]));
  }

  toJSON() {
    return { component: this.component, stream: this.stream, values: this.values };
  }
}

/** The same tuple, with lists and maps of its own. */
class TupleCopy extends Tuple {
  #values;

  /** @param {Tuple} tuple */
  constructor({ arrival, start, stop, values }) {
    super(arrival, start, stop);
    const { format } = arrival.receiver.session.dialect;
    this.#values = values.map((value) => copyOf(value, format));
  }

  get values() {
    return this.#values;
  }

  /** @param {string | number} field */
  get(field) {
    return this.#values[this.arrival.columns.indexOf(this.arrival.column(field))];
  }
}

/** @implements {api.Batch} */
class Batch extends Rows {
  /** @type {Map<any[], any[]> | undefined} So that asking for a column in a loop is cheap. */
  #copies;

  get length() {
    return this.stop - this.start;
  }

  get number() {
    const { number } = this.arrival;
    return number === null ? null : number + this.start;
  }

  get after() {
    const { number } = this;
    return number === null || this.start === 0 ? this.arrival.after : number - 1;
  }

  /**
   * @param {number} ownNumber
   * @returns {Batch}
   */
  unwritten(ownNumber) {
    const { number, after } = this;
    if (number === null || after === null) return this;
    if (!Number.isInteger(ownNumber)) {
      throw new TypeError(`a sink's number is a whole number, not ${inspect(ownNumber)}`);
    }
    if (after > ownNumber) {
      throw new OutOfOrder(`it follows tuple ${after}, and the sink is at ${ownNumber}`);
    }
    return this.slice(Math.max(0, ownNumber - number + 1));
  }

  get columns() {
    return this.arrival.columns.map((_, field) => this.column(field));
  }

  /** @param {string | number} field */
  column(field) {
    const whole = this.arrival.column(field);
    const copy = this.#copies?.get(whole) ?? whole.slice(this.start, this.stop);
    (this.#copies ??= new Map()).set(whole, copy);
    return copy;
  }

  /** @param {number} index */
  at(index) {
    const row = index < 0 ? this.stop + index : this.start + index;
    if (!(Number.isInteger(row) && row >= this.start && row < this.stop)) {
      throw new RangeError(`a batch of ${this.length} has no row ${index}`);
    }
    return new Tuple(this.arrival, row, row + 1);
  }

  slice(start = 0, stop = this.length) {
    const [from, to] = [start, stop].map((index) =>
      index < 0 ? Math.max(this.start, this.stop + index) : Math.min(this.stop, this.start + index),
    );
    return new Batch(this.arrival, from, Math.max(from, to));
  }

  *[Symbol.iterator]() {
    for (let row = this.start; row < this.stop; row++) yield new Tuple(this.arrival, row, row + 1);
  }

  toJSON() {
    return { component: this.component, stream: this.stream, columns: this.columns };
  }
}

/** @param {Rows} rows Whether any of them has been failed. */
function hasFailed({ arrival, start, stop }) {
  for (let row = start; row < stop; row++) if (arrival.verdicts[row] === FAILED) return true;
  return false;
}

/**
 * @param {unknown} inputs A tuple, a batch, or an iterable of them.
 * @returns {Rows[]}
 */
function listRows(inputs) {
  if (inputs instanceof Rows) return [inputs];
  if (Symbol.iterator in Object(inputs)) {
    const list = [...Object(inputs)];
    if (list.every((rows) => rows instanceof Rows)) return list;
  }
  throw new TypeError(`expected a tuple, a batch or an iterable of them, not ${inspect(inputs)}`);
}

module.exports = {
  ACKED,
  Arrival,
  Batch,
  FAILED,
  OPEN,
  Rows,
  Tuple,
  TupleCopy,
  hasFailed,
  listRows,
};
