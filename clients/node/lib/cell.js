"use strict";
// One key's state, as one call of a function sees it. api.d.ts documents it.

const { inspect } = require("node:util");
const { BadValue } = require("./errors.js");
const { refuseProperties } = require("./state.js");
const { now } = require("./store.js");
const { isMutable } = require("./values.js");

/** @import * as api from "./api" */
/** @import { FunctionTask } from "./function-task.js" */
/** @import { Entry } from "./store.js" */
/** @import { Sealed } from "./wire" */

const UNREAD = Symbol("unread");

/**
 * The draft stays in the cell until its call has succeeded, so a failure has nothing to undo.
 * The library's side is in static methods, which user code does not meet.
 * @implements {api.Cell}
 */
class Cell {
  #task;
  #entry;
  /** @type {Sealed} */
  #sealed;
  /** @type {number | null} */
  #expires;
  #bytes = 0;
  /** @type {unknown} */
  #draft = UNREAD;
  #mayDiffer = false;
  #isSealed = false;

  /**
   * @param {FunctionTask} task
   * @param {Entry} entry
   * @param {Cell | null} before That of the key's last good call, if it may not be kept yet.
   */
  constructor(task, entry, before) {
    const expires = before === null ? entry.expires : before.#expires;
    const hasExpired = expires !== null && expires <= now();
    this.#task = task;
    this.#entry = entry;
    this.#sealed = hasExpired ? undefined : before === null ? entry.saved : before.#sealed;
    this.#expires = hasExpired ? null : expires;
  }

  /** @returns {any} */
  get value() {
    if (this.#draft === UNREAD) {
      const sealed = this.#sealed;
      this.#draft = sealed === undefined ? sealed : this.#task.session.dialect.format.open(sealed);
      this.#mayDiffer ||= !this.#isSealed && isMutable(this.#draft);
    }
    return this.#draft;
  }

  set value(value) {
    this.#change();
    this.#draft = value ?? undefined;
    if (this.#draft === undefined) this.#expires = null;
  }

  clear() {
    this.value = undefined;
  }

  /** @param {number | null} seconds */
  expire(seconds) {
    if (seconds !== null && !Number.isFinite(seconds)) {
      throw new BadValue(`a key expires after a finite number of seconds, not ${inspect(seconds)}`);
    }
    this.#change();
    this.#expires = seconds === null ? null : now() + seconds;
  }

  [inspect.custom]() {
    return { value: this.value };
  }

  #change() {
    this.#mayDiffer = true;
    if (!this.#isSealed) return;
    this.#task.refuse("it changed `state` after its call had ended. Await that work in the call.");
  }

  /**
   * Copies the draft at the call's end, or throws a BadValue.
   * @param {Cell} cell
   */
  static seal(cell) {
    if (cell.#mayDiffer) {
      cell.#sealed = cell.#task.store.sealDraft(cell.#entry, cell.value);
      cell.#bytes = cell.#entry.bytes;
      if (cell.#sealed === undefined) cell.#expires = null;
    }
    cell.#isSealed = true;
  }

  /** @param {Cell} cell One that is sealed. */
  static keep(cell) {
    if (!cell.#mayDiffer) return;
    cell.#entry.bytes = cell.#bytes; // A later call's draft may have been measured since.
    cell.#task.store.put(cell.#entry, cell.#sealed, cell.#expires);
  }
}

refuseProperties(Cell, () => "use state.value");

/**
 * Stands in for the cell where there can be none.
 * @param {() => never} refuse Called at any use.
 */
const noCell = (refuse) => new Proxy({}, { get: refuse, set: refuse });

module.exports = { Cell, noCell };
