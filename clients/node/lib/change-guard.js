"use strict";
// A value from state may be changed in place only during one call. A later change would not be
// saved, so it is refused.

const { isDeepStrictEqual } = require("node:util");
const { nameOf } = require("./state-keys.js");
const { codecNameOf, entriesOf, isMutable } = require("./values.js");

/** @import { KeyId } from "./state-keys.js" */
/** @import { Format, Sealed } from "./wire" */

const AUDIT_MS = 1000;
const FROZEN = /not extensible|read only property|Cannot delete property/;
const REMEDY = "get it from state in each call that changes it";

function refuseChange() {
  throw new TypeError(`an earlier call saved this Map in state; ${REMEDY}`);
}

/**
 * Adds the likely cause to the engine's complaint about a frozen value.
 * @param {unknown} error
 */
function explainFrozen(error) {
  if (!(error instanceof TypeError && FROZEN.test(error.message))) return error;
  const hint = `if an earlier call saved this value in state, ${REMEDY}`;
  return new TypeError(`${error.message}; ${hint}`, { cause: error });
}

/**
 * @param {unknown} value
 * @returns {boolean} False if it holds bytes or a custom type, which cannot be frozen.
 */
function freeze(value) {
  if (!isMutable(value)) return true;
  const entries = Array.isArray(value) ? value.entries() : entriesOf(value);
  if (entries === undefined || codecNameOf(value) !== undefined) return false;
  let whole = true;
  for (const [key, item] of entries) if (!(freeze(item) && freeze(key))) whole = false;
  if (value instanceof Map && Object.isExtensible(value)) {
    const refused = { value: refuseChange };
    Object.defineProperties(value, { set: refused, delete: refused, clear: refused });
  }
  Object.freeze(value);
  return whole;
}

class ChangeGuard {
  /** @type {Map<KeyId, {held: WeakRef<object>, sealed: Sealed}>} */
  #watched = new Map();
  #nextAudit = 0;
  #format;

  /** @param {Format} format */
  constructor(format) {
    this.#format = format;
  }

  /**
   * Freezes a value that was just saved. What cannot be frozen is watched while user code keeps it.
   * @param {KeyId} id
   * @param {unknown} value
   * @param {Sealed} sealed
   */
  close(id, value, sealed) {
    if (!freeze(value)) this.#watched.set(id, { held: new WeakRef(Object(value)), sealed });
    else if (this.#watched.size > 0) this.#watched.delete(id);
  }

  /**
   * Describes a watched value that has changed, if there is one.
   * @param {boolean} now Whether to look even if the last look was recent.
   */
  audit(now) {
    if (this.#watched.size === 0 || (!now && performance.now() < this.#nextAudit)) return undefined;
    const began = performance.now();
    for (const [id, { held, sealed }] of this.#watched) {
      const value = held.deref();
      if (value === undefined) this.#watched.delete(id);
      else if (!isDeepStrictEqual(this.#format.seal(value), sealed)) {
        return `${nameOf(id)} was changed in place after the call that saved it; ${REMEDY}`;
      }
    }
    // However many there are, looking takes at most a tenth of the time.
    this.#nextAudit = began + Math.max(AUDIT_MS, 10 * (performance.now() - began));
    return undefined;
  }
}

module.exports = { ChangeGuard, explainFrozen };
