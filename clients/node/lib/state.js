"use strict";

const { inspect } = require("node:util");
const { badValueAt, checkOptions } = require("./errors.js");
const { idOf, keyOf, nameOf } = require("./state-keys.js");
const { notAValue } = require("./values.js");

/** @import * as api from "./api" */

/**
 * A task's state as user code sees it: like a Map, with keys compared by value.
 * @implements {api.State}
 */
class State {
  #store;

  /** @param {import("./store.js").Store} store */
  constructor(store) {
    this.#store = store;
  }

  get size() {
    return this.#store.ids().length;
  }

  /** @param {unknown} key */
  has(key) {
    return this.#store.find(idOf(key)) !== undefined;
  }

  /** @type {api.State["get"]} */
  get(key) {
    const entry = this.#store.find(idOf(key));
    return entry && this.#store.read(entry);
  }

  /**
   * @param {unknown} key
   * @param {unknown} value
   * @param {{ttl?: number}} [options]
   */
  set(key, value, options) {
    if (options !== undefined) checkOptions(options);
    const ttl = options?.ttl;
    if (ttl !== undefined && !(Number.isFinite(ttl) && ttl > 0)) {
      throw new RangeError(`ttl must be a positive number of seconds, not ${inspect(ttl)}`);
    }
    if (value === undefined) throw badValueAt(nameOf(idOf(key)), notAValue(value));
    this.#store.write(idOf(key), value, ttl);
    return this;
  }

  /** @param {unknown} key */
  delete(key) {
    const entry = this.#store.find(idOf(key));
    if (entry) this.#store.write(entry.id, undefined);
    return entry !== undefined;
  }

  clear() {
    for (const id of this.#store.ids()) this.#store.write(id, undefined);
  }

  /** @returns {Generator<any, void>} */
  *keys() {
    for (const id of this.#store.ids()) if (this.#store.find(id)) yield keyOf(id);
  }

  /** @returns {Generator<[any, any], void>} */
  *entries() {
    for (const key of this.keys()) yield [key, this.get(key)];
  }

  *values() {
    for (const key of this.keys()) yield this.get(key);
  }

  [Symbol.iterator]() {
    return this.entries();
  }
}

/**
 * An assignment to a property would work in memory, and never be saved. A trap's error, unlike a
 * frozen object's, is thrown in code that is not strict too.
 * @param {Function} Class
 * @param {(name: string) => string} advice
 */
function refuseProperties(Class, advice) {
  /** @type {ProxyHandler<object>} */
  const trap = {
    set(_, key) {
      throw new TypeError(`state saves no properties: ${advice(inspect(key))}`);
    },
  };
  Object.setPrototypeOf(Class.prototype, new Proxy({}, trap));
}

refuseProperties(State, (name) => `use state.set(${name}, value) and state.get`);

module.exports = { State, refuseProperties };
