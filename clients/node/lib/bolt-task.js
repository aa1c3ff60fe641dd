"use strict";
// A bolt's calls: which hook each request runs, and whether its work is kept or undone.

const { inspect } = require("node:util");
const { BoltEmits } = require("./bolt-emits.js");
const { BoltSteps } = require("./bolt-steps.js");
const { BoltVerdicts, UNDONE } = require("./bolt-verdicts.js");
const { ABORT_STATUS, CRASH_STATUS, Task } = require("./task.js");
const { Arrival, Batch, Tuple } = require("./tuples.js");

/** @import { Call, Transaction } from "./calls.js" */
/** @import { Parents, Routing, SealedRow } from "./outbox.js" */
/** @import { Rows } from "./tuples.js" */
/** @import { Message } from "./wire" */

/** A method of the library's own bolts. It runs after each request, and before `cleanup`. */
const UPKEEP = Symbol("upkeep");
const COORDINATION_HOOKS = new Map([
  ["__finish", "finishRequest"],
  ["__abort", "abortRequest"],
]);

class BoltTask extends Task {
  steps = this.outbox.step && new BoltSteps(this, this.outbox.step);
  verdicts = new BoltVerdicts(this);
  emits = new BoltEmits(this);

  /** @param {Message} frame */
  async handle(frame) {
    if (frame.type === "cleanup") {
      this.component.inputEnded = Boolean(frame.finished);
      await this.component[UPKEEP]?.(frame);
    }
    await this.#serve(frame);
    if (frame.type !== "cleanup") await this.component[UPKEEP]?.(frame);
  }

