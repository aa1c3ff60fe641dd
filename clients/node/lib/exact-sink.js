"use strict";
// A bolt that writes each tuple to a store exactly once. api.d.ts documents it.

const { inspect } = require("node:util");
const { UPKEEP } = require("./bolt-task.js");
const { Bolt, WANTS_NUMBERS, taskOf } = require("./components.js");
const { OutOfOrder } = require("./errors.js");
const { checkSpelling } = require("./spelling.js");

/** @import * as api from "./api" */

/**
 * Makes a promise only if it gets one, since some stores' transactions must be synchronous.
 * @param {any} result
 * @param {(value: any) => any} next
 */
function andThen(result, next) {
  return typeof result?.then === "function" ? Promise.resolve(result).then(next) : next(result);
}

/** @implements {api.ExactSink} */
class ExactSink extends Bolt {
  /** @type {number | null} The number as this process last saw it. */
  #committed = null;

  /** @type {api.ExactSink["transaction"]} */
  transaction() {
    return this.#refuse("needs a method transaction");
  }

  /** @type {api.ExactSink["storedNumber"]} */
  storedNumber() {
    return this.#refuse("needs a method storedNumber");
  }

  /** @type {api.ExactSink["store"]} */
  store() {
    return this.#refuse("needs a method store");
  }

  /** @type {api.ExactSink["wantsNumbers"]} */
  wantsNumbers() {
    return true;
  }

  sink() {
    return taskOf(this).session.terms.sinks?.[this.taskId] ?? null;
  }

  /** @param {api.Batch} batch */
  async processColumns(batch) {
    const sink = this.#record();
    const call = taskOf(this).calls.current;
    this.#committed = await this.#inTransaction(sink, (own, handle) => {
      const rest = batch.unwritten(own);
      if (rest.length === 0) return own;
      const number = Number(rest.number) + rest.length - 1;
      return andThen(this.store(rest, sink.id, number, handle), () => {
        if (!call.hasFailedInput) return number;
        throw new OutOfOrder("it was rolled back, since a row beside it failed");
      });
    });
  }

  /** @param {Record<string, any>} conf */
  [WANTS_NUMBERS](conf) {
    return Boolean(this.wantsNumbers(conf));
  }

  /** @param {import("./wire").Message} request */
  async [UPKEEP]({ type }) {
    if (type !== "start") return;
    checkSpelling(this, ["storedNumber", "wantsNumbers"], ExactSink.prototype);
    if (this.sink() !== null && this.concurrency !== 1) {
      this.#refuse("must write in order, so its `concurrency` must be 1. Give it more tasks");
    }
    if (this.processColumns !== ExactSink.prototype.processColumns) return;
    await taskOf(this).callAlone(() => this.#inTransaction(this.#record(), (own) => own), true);
  }

  /**
   * Checks that user code has waited for the work, since an ack would otherwise lose rows.
   * @param {api.SinkRecord} sink
   * @param {(own: number, handle: unknown) => number | Promise<number>} write
   * @returns {Promise<number>} What `write` returned.
   */
  async #inTransaction(sink, write) {
    /** @type {number | undefined} */
    let number;
    await this.transaction((handle) => {
      number = undefined; // A transaction may try again.
      const written = andThen(this.storedNumber(sink.id, handle), (stored) =>
        write(this.#ownNumber(sink, stored), handle),
      );
      return andThen(written, (value) => void (number = value));
    });
    if (number !== undefined) return number;
    return this.#refuse(
      "ended a transaction before its work was done: " +
        "`transaction` must call `work`, await it, and throw what it throws",
    );
  }

  #record() {
    const remedy = "run it on anybolt, with a top-level `state: DIR` in the topology file";
    return this.sink() ?? this.#refuse(`is an ExactSink, but gets no numbers: ${remedy}`);
  }

  /**
   * @param {api.SinkRecord} sink
   * @param {unknown} stored Drivers give a 64-bit integer as a BigInt or as text.
   */
  #ownNumber(sink, stored) {
    if (typeof (stored ?? 0) === "object" || !/^\d+$/.test(String(stored ?? 0))) {
      this.#refuse(`must return a whole number or null from storedNumber, not ${inspect(stored)}`);
    }
    if (Number(stored ?? 0) < (sink.written ?? 0)) {
      this.#refuse(
        `has written tuple ${sink.written}, but its store has the number ${stored}, so that is ` +
          "an older copy or another store. Put back the latest, or write all again with --fresh, " +
          `or go on without those rows by storing the number ${sink.written} under the name ${sink.id}`,
      );
    }
    const number = Math.max(Number(stored ?? 0), sink.acked);
    if (this.#committed === null && number > sink.last) {
      this.#refuse(
        `has stored tuple ${number}, but the state directory knows of none past ${sink.last}, ` +
          "so it is an older copy. Put back the latest, or discard all state with --fresh",
      );
    }
    if (number < (this.#committed ??= number)) {
      this.#refuse(
        `stored the number ${this.#committed}, but now reads ${stored}. \`store\` must write it ` +
          "and `transaction` must commit it. If they do, the store has lost committed rows",
      );
    }
    return number;
  }

  /** @param {string} problem */
  #refuse(problem) {
    return this.abortRun(`${this.constructor.name} ${problem}`);
  }
}

module.exports = { ExactSink };
