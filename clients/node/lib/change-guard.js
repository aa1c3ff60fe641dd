"use strict";
// A value from state may be changed in place only during one call. A later change would not be
// saved, so it is refused. Freezing cannot do that: code that is not strict ignores a write to a
// frozen object. So each value is compared with a snapshot, for as long as user code keeps it.
//
// Only the garbage collector knows what user code keeps. Left to itself, it could take a value that
// has changed since the last comparison. So all values are held here, and are let go only for a
// collection that directly follows a comparison.

const { Page } = require("./snapshots.js");
const { nameOf } = require("./state-keys.js");
const { isMutable } = require("./values.js");

/** @import { KeyId } from "./state-keys.js" */
/** @import { Format } from "./wire" */

/** Audits take one part in this many of the time. While that allows, one precedes each send. */
const TIME_SHARE = 20;
/** The share of this much time can be saved up. */
const SAVED_UP_MS = 1000;
/** A collection is due once new values take this much, or half as much as the rest of the heap. */
const LEAST_ROOM_BYTES = 16 << 20;

/** @type {(() => void) | undefined} */
let gc;

/** @returns {number} The bytes of the heap that are still in use. */
function collectGarbage() {
  const v8 = require("node:v8"); // Few components need it.
  if (gc === undefined) {
    v8.setFlagsFromString("--expose-gc"); // Only new contexts get it.
    gc = /** @type {() => void} */ (require("node:vm").runInNewContext("gc"));
  }
  gc();
  return v8.getHeapStatistics().used_heap_size;
}

/** One serves all of a process's tasks. */
class ChangeGuard {
  /** @type {Page[]} */
  #pages = [];
  /** @type {Page | null} */
  #open = null;
  /** How much more may be held before a collection. */
  #room = LEAST_ROOM_BYTES;
  /** The share of the time up to this moment is used up. */
  #spentUntil = -Infinity;
  #format;
  /** @type {string | undefined} Describes the first change that was found. */
  problem;

  /** @param {Format} format */
  constructor(format) {
    this.#format = format;
  }

  /**
   * Watches a value whose call has just ended.
   * @param {KeyId} id
   * @param {unknown} value
   */
  watch(id, value) {
    if (!isMutable(value)) return;
    if (this.#open?.isFull !== false) this.#pages.push((this.#open = new Page(this.#format)));
    this.#room -= this.#open.add(id, value);
    // Between calls, a collection would also take the hidden classes that optimized code needs.
    if (this.#room <= 0) this.#letGo();
  }

  /** Compares all values if there is time. */
  audit() {
    if (this.#pages.length === 0) return;
    const began = performance.now();
    if (began < this.#spentUntil) return;
    this.compare();
    const spent = TIME_SHARE * (performance.now() - began);
    this.#spentUntil = Math.max(this.#spentUntil, began - SAVED_UP_MS) + spent;
  }

  /** Sets `problem` if any value has changed. */
  compare() {
    if (this.problem !== undefined) return;
    for (const page of this.#pages) {
      const id = page.findChanged();
      if (id === undefined) continue;
      this.problem =
        `${nameOf(id)} was changed in place after the call that got or set it, and is read only ` +
        "from then on: get it from state in each call that changes it";
      return;
    }
  }

  /** Drops the pages of which user code keeps no value. */
  #letGo() {
    this.compare();
    if (this.problem !== undefined) return;
    const weak = this.#pages.map((page) => page.weak);
    this.#pages.length = 0; // The list itself may still be on the stack.
    this.#open = null;
    this.#room = Math.max(LEAST_ROOM_BYTES, collectGarbage() / 2);
    this.#pages = weak.flatMap((it) => it.deref()?.split() ?? []);
  }
}

module.exports = { ChangeGuard };
