"use strict";
// A task's open windows, in state. The Python client uses the same keys.

const { isDeepStrictEqual } = require("node:util");
const { idOf, keyOf } = require("./state-keys.js");
const { Watermark } = require("./watermark.js");

/** @import * as api from "./api" */
/** @import { KeyId } from "./state-keys.js" */
/** @import { State } from "./state.js" */
/** @import { Grid } from "./windowing.js" */
/** @typedef {[string, number, any]} Slot The state key of a window: a name, its number, its key. */

const PROGRESS = "anybolt.windows";
const VALUE = "anybolt.window";
const COUNT = "anybolt.count";
/** After a crash, replays come behind newer tuples, so the watermark is held for this long. */
const RECOVERY_SECS = 5;

const steadyNow = () => performance.now() / 1000;

/**
 * @param {unknown} key
 * @param {string} name
 * @returns {key is Slot}
 */
const isNamed = (key, name) => Array.isArray(key) && key[0] === name;

/**
 * The keys that are lists and start with this name, in order of their numbers.
 * @param {State} state
 * @param {string} name
 */
function keysNamed(state, name) {
  return [...state.keys()].filter((key) => isNamed(key, name)).sort((a, b) => a[1] - b[1]);
}

class OpenWindows {
  #state;
  #grid;
  #lateness;
  #watermark;
  #firstOpen;
  #heldUntil;
  #now = 0;
  // These two indexes may name windows that are not in state, if a call was undone.
  /** @type {Map<number, Set<KeyId>>} */
  #open = new Map();
  /** @type {Map<KeyId, Slot>} */
  #full = new Map();

  /**
   * @param {State} state
   * @param {Grid} grid
   * @param {Pick<api.WindowBolt, "context" | "lateness" | "idleSecs">} settings
   */
  constructor(state, grid, { context, lateness, idleSecs }) {
    const saved = state.get(PROGRESS) ?? {};
    this.#state = state;
    this.#grid = grid;
    this.#lateness = lateness;
    this.#watermark = new Watermark(context, idleSecs);
    for (const [component, stream, index, latest] of saved.latest ?? []) {
      for (const source of this.#watermark.sources) {
        if (isDeepStrictEqual(source.name, [component, stream, index])) source.latest = latest;
      }
    }
    this.#firstOpen = Number(saved.first_open ?? -Infinity);
    this.#heldUntil = saved.running ? steadyNow() + RECOVERY_SECS : 0;
    for (const slot of keysNamed(state, VALUE)) {
      if (grid.by === "count") this.#full.set(idOf(slot), slot);
      else this.#note(slot);
    }
  }

  /** @returns {Slot[]} The windows of this key's next tuple. */
  slotsByCount(/** @type {any} */ key) {
    const position = this.#state.get([COUNT, key]) ?? 0;
    const slots = this.#slots(this.#grid.covering(position), key).filter(
      (slot) => slot[1] * this.#grid.slide === position || this.#state.has(slot),
    );
    this.#state.set([COUNT, key], position + 1);
    if (this.hasEnded(slots[0])) this.#full.set(idOf(slots[0]), slots[0]);
    return slots;
  }

  slotsByClock(/** @type {any} */ key) {
    return this.#slots(this.#advanceClock(), key);
  }

  /**
   * @param {number} at
   * @param {any} key
   * @returns {Slot[] | null} Null if the time is late.
   */
  slotsByTime(at, key) {
    const numbers = this.#grid.covering(at);
    return numbers[0] < this.#firstOpen ? null : this.#slots(numbers, key);
  }

  /**
   * @param {api.Tuple} tuple
   * @param {number} at
   */
  observe(tuple, at) {
    const now = steadyNow();
    this.#watermark.observe(tuple, at, now);
    if (now >= this.#heldUntil) this.#advanceTime();
  }

  /** @param {Slot} slot One that has just got its first tuple. */
  opened(slot) {
    if (this.#grid.by !== "count") this.#note(slot);
  }

  /** @param {Slot} slot */
  hasEnded([, number, key]) {
    if (this.#grid.by !== "count") return number < this.#firstOpen;
    return (this.#state.get([COUNT, key]) ?? 0) >= this.#grid.bounds(number).end;
  }

  /**
   * Saves how far time has come, and returns the windows that have ended since the last call.
   * @param {boolean} running False at an orderly end.
   */
  takeEnded(running) {
    if (!running) this.#heldUntil = 0;
    if (this.#grid.by === "clock") this.#advanceClock();
    else if (this.#grid.by === "time" && steadyNow() >= this.#heldUntil) this.#advanceTime();
    this.#save(running);
    const ended = [...this.#full.values()].filter((slot) => this.hasEnded(slot));
    this.#full.clear();
    const numbers = [...this.#open.keys()].filter((number) => number < this.#firstOpen);
    for (const number of numbers.sort((a, b) => a - b)) {
      for (const id of this.#open.get(number) ?? []) ended.push([VALUE, number, keyOf(id)]);
      this.#open.delete(number);
    }
    return ended;
  }

  /** Ends all other windows, so that a later run does not open them again. */
  takeTheRest() {
    const { by, slide } = this.#grid;
    const rest = keysNamed(this.#state, VALUE).filter((slot) => !this.hasEnded(slot));
    for (const [, number, key] of rest) {
      if (by !== "count") this.#firstOpen = number + 1;
      else this.#state.set([COUNT, key], Math.ceil(this.#state.get([COUNT, key]) / slide) * slide);
    }
    this.#save(false);
    return rest;
  }

  /** How long until a window can end with no more input. */
  get secsToNextEnd() {
    if (this.#grid.by === "time" && this.#heldUntil > 0) return this.#heldUntil - steadyNow();
    if (this.#grid.by !== "clock" || this.#open.size === 0) return Infinity;
    return this.#grid.bounds(this.#firstOpen).end - Date.now() / 1000;
  }

  /**
   * @param {number[]} numbers
   * @param {any} key
   * @returns {Slot[]}
   */
  #slots(numbers, key) {
    return numbers.map((number) => [VALUE, number, key]);
  }

  /** @param {Slot} slot */
  #note([, number, key]) {
    this.#open.set(number, (this.#open.get(number) ?? new Set()).add(idOf(key)));
  }

  #advanceClock() {
    this.#now = Math.max(this.#now, Date.now() / 1000);
    const numbers = this.#grid.covering(this.#now);
    this.#firstOpen = numbers[0];
    return numbers;
  }

  #advanceTime() {
    const { time } = this.#watermark;
    this.#heldUntil = 0;
    if (time === -Infinity) return;
    this.#firstOpen = Math.max(this.#firstOpen, this.#grid.covering(time - this.#lateness)[0]);
  }

  /** @param {boolean} running */
  #save(running) {
    const { by, size, slide } = this.#grid;
    /** @type {Record<string, unknown>} */
    const progress = { grid: [by, size, slide] };
    if (by === "time") {
      const heard = this.#watermark.sources.filter(({ latest }) => latest > -Infinity);
      progress.latest = heard.map(({ name, latest }) => [...name, latest]);
      progress.running = running;
      if (this.#firstOpen > -Infinity) progress.first_open = this.#firstOpen;
    }
    this.#state.set(PROGRESS, progress);
  }
}

module.exports = { OpenWindows, PROGRESS };
