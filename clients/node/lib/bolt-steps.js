"use strict";
// Puts the work of a bolt's calls into steps, with the inputs that caused it.
//
// An emit without anchors belongs to whichever step it is sent in. So it waits with its call's
// changes to state, and is sent or dropped with them. Each step then holds only whole calls, and
// a call that fails spoils no other. An emit that cannot wait is tied to its call's input instead.

const { isUnanchored } = require("./outbox.js");
const { FAILED, OPEN } = require("./tuples.js");

/** @import { BoltTask } from "./bolt-task.js" */
/** @import { Call, Transaction } from "./calls.js" */
/** @import { Parents, SealedRow } from "./outbox.js" */
/** @import { Step } from "./step.js" */

/**
 * @typedef {object} HeldEmit
 * @property {Call} call
 * @property {SealedRow} row
 * @property {Parents} parents
 * @property {unknown} id
 * @property {number} order Its place among the task's emits.
 */

const MOST_HELD_BYTES = 1 << 20;
/** A step may list each input's id. This is twice what one needs, to leave the last call room. */
const BYTES_PER_INPUT = 64;

/**
 * @param {Call} call
 * @param {number} serial
 */
function isInputOf({ input }, serial) {
  const row = input === null ? -1 : serial - input.arrival.first;
  return input !== null && row >= input.start && row < input.stop;
}

/** @param {Call} call Whether a retry would make its emits again. A dead letter gets none. */
const hasInputs = ({ input, acks, gaveUp }) => (input !== null && !gaveUp) || Boolean(acks?.length);

/** @param {Call} call */
const hasNotFailed = (call) => !call.hasFailedInput;

class BoltSteps {
  #task;
  #step;
  #held = 0;
  #nextOrder = 0;
  /** Whether a step has ever named an input that the bolt went on holding. */
  #namesHeld = false;

  /**
   * @param {BoltTask} task
   * @param {Step} step
   */
  constructor(task, step) {
    this.#task = task;
    this.#step = step;
  }

  /**
   * Whether an emit must go through `emit`. An anchored one may not overtake those that wait.
   * @param {Parents} parents
   */
  concerns(parents) {
    return this.#held > 0 || isUnanchored(parents);
  }

