"use strict";
// Calls of user code: which one is running, how many are in flight, and when each is final.

const { AsyncLocalStorage } = require("node:async_hooks");
const { hasFailed } = require("./tuples.js");

/** @import { HeldEmit } from "./bolt-steps.js" */
/** @import { Entry } from "./store.js" */
/** @import { Task } from "./task.js" */
/** @import { Rows } from "./tuples.js" */

class Call {
  returned = false;
  /** @type {{error: unknown} | null} */
  failure = null;
  /** @type {Transaction | null} */
  transaction = null;
  /** @type {number[] | null} Serials whose acks wait for the transaction. */
  acks = null;
  /** @type {Set<Rows> | null} What it anchored to by hand, where steps are marked. */
  anchors = null;
  /** Whether it failed a tuple or worked for a failed one, be that its input or a held one. */
  failedTuple = false;
  /** Whether it made a dead letter of its only input. */
  gaveUp = false;
  /** Whether any emit of its own has waited in the transaction. */
  heldEmits = false;

  /**
   * @param {Task} task
   * @param {Rows | null} input
   * @param {boolean} fatal Whether an error ends the process.
   */
  constructor(task, input, fatal) {
    this.task = task;
    this.input = input;
    this.fatal = fatal;
  }

  /** @param {unknown} error */
  fail(error) {
    this.failure ??= { error };
  }

  /** Whether any of its input has been failed, by whatever call. */
  get hasFailedInput() {
    return this.input !== null && hasFailed(this.input);
  }

  begin() {
    return (this.transaction ??= new Transaction(this));
  }
}

/**
 * Calls that have seen each other's changes to state. They are kept or undone together, when the
 * last one returns. Until then each counts as in flight, so new calls cannot join without end.
 */
class Transaction {
  /** @type {Entry[]} */
  entries = [];
  /** Whether keeping it changed the state. */
  changed = false;
  /** @type {HeldEmit[] | null} */
  emits = null;
  emitBytes = 0;

  /** @param {Call} call */
  constructor(call) {
    this.calls = [call];
    this.running = 1;
  }

  /** @param {Transaction} other */
  absorb(other) {
    if (other === this) return;
    for (const entry of other.entries) {
      entry.owner = this;
      this.entries.push(entry);
    }
    for (const call of other.calls) {
      call.transaction = this;
      this.calls.push(call);
    }
    if (other.emits !== null) this.emits = (this.emits ?? []).concat(other.emits);
    this.emitBytes += other.emitBytes;
    this.running += other.running;
  }
}

class Calls {
  /** How many calls are not final. */
  busy = 0;
  limit = 1;
  /** @type {Set<Call>} Those of them that returned a promise or wait for others. */
  unfinished = new Set();
  /** @type {Call | null} The call on the stack, or the only one in flight. */
  #active = null;
  /** @type {Call | null} */
  #background = null;
  /** @type {AsyncLocalStorage<Call>} */
  #storage = new AsyncLocalStorage();
  /** @type {(() => void) | null} */
  #onFinal = null;

  /** The call that the running code belongs to, if that has not returned. */
  get current() {
    const call = this.#active ?? this.#storage.getStore();
    return call === undefined || call.returned ? null : call;
  }

  /**
   * The current call. Timers and other callbacks get one that lasts until they yield.
   * @param {Task} task
   */
  currentFor(task) {
    const { current } = this;
    if (current?.task === task) return current;
    if (this.#background?.task === task) return this.#background;
    const call = (this.#background = new Call(task, null, false));
    this.busy++;
    queueMicrotask(() => {
      if (this.#background === call) this.#background = null;
      this.#finish(call);
    });
    return call;
  }

  /**
   * Starts a call. One that returns no promise is final on return, and costs no promise.
   * @param {Task} task
   * @param {(argument: any) => unknown} hook
   * @param {unknown} argument
   * @param {Rows | null} input
   */
  run(task, hook, argument, input, fatal = false) {
    const call = new Call(task, input, fatal);
    // AsyncLocalStorage is costly, so it is used only for async hooks or concurrent calls.
    const traced = this.limit > 1 || /** @type {any} */ (hook)[Symbol.toStringTag] !== undefined;
    /** @type {any} */
    let result;
    this.busy++;
    this.#active = call;
    try {
      result = traced ? this.#trace(call, hook, argument) : hook.call(task.component, argument);
    } catch (error) {
      call.fail(error);
    }
    if (typeof result?.then === "function") {
      if (traced) this.#active = null;
      this.#await(call, result);
    } else {
      this.#finish(call);
    }
    return call;
  }

  /**
   * @param {Call} call
   * @param {(argument: any) => unknown} hook
   * @param {unknown} argument
   */
  #trace(call, hook, argument) {
    return this.#storage.run(call, () => hook.call(call.task.component, argument));
  }

  /**
   * @param {Call} call
   * @param {PromiseLike<unknown>} result
   */
  #await(call, result) {
    this.unfinished.add(call);
    Promise.resolve(result).then(
      () => this.#finish(call),
      (error) => {
        call.fail(error);
        this.#finish(call);
      },
    );
  }

  /** @param {number} count Waits until fewer calls than this are in flight. */
  async fewerThan(count) {
    while (this.busy >= count) {
      await new Promise((resolve) => (this.#onFinal = () => resolve(undefined)));
    }
  }

  /** @param {Call} call */
  #finish(call) {
    call.returned = true;
    if (this.#active === call) this.#active = null;
    const { transaction, task } = call;
    if (transaction === null) {
      this.#conclude(call, false);
    } else if (--transaction.running > 0) {
      this.unfinished.add(call);
    } else {
      const undone = !task.settle(transaction);
      for (const member of transaction.calls) this.#conclude(member, undone);
    }
  }

  /**
   * @param {Call} call
   * @param {boolean} undone
   */
  #conclude(call, undone) {
    call.task.conclude(call, undone);
    this.busy--;
    if (this.unfinished.size > 0) this.unfinished.delete(call);
    if (this.#onFinal !== null) {
      this.#onFinal();
      this.#onFinal = null;
    }
  }
}

module.exports = { Call, Calls, Transaction };