  /** @param {Message} frame */
  async #serve(frame) {
    if (frame.type === "tuples") return this.#receive(frame);
    if (frame.type === "tick") return this.#tick(frame.seconds);
    if (frame.type === "flush" || frame.type === "cleanup") await this.calls.fewerThan(1);
    if (frame.type === "flush") return this.callAlone(this.component.flush, false);
    await super.handle(frame);
    if (frame.type !== "start") return;
    const { concurrency } = this.component;
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      const problem = `concurrency must be a whole number from 1, not ${inspect(concurrency)}`;
      this.session.exit(ABORT_STATUS, problem);
    }
    this.calls.limit = concurrency;
  }

  /** @param {Message} frame */
  async #receive(frame) {
    const { comp, stream, count } = frame;
    const fields = this.context["source->stream->fields"]?.[comp]?.[stream];
    const arrival = new Arrival(this, frame, Array.isArray(fields) ? fields : []);
    let unreadable;
    try {
      unreadable = arrival.open(this.session.dialect, frame.columns, this.columnsRead(arrival));
    } catch (error) {
      this.verdicts.failFor(new Batch(arrival, 0, count), error);
      return;
    }
    let start = 0;
    for (const row of [...unreadable.keys()].sort((a, b) => a - b)) {
      await this.processBatch(new Batch(arrival, start, row));
      await this.session.pause();
      start = row + 1;
      this.verdicts.failFor(new Tuple(arrival, row, start), unreadable.get(row));
    }
    await this.processBatch(new Batch(arrival, start, count));
  }

  /**
   * @param {Arrival} _arrival
   * @returns {number[] | undefined} The columns to decode, unless that is all of them.
   */
  columnsRead(_arrival) {
    return undefined;
  }

  /** @param {Batch} batch */
  async processBatch(batch) {
    const { component } = this;
    const coordination = COORDINATION_HOOKS.get(batch.stream);
    if (coordination === undefined && component.processColumns) {
      if (batch.length > 0) this.calls.run(this, component.processColumns, batch, batch);
      return;
    }
    const hook = coordination
      ? (/** @type {Tuple} */ tuple) => component[coordination]?.(tuple.get(0), tuple)
      : component.process;
    for (let row = batch.start; (row = this.#processFrom(row, batch, hook)) < batch.stop;) {
      await this.session.pause();
    }
  }

  /**
   * Hands over rows until it is time to pause, and returns the next one.
   * @param {number} row
   * @param {Batch} batch
   * @param {(tuple: Tuple) => unknown} hook
   */
  #processFrom(row, { arrival, stop }, hook) {
    const { calls, session } = this;
    while (row < stop) {
      const tuple = new Tuple(arrival, row, ++row);
      calls.run(this, hook, tuple, tuple);
      if (session.mustPause()) break;
    }
    return row;
  }

  /** @param {number} seconds */
  async #tick(seconds) {
    if (!this.component.processTick) return;
    const frame = { comp: "__system", stream: "__tick", source: -1, first: 0, count: 1 };
    const arrival = new Arrival(this, frame, ["rate_secs"]);
    arrival.columns = [[seconds]];
    this.calls.run(this, this.component.processTick, new Tuple(arrival, 0, 1), null);
  }

  /** @type {Task["handleVerdict"]} */
  async handleVerdict({ type, reason }, ids) {
    await this.callForEach(type === "ack" ? "emitAcked" : "emitFailed", ids, reason);
  }

  /** What an emit through the bolt itself is anchored to. */
  get defaultAnchor() {
    const input = this.calls.current?.input ?? null;
    return this.component.autoAnchor || (input && COORDINATION_HOOKS.has(input.stream))
      ? input
      : null;
  }

  /**
   * @param {readonly unknown[]} values
   * @param {Parents} parents
   * @param {unknown} id
   * @param {Routing} routing
   */
  send(values, parents, id, routing) {
    if (!this.steps?.concerns(parents)) return super.send(values, parents, id, routing);
    return this.steps.emit(this.outbox.seal(values, routing), parents, id);
  }

  /**
   * Emits a root, in the step of the current call.
   * @param {SealedRow} row
   * @param {unknown} id
   */
  sendTracked(row, id) {
    if (this.steps === null) this.sendSealed(row, 0, id);
    else this.steps.emit(row, 0, id);
  }

  /** @param {Rows} input Whether it is acked when its call ends well. */
  acksItself(input) {
    return this.component.autoAck || COORDINATION_HOOKS.has(input.stream);
  }

  /** @param {Transaction} transaction */
  settle(transaction) {
    const steps = this.steps;
    steps?.prepare(transaction.calls);
    const kept = this.store.settle(transaction, this.#mustUndo(transaction));
    if (kept) {
      steps?.keep(transaction);
    } else if (steps?.drop(transaction) === false) {
      const cause = transaction.calls.find((call) => call.failure)?.failure?.error ?? UNDONE;
      const problem = "a call with no input was undone after some of its emits had left";
      this.session.exit(CRASH_STATUS, `${problem}: ${inspect(cause)}`);
    }
    return kept;
  }

  /**
   * Work cannot be undone for one tuple, so all of it is, and the other tuples go again.
   * @param {Transaction} transaction
   */
  #mustUndo(transaction) {
    const { calls, entries } = transaction;
    for (const call of calls) {
      const threw = call.failure !== null;
      if (!threw && !call.failedTuple && !call.hasFailedInput) continue;
      if (threw ? entries.length > 0 : this.store.differsFrom(transaction)) return true;
      // Emits are dropped only if a retry or a restart will make them again.
      const repeats = threw
        ? call.input !== null || call.fatal
        : call.hasFailedInput && !call.gaveUp;
      if (repeats && calls.some(({ heldEmits }) => heldEmits)) return true;
    }
    return false;
  }

  /**
   * @param {Call} call
   * @param {boolean} undone
   */
  conclude(call, undone) {
    const { input, failure } = call;
    if (call.transaction === null) this.steps?.keepIdle(call);
    this.verdicts.settleHeld(call, undone);
    if (failure !== null) {
      call.fatal ||= !this.component.autoFail;
      if (input !== null && !call.fatal) this.verdicts.failFor(input, failure.error);
      else super.conclude(call, undone);
    } else if (input === null) {
      return;
    } else if (undone) {
      this.verdicts.fail(input, UNDONE, { alone: false });
    } else if (this.acksItself(input)) {
      this.verdicts.ackNow(input);
    }
  }
}

module.exports = { BoltTask, UPKEEP };
