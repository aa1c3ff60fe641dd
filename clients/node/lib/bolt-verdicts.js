"use strict";
// A bolt's acks, fails and extends.

const { OutOfOrder, checkOptions, isConnectionError, kindOf, reasonOf } = require("./errors.js");
const { NO_OPTIONS } = require("./task.js");
const { ACKED, Batch, FAILED, OPEN, hasFailed, listRows } = require("./tuples.js");

/** @import * as api from "./api" */
/** @import { BoltTask } from "./bolt-task.js" */
/** @import { Call } from "./calls.js" */
/** @import { Rows } from "./tuples.js" */

const TRACE_MS = 1000;
const KINDS = ["retry", "never", "unavailable"];
const INFERRED = /** @type {const} */ ({ kind: "unavailable", inferred: true });
const APART = /** @type {const} */ ({ kind: "retry" });
const UNDONE =
  "its changes to state were undone, because a tuple or a call that shared them failed";

/**
 * Gives this verdict to the rows that have none yet, and returns their serials.
 * @param {Rows[]} inputs
 */
function takeOpen(inputs, verdict = OPEN) {
  const serials = [];
  for (const { arrival, start, stop } of inputs) {
    if (arrival.first === 0) continue;
    for (let row = start; row < stop; row++) {
      if (arrival.verdicts[row] !== OPEN) continue;
      arrival.verdicts[row] = verdict;
      serials.push(arrival.first + row);
    }
  }
  return serials;
}

/**
 * @param {Rows} one
 * @param {Rows} other
 */
function overlap(one, other) {
  return one.arrival === other.arrival && one.start < other.stop && other.start < one.stop;
}

/** @param {Rows[]} list */
const isOne = (list) => list.length === 1 && list[0].stop - list[0].start === 1;

class BoltVerdicts {
  #task;
  #nextTrace = 0;
  /** @type {Error | undefined} */
  #lastError;

  /** @param {BoltTask} task */
  constructor(task) {
    this.#task = task;
  }

  /** @param {unknown} inputs */
  ack(inputs) {
    const list = listRows(inputs);
    const serials = takeOpen(list, ACKED);
    if (!this.#task.session.terms.state && this.#task.outbox.step === null) {
      for (const serial of serials) this.#task.outbox.ack(serial);
      return;
    }
    // The acks wait for this call's changes, and for those of the calls that got these tuples.
    const call = this.#task.calls.currentFor(this.#task);
    for (const other of this.#task.calls.unfinished) {
      const { input } = other;
      if (
        other !== call &&
        other.task === this.#task &&
        input &&
        list.some((x) => overlap(x, input))
      ) {
        other.begin().absorb(call.begin());
      }
    }
    call.failedTuple ||= list.some(hasFailed);
    call.acks ??= [];
    for (const serial of serials) call.acks.push(serial);
  }

  /**
   * @param {unknown} inputs
   * @param {unknown} [reason] Text, or an error.
   * @param {api.FailOptions} [options]
   * @returns {boolean} False if all had a verdict already.
   */
  fail(inputs, reason = "the bolt failed it", options = NO_OPTIONS) {
    checkOptions(options);
    const { kind = kindOf(reason) } = options;
    if (!KINDS.includes(kind)) throw new TypeError(`kind must be one of ${KINDS.join(", ")}`);
    const inferred = options.kind === undefined && isConnectionError(reason);
    const list = listRows(inputs);
    const alone = options.alone ?? (isOne(list) && !(reason instanceof OutOfOrder));
    const serials = takeOpen(list, FAILED);
    this.#sendFail(serials, reasonOf(reason), inferred ? INFERRED : { kind }, Boolean(alone));
    return serials.length > 0;
  }

  /**
   * @param {number[]} serials
   * @param {string} reason
   * @param {{kind: api.FailKind, inferred?: boolean}} why
   * @param {boolean} alone
   */
  #sendFail(serials, reason, { kind, inferred }, alone) {
    reason = this.#task.outbox.clip(reason);
    this.#task.outbox.verdict({ type: "fail", reason, kind, alone, inferred }, serials);
  }

  /**
   * A fail by user code. The changes of its call may be that tuple's, so they are undone.
   * @param {unknown} inputs
   * @param {unknown} [reason]
   * @param {api.FailOptions} [options]
   */
  failInCall(inputs, reason, options) {
    if (!this.fail(inputs, reason, options)) return;
    const call = this.#task.calls.currentFor(this.#task);
    const { input } = call;
    call.failedTuple = true;
    if (input === null || input.stop - input.start > 1) return;
    const isFinal = (options?.kind ?? kindOf(reason)) === "never";
    call.gaveUp ||= isFinal && listRows(inputs).some((rows) => overlap(rows, input));
  }

  /** @param {unknown} inputs */
  extend(inputs) {
    this.#task.outbox.verdict({ type: "extend" }, takeOpen(listRows(inputs)));
  }

  /**
   * Fails inputs for an error. If the fail carries the reason, stack traces are rate-limited.
   * @param {Rows | Rows[]} inputs
   * @param {unknown} error
   */
  failFor(inputs, error) {
    // An error does not say which of several tuples is hopeless. The host retries them apart.
    const options = kindOf(error) === "never" && !isOne(listRows(inputs)) ? APART : NO_OPTIONS;
    const told =
      this.fail(inputs, error ?? `${error} was thrown`, options) &&
      this.#task.session.terms.accepted;
    if (error instanceof OutOfOrder) return; // It is no fault of the program's.
    const now = performance.now();
    if (error !== this.#lastError && (!told || now >= this.#nextTrace)) {
      this.#nextTrace = now + TRACE_MS;
      this.#task.report(error);
    }
    this.#lastError = error instanceof Error ? error : undefined;
  }

  /**
   * Settles what a call that is final has acked or anchored to by hand.
   * @param {Call} call
   * @param {boolean} undone
   */
  settleHeld(call, undone) {
    const { input, failure, acks } = call;
    // An exact sink that threw has rolled back what it acked.
    if (
      acks !== null &&
      (undone || (failure !== null && this.#task.session.terms.sinks !== null))
    ) {
      const reason = failure ? reasonOf(failure.error) : UNDONE;
      const alone = failure !== null && acks.length === 1 && !(input instanceof Batch);
      this.#sendFail(acks, reason, { kind: "retry" }, alone);
    } else if (acks !== null) {
      for (const serial of acks) this.#task.outbox.ack(serial);
    }
    if (undone && call.anchors !== null) {
      const held = [...call.anchors].filter((rows) => input === null || !overlap(rows, input));
      this.fail(held, UNDONE, { alone: false });
    }
  }

  /** @param {Rows} input That of a call that is final. */
  ackNow(input) {
    const { arrival, start, stop } = input;
    for (let row = start; row < stop; row++) {
      if (arrival.verdicts[row] !== OPEN) continue;
      arrival.verdicts[row] = ACKED;
      this.#task.outbox.ack(arrival.first + row);
    }
  }
}

module.exports = { BoltVerdicts, UNDONE };
