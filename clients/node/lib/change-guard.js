"use strict";
// A value from state may be changed in place only during one call. A later change would not be
// saved, so it is refused. Freezing cannot do that: code that is not strict ignores a write to a
// frozen object. So each value is compared with what was saved, for as long as user code keeps it.

const { isDeepStrictEqual } = require("node:util");
const { nameOf } = require("./state-keys.js");
const { isMutable } = require("./values.js");

/** @import { KeyId } from "./state-keys.js" */
/** @import { Format, Sealed } from "./wire" */

/** Comparing takes one part in this many of the time. While that allows, it precedes each send. */
const TIME_SHARE = 20;
/** The share of this much time can be saved up. */
const SAVED_UP_MS = 1000;
const LOOKS_PER_CLOCK_READ = 8;

/** A subclass's private fields go on the object that its constructor is given. */
class Given {
  /** @param {object} object */
  constructor(object) {
    return object;
  }
}

/** What a value was saved as. Unlike a WeakMap, hidden fields cost the collector nothing. */
class Saved extends Given {
  /** @type {KeyId} */
  #id = null;
  /** @type {Sealed} */
  #sealed;

  /**
   * @param {object} value
   * @param {KeyId} id
   * @param {Sealed} sealed
   */
  static note(value, id, sealed) {
    const saved = #id in value ? value : new Saved(value);
    saved.#id = id;
    saved.#sealed = sealed;
  }

  /** @param {object} value */
  static has(value) {
    return #id in value;
  }

  /**
   * @param {Saved} value
   * @param {Format} format
   * @returns {string | undefined} The name of its key, if it has changed.
   */
  static changed(value, format) {
    try {
      if (isDeepStrictEqual(format.seal(value), value.#sealed)) return undefined;
    } catch {
      // It could be sealed before.
    }
    return nameOf(value.#id);
  }
}

/** A part keeps its whole value alive, and so watched, though user code keeps only that part. */
class Part extends Given {
  /** @type {object | undefined} */
  #whole;

  /**
   * @param {any} value
   * @param {object} whole
   */
  static tieAllIn(value, whole) {
    if (Array.isArray(value) || value instanceof Map) {
      for (const item of value.values()) if (isMutable(item)) Part.#tie(item, whole);
    } else if (!ArrayBuffer.isView(value)) {
      for (const key in value) if (isMutable(value[key])) Part.#tie(value[key], whole);
    }
  }

  /**
   * @param {object} item
   * @param {object} whole
   */
  static #tie(item, whole) {
    if (!Object.isExtensible(item)) return;
    const part = #whole in item ? item : new Part(item);
    if (part.#whole === whole) return; // A custom type may hold a cycle.
    part.#whole = whole;
    Part.tieAllIn(item, whole);
  }
}

/** One serves all of a process's tasks. */
class ChangeGuard {
  /** @type {WeakRef<any>[]} Those whose turn has come, the next one last. */
  #due = [];
  /** @type {WeakRef<any>[]} The rest, in order. */
  #watched = [];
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
   * Watches a value that was just saved.
   * @param {KeyId} id
   * @param {unknown} value
   * @param {Sealed} sealed
   */
  watch(id, value, sealed) {
    if (!isMutable(value)) return;
    Saved.note(value, id, sealed);
    Part.tieAllIn(value, value);
    this.#watched.push(new WeakRef(value));
  }

  /** @param {object} value */
  isWatched(value) {
    return Saved.has(value);
  }

  /**
   * Looks at the values in turn, as far as there is time, and sets `problem` at a change.
   * @param {boolean} thorough Whether to look at all, however long that takes.
   */
  audit(thorough) {
    const count = this.#due.length + this.#watched.length;
    if (count === 0) return;
    const began = performance.now();
    this.#spentUntil = Math.max(this.#spentUntil, began - SAVED_UP_MS);
    const deadline = thorough ? Infinity : began + (began - this.#spentUntil) / TIME_SHARE;
    for (let looks = 0; looks < count && this.problem === undefined; looks++) {
      if (looks % LOOKS_PER_CLOCK_READ === 0 && performance.now() > deadline) break;
      this.#lookAtNext();
    }
    this.#spentUntil += TIME_SHARE * (performance.now() - began);
  }

  #lookAtNext() {
    if (this.#due.length === 0) [this.#due, this.#watched] = [this.#watched.reverse(), []];
    const held = this.#due.pop();
    const value = held?.deref();
    if (held === undefined || value === undefined) return;
    this.#watched.push(held);
    const key = Saved.changed(value, this.#format);
    if (key === undefined) return;
    this.problem =
      `${key} was changed in place after the call that got or set it, and is read only ` +
      "from then on: get it from state in each call that changes it";
  }
}

module.exports = { ChangeGuard };
