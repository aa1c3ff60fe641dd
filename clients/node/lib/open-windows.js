"use strict";
// A task's open windows, in state. The Python client uses the same keys. No I/O.

const { isDeepStrictEqual } = require("node:util");
const { roundedDown } = require("./fractions.js");
const { Grid } = require("./grid.js");
const { idOf, keyOf } = require("./state-keys.js");
const { State } = require("./state.js");
const { narrow } = require("./values.js");

/** @import * as api from "./api" */
/** @import { KeyId } from "./state-keys.js" */
/** @import { Store } from "./store.js" */

/**
 * @typedef {object} Slot Where a window's value is kept.
 * @property {number} number
 * @property {KeyId} key
 * @property {KeyId} id Of its state key. Making one is slow, so each open window keeps its own.
 */

const PROGRESS = "anybolt.windows";
/** With the window's number and key. */
const VALUE = "anybolt.window";
/** With the key. */
const COUNT = "anybolt.count";

/**
 * @param {number} number
 * @param {any} key
 * @returns {Slot}
 */
const slotOf = (number, key) => ({ number, key: idOf(key), id: idOf([VALUE, number, key]) });

/**
 * State format 1 has the latest time from each upstream task, which the host never heard.
 * @param {any[][]} sources
 */
function latestOf(sources) {
  const times = sources.map((source) => Number(source.at(-1)));
  const believable = 2 * Math.max(Date.now() / 1000, Math.min(...times));
  return Math.max(...times.filter((time) => time <= believable));
}

class OpenWindows {
  #state;
  #by;
  #shape;
  #firstOpen;
  #latest;
  #now = 0;
  // These two indexes may name windows that are not in state, if a call was undone.
  /** @type {Map<number, Map<KeyId, Slot>>} */
  #open = new Map();
  /** @type {Map<KeyId, Slot>} */
  #full = new Map();

  /**
   * @param {Store} store
   * @param {Pick<api.WindowBolt<any, any>, "by" | "size" | "slide">} settings
   */
  constructor(store, { by, size, slide }) {
    this.#state = new State(store);
    this.#by = by;
    this.#shape = [by, size, slide ?? size].map((it) => (typeof it === "bigint" ? narrow(it) : it));
    this.grid = new Grid(size, slide ?? size);
    const saved = this.#state.get(PROGRESS) ?? {};
    /** The `by`, `size` and `slide` of the stored windows, if those are others. */
    this.otherShape = isDeepStrictEqual(saved.grid, this.#shape) ? undefined : saved.grid;
    this.#firstOpen = Number(saved.first_open ?? -Infinity);
    this.#latest = latestOf(saved.latest ?? []);
    for (const [, number, key] of this.#stored()) {
      const slot = this.slot(number, key);
      if (by === "count") this.#full.set(slot.id, slot);
    }
  }

  /**
   * @param {number} number
   * @param {any} key
   */
  slot(number, key) {
    if (this.#by === "count") return slotOf(number, key);
    let slots = this.#open.get(number);
    if (slots === undefined) this.#open.set(number, (slots = new Map()));
    let slot = slots.get(idOf(key));
    if (slot === undefined) slots.set((slot = slotOf(number, key)).key, slot);
    return slot;
  }

  /** @param {any} key Counts a tuple, and returns the numbers of its windows. */
  countOne(key) {
    const { grid } = this;
    const position = this.#state.get([COUNT, key]) ?? 0;
    const numbers = grid
      .covering(position)
      .filter((n) => n * grid.slide === position || this.#state.has([VALUE, n, key]));
    this.#state.set([COUNT, key], position + 1);
    if (grid.end(numbers[0]) === position + 1) {
      const slot = slotOf(numbers[0], key);
      this.#full.set(slot.id, slot);
    }
    return numbers;
  }

  /** Returns the numbers of the windows that hold this moment. */
  advanceClock() {
    this.#now = Math.max(this.#now, Date.now() / 1000);
    const numbers = this.grid.covering(this.#now);
    this.#firstOpen = numbers[0];
    return numbers;
  }

  /**
   * @param {number} watermark
   * @param {number} latest
   */
  advanceTime(watermark, latest) {
    this.#latest = Math.max(this.#latest, latest);
    if (watermark === -Infinity) return;
    this.#firstOpen = Math.max(this.#firstOpen, this.grid.firstOpenAt(watermark));
  }

  /** @param {number} number */
  hasClosed(number) {
    return number < this.#firstOpen;
  }

  /** The end of the last window that has closed. There must be one. */
  get closedUpTo() {
    return this.grid.end(this.#firstOpen - 1);
  }

  /** The earliest time that a later result can be for. */
  get floor() {
    const first = this.#firstOpen;
    return first === -Infinity ? first : roundedDown(this.grid.start(first));
  }

  /** Saves how far time has come, and returns the windows that have ended since the last call. */
  takeEnded() {
    if (this.#by === "clock") this.advanceClock();
    this.#save();
    const ended = [...this.#full.values()].filter((slot) => this.#isFull(slot));
    this.#full.clear();
    const numbers = [...this.#open.keys()].filter((number) => this.hasClosed(number));
    for (const number of numbers.sort((a, b) => a - b)) {
      for (const slot of this.#open.get(number)?.values() ?? []) ended.push(slot);
      this.#open.delete(number);
    }
    return ended;
  }

  /** Ends all other windows. A later run does not open them again, but for an outlier's. */
  takeTheRest() {
    const { grid } = this;
    const rest = this.#stored();
    if (this.#latest > -Infinity) {
      const after = Math.max(...grid.covering(this.#latest)) + 1;
      this.#firstOpen = Math.max(this.#firstOpen, after);
    }
    for (const [, number, key] of rest) {
      if (this.#by === "count") {
        const count = this.#state.get([COUNT, key]);
        this.#state.set([COUNT, key], Math.ceil(count / grid.slide) * grid.slide);
      } else if (number === this.#firstOpen && this.floor <= this.#latest) {
        this.#firstOpen++; // `latest` was rounded down, out of this window.
      }
    }
    this.#save();
    return rest.map(([, number, key]) => slotOf(number, key));
  }

  /** How long until a window can end with no more input. */
  get secsToNextEnd() {
    if (this.#by !== "clock" || this.#open.size === 0) return Infinity;
    return Number(this.grid.end(this.#firstOpen)) - Date.now() / 1000;
  }

  /** @param {Slot} slot */
  #isFull({ number, key }) {
    const count = this.#state.get([COUNT, /** @type {api.StateKey} */ (keyOf(key))]) ?? 0;
    return count >= this.grid.end(number);
  }

  /** @returns {[string, number, any][]} The state keys of windows, in order of their numbers. */
  #stored() {
    const names = [...this.#state.keys()].filter((key) => Array.isArray(key) && key[0] === VALUE);
    return names.sort((a, b) => a[1] - b[1]);
  }

  #save() {
    const progress = { ...this.#state.get(PROGRESS), grid: this.#shape };
    if (this.#by === "time" && this.#firstOpen > -Infinity) progress.first_open = this.#firstOpen;
    this.#state.set(PROGRESS, progress);
  }
}

module.exports = { OpenWindows };
