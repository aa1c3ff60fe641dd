"use strict";
// Turns what one call of a function returns or yields into rows, and holds them until it ends.

const { inspect } = require("node:util");
const { BadValue } = require("./errors.js");
const { isMutable } = require("./values.js");

/** @import { HeldRows, Outbox } from "./outbox.js" */
/** @import { Sealed } from "./wire" */

/** @param {unknown} value What a generator has returned. */
function refuseReturned(value) {
  if (value === undefined || value === null || (Array.isArray(value) && !value.length)) return;
  throw new BadValue("a generator's returned value would be lost: yield it, and return nothing");
}

/** @implements {HeldRows} */
class Results {
  count = 0;
  /** @type {Sealed[]} */
  values = [];
  /** @type {number[]} */
  sizes = [];
  /** Set at a time-out, so that a generator is not run on. */
  isAbandoned = false;
  #outbox;
  #fields;
  /** @type {unknown[]} */
  #row = [null];

  /**
   * @param {Outbox} outbox
   * @param {string[]} fields Those of the output.
   */
  constructor(outbox, fields) {
    this.#outbox = outbox;
    this.#fields = fields;
  }

  /**
   * Throws what a generator throws, or a BadValue.
   * @param {any} result
   * @returns {Promise<void> | undefined} A promise if there is more to wait for.
   */
  take(result) {
    if (result === undefined || result === null || this.isAbandoned) return undefined;
    if (typeof result !== "object" || Array.isArray(result)) {
      this.#add(result);
    } else if (typeof result.next === "function" && Symbol.iterator in result) {
      let step;
      try {
        while (!(step = result.next()).done) this.#add(step.value);
      } finally {
        if (!step?.done) result.return?.();
      }
      refuseReturned(step.value);
    } else if (typeof result.then === "function") {
      return Promise.resolve(result).then((value) => this.take(value));
    } else if (Symbol.asyncIterator in result) {
      return this.#takeEach(result);
    } else {
      this.#add(result);
    }
    return undefined;
  }

  /** @param {AsyncIterable<unknown>} items */
  async #takeEach(items) {
    const iterator = items[Symbol.asyncIterator]();
    let step;
    try {
      while (!(step = await iterator.next()).done && !this.isAbandoned) this.#add(step.value);
    } finally {
      if (!step?.done) await iterator.return?.();
    }
    if (step.done) refuseReturned(step.value);
  }

  /** @param {unknown} item */
  #add(item) {
    const width = this.#fields.length;
    if (width === 1) {
      this.#row[0] = item;
      this.#outbox.hold(this, this.#row);
    } else if (width > 1) {
      this.#outbox.hold(this, Array.isArray(item) ? item : this.#byName(item));
    }
  }

  /** @param {any} item */
  #byName(item) {
    const fields = this.#fields;
    if (!isMutable(item)) {
      const shown = inspect(item, { maxStringLength: 80 });
      const listed = JSON.stringify(fields);
      throw new BadValue(
        `a result for the fields ${listed} is an array or an object, not ${shown}`,
      );
    }
    for (let i = 0; i < fields.length; i++) {
      const field = fields[i];
      const value = item instanceof Map ? item.get(field) : Reflect.get(item, field);
      const isBuiltIn = value === Reflect.get(Object.prototype, field, item);
      if (value === undefined || isBuiltIn) {
        throw new BadValue(`the result has no value for the field "${field}"; for none, use null`);
      }
      this.#row[i] = value;
    }
    return this.#row;
  }
}

module.exports = { Results };