  /**
   * @param {SealedRow} row
   * @param {Parents} parents
   * @param {unknown} id
   */
  emit(row, parents, id) {
    const task = this.#task;
    const call = task.calls.currentFor(task);
    const transaction = call.begin();
    const anchors = typeof parents === "number" ? [parents] : parents;
    // Another call may settle any anchor but this call's input, and the emit must come first.
    if (
      !isUnanchored(parents) &&
      (transaction.emits === null || !anchors.every((serial) => isInputOf(call, serial)))
    ) {
      this.#sendEarly(transaction);
      return task.sendSealed(row, parents, id);
    }
    call.heldEmits = true;
    this.#held++;
    (transaction.emits ??= []).push({ call, row, parents, id, order: this.#nextOrder++ });
    transaction.emitBytes += row.bytes;
    if (row.routing.needTaskIds) return this.#sendEarly(transaction) ?? Promise.resolve([]);
    if (transaction.emitBytes > MOST_HELD_BYTES) this.#sendEarly(transaction);
    return undefined;
  }

  /**
   * Ends the step if these calls' work must not share it. It comes before their changes are kept.
   * @param {Call[]} calls
   */
  prepare(calls) {
    const step = this.#step;
    this.#endIfFull();
    if (!step.hasOwnEmits && !calls.some((call) => call.heldEmits)) return;
    if (calls.some(hasInputs) ? step.hasOwnEmits : step.hasInputs) this.#task.outbox.cut();
  }

  /**
   * Adds calls that ended well to the step, after their changes.
   * @param {Transaction} transaction
   */
  keep(transaction) {
    const { calls } = transaction;
    const step = this.#step;
    const emitted = calls.some((call) => call.heldEmits);
    for (const call of calls) this.#name(call, transaction.changed || emitted);
    if (emitted) {
      step.hasOwnEmits ||= !calls.some(hasInputs);
      step.pin(calls[0]); // A full outbox is flushed at once.
      for (const { row, parents, id } of this.#take(transaction)) {
        this.#task.sendSealed(row, parents, id);
      }
      for (const call of calls) step.unpin(call);
    }
    this.#endAfterHeldInputs(calls);
  }

  /**
   * The same for a call that made no change and held no emit.
   * @param {Call} call
   */
  keepIdle(call) {
    if (this.#task.store.used) {
      this.#endIfFull();
      if (this.#step.hasOwnEmits && call.input !== null) this.#task.outbox.cut();
      this.#name(call, false);
    }
    if (call.acks !== null) this.#endAfterHeldInputs([call]);
  }

  /**
   * Adds the input of a function's call that ended well, before its change is kept.
   * @param {number} serial
   */
  keepInput(serial) {
    this.#endIfFull();
    this.#step.name(serial);
  }

  /**
   * Drops the emits of calls that were undone.
   * @param {Transaction} transaction
   * @returns {boolean} False if some have left, and only the end of the process can drop them.
   */
  drop(transaction) {
    this.#take(transaction);
    return !transaction.calls.some((call) => this.#step.isPinnedBy(call));
  }

  /**
   * @param {Call} call
   * @param {boolean} worked Whether the step holds a change or an emit that may be this call's.
   */
  #name(call, worked) {
    const { input, acks, failure } = call;
    if (worked && acks !== null) for (const serial of acks) this.#step.name(serial);
    // A call that only read state relies on earlier steps, so its acks must wait for those too.
    if (input === null || !(worked || this.#task.store.used)) return;
    const willAck = failure === null && this.#task.acksItself(input);
    const { arrival, start, stop } = input;
    for (let row = start; row < stop; row++) {
      const verdict = arrival.verdicts[row];
      const isHeld = verdict === OPEN && !willAck;
      if (verdict === FAILED || (isHeld && !worked)) continue;
      this.#namesHeld ||= isHeld;
      this.#step.name(arrival.first + row);
    }
  }

  #endIfFull() {
    const { outbox } = this.#task;
    if (this.#step.named * BYTES_PER_INPUT > outbox.room) outbox.cut();
  }

  /**
   * A step with the end of one batch of held inputs and the start of the next would join the two,
   * and so on without end.
   * @param {Call[]} calls
   */
  #endAfterHeldInputs(calls) {
    if (!this.#namesHeld) return;
    for (const call of calls) {
      if (this.#step.begun && call.acks?.some((serial) => !isInputOf(call, serial))) {
        this.#task.outbox.cut();
      }
    }
  }

  /**
   * Sends what a transaction holds while it still runs. If it fails, the host drops the step.
   * @param {Transaction} transaction
   * @returns {Promise<number[]> | undefined} The answer to the last emit.
   */
  #sendEarly(transaction) {
    if (transaction.emits === null) return undefined;
    const step = this.#step;
    const emits = this.#take(transaction);
    // One that has failed an input will be undone.
    const calls = new Set([...new Set(emits.map(({ call }) => call))].filter(hasNotFailed));
    this.prepare([...calls]);
    for (const call of calls) {
      step.pin(call);
      if (call.input !== null) this.#name(call, true);
    }
    let answer;
    for (const { call, row, parents, id } of emits) {
      answer = calls.has(call) ? this.#task.sendSealed(row, parents, id) : undefined;
    }
    for (const call of calls) if (call.input !== null) step.unpin(call);
    return answer;
  }

  /** @param {Transaction} transaction */
  #take(transaction) {
    const emits = transaction.emits ?? [];
    transaction.emits = null;
    transaction.emitBytes = 0;
    this.#held -= emits.length;
    return transaction.calls.length > 1 ? emits.sort((a, b) => a.order - b.order) : emits;
  }
}

module.exports = { BoltSteps };
