"use strict";
// Fails the tuple whose call threw, and logs where and for what input.

const path = require("node:path");
const { inspect } = require("node:util");
const { Tuple } = require("./tuples.js");

/** @import * as api from "./api" */
/** @import { FunctionTask } from "./function-task.js" */
/** @import { Arrival } from "./tuples.js" */

const TRACE_MS = 1000;
const LONGEST_INPUT = 500;
const OURS = __dirname + path.sep;
/** @type {Map<unknown, api.FailKind>} */
const KINDS = new Map([
  ["NeverRetry", "never"],
  ["Unavailable", "unavailable"],
]);

/** Its name keeps it from being taken for an outage, as a `TimeoutError` would be. */
class TimedOut extends Error {
  name = "TimedOut";
}

/**
 * Goes by the names of classes, since a file may import another copy of the client, or none.
 * @param {unknown} error
 */
function kindByName(error) {
  for (let each = Object(error); each !== null; each = Object.getPrototypeOf(each)) {
    const kind = KINDS.get(each.constructor?.name);
    if (kind !== undefined) return kind;
  }
  return undefined;
}

/** @param {unknown} error Described without the frames of this client and of Node. */
function traceOf(error) {
  return inspect(error).replace(/\n\s+at .*?( \{|,)?$/gm, (frame, end = "") =>
    frame.includes(OURS) || /[ (]node:/.test(frame) ? end : frame,
  );
}

/**
 * @param {Arrival} arrival
 * @param {number} row
 */
function inputAt({ fields, columns }, row) {
  const read = fields.flatMap((field, i) => (columns[i]?.length ? [[field, columns[i][row]]] : []));
  const text = inspect(Object.fromEntries(read), { breakLength: Infinity, maxStringLength: 200 });
  return text.length > LONGEST_INPUT ? `${text.slice(0, LONGEST_INPUT)}…` : text;
}

class FunctionErrors {
  /** @type {Map<unknown, number>} By the type of error. */
  #nextTrace = new Map();

  /**
   * @param {FunctionTask} task
   * @param {Arrival} arrival
   * @param {number} row
   * @param {any} error Anything can be thrown.
   */
  fail(task, arrival, row, error) {
    const tuple = new Tuple(arrival, row, row + 1);
    task.verdicts.fail(tuple, error ?? `${error} was thrown`, { kind: kindByName(error) });
    const [type, now] = [error?.constructor?.name, performance.now()];
    if (now < (this.#nextTrace.get(type) ?? 0)) return;
    this.#nextTrace.set(type, now + TRACE_MS);
    task.report(`${traceOf(error)}\n  for the input ${inputAt(arrival, row)}`);
  }
}

module.exports = { FunctionErrors, TimedOut, traceOf };
