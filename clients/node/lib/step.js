"use strict";
// The step that this process is in: work that the host takes whole or not at all. No I/O.

const { addToRanges, mergeRanges } = require("./ranges.js");

/** @import { Call } from "./calls.js" */
/** @import { Task } from "./task.js" */
/** @typedef {{task: Task, callback: () => unknown}} Watcher */

class Step {
  /** Whether it holds anything, and so needs its `step` message. */
  begun = false;
  /** Whether it holds emits that no input would bring back, if it were dropped. */
  hasOwnEmits = false;
  /** At least the number of its inputs. */
  named = 0;
  /** @type {Set<Call>} Calls whose work is partly sent. The step cannot end before they do. */
  #pinning = new Set();
  /** @type {number[]} */
  #inputs = [];
  /** @type {Watcher[]} */
  #watchers = [];
  /** @type {Watcher[][]} Those of each ended step that asked to hear when it counts. */
  #unsaved = [];
  #wake;

  /** @param {() => void} wake Asks for a flush. */
  constructor(wake) {
    this.#wake = wake;
  }

  get pinned() {
    return this.#pinning.size > 0;
  }

  get hasInputs() {
    return this.#inputs.length > 0;
  }

  /** @param {Call} call */
  pin(call) {
    this.begun = true;
    this.#pinning.add(call);
  }

  /** @param {Call} call */
  isPinnedBy(call) {
    return this.#pinning.has(call);
  }

  /** @param {Call} call */
  unpin(call) {
    if (this.#pinning.delete(call)) this.#wake();
  }

  /** @param {number} serial */
  name(serial) {
    this.begun = true;
    this.named++;
    addToRanges(this.#inputs, serial);
  }

  /** @param {Watcher} watcher */
  watch(watcher) {
    this.#watchers.push(watcher);
  }

  /** Returns the message that ends the step, and is the next step from then on. */
  end() {
    const inputs = this.hasInputs ? mergeRanges(this.#inputs.splice(0)) : undefined;
    const notify = this.#watchers.length > 0 || undefined;
    if (notify) this.#unsaved.push(this.#watchers.splice(0));
    this.begun = this.hasOwnEmits = false;
    this.named = 0;
    return { type: "step", inputs, notify };
  }

  /** @param {number} count How many steps the host says have been saved. */
  takeSaved(count) {
    return this.#unsaved.splice(0, count).flat();
  }
}

module.exports = { Step };
