"use strict";
// What values from state held when their calls ended, so that a later change can be found.

const { checkDepth, codecNameOf, codecs, isMutable, isPlain, isSame } = require("./values.js");

/** @import { KeyId } from "./state-keys.js" */
/** @import { Format } from "./wire" */

/** Values share a page, as objects of their own would cost more than all the comparing. */
const CELLS_PER_PAGE = 256;
const SPARE_CELLS = 32;
const BYTES_PER_CELL = 20;
/** Marks where a list or a map ends. */
const END = Symbol("end");

/** A subclass's private fields go on the object that its constructor is given. */
class Given {
  /** @param {object} object */
  constructor(object) {
    return object;
  }
}

/** A value, or any part of it, keeps its page alive. A WeakMap would do that far more slowly. */
class Tied extends Given {
  /** @type {WeakMap<object, Page>} */
  static #notExtensible = new WeakMap();
  /** @type {Page | undefined} */
  #page;

  /** @param {object} value */
  static has(value) {
    return #page in value;
  }

  /**
   * @param {object} value
   * @param {Page} page
   */
  static tie(value, page) {
    if (#page in value) value.#page = page;
    else if (Object.isExtensible(value)) new Tied(value).#page = page;
    else Tied.#notExtensible.set(value, page);
  }
}

/** Snapshots of some values: for each, its key's id and then all that it held, in order. */
class Page {
  weak = new WeakRef(this);
  /** @type {any[]} */
  #cells;
  #count = 0;
  /** How many cells hold whole snapshots. A walk compares below that, and records from there on. */
  #used = 0;
  #at = 0;
  #format;

  /** @param {Format} format */
  constructor(format, cells = CELLS_PER_PAGE + SPARE_CELLS) {
    this.#cells = new Array(cells);
    this.#format = format;
  }

  get isFull() {
    return this.#used >= CELLS_PER_PAGE;
  }

  /**
   * Passes over a value that could not be saved either.
   * @param {KeyId} id
   * @param {object} value
   * @returns {number} Roughly the bytes that the value and its snapshot take.
   */
  add(id, value) {
    const sealedBefore = this.#format.bytes;
    this.#cells[this.#used] = id;
    if (!this.#walkFrom(this.#used + 1, value)) return BYTES_PER_CELL;
    this.#count++;
    let bytes = this.#format.bytes - sealedBefore;
    while (this.#used < this.#at) {
      const cell = this.#cells[this.#used++];
      if (isMutable(cell)) Tied.tie(cell, this);
      bytes += BYTES_PER_CELL + (typeof cell === "string" ? cell.length : 0);
    }
    return bytes;
  }

  /** @returns {KeyId | undefined} The id of a value that has changed. */
  findChanged() {
    for (let start = 0; start < this.#used; start = this.#at) {
      if (!this.#walkFrom(start + 1, this.#cells[start + 1])) return this.#cells[start];
    }
    return undefined;
  }

  /** A page for each value, so that one that is kept holds on to no other. None may have changed. */
  split() {
    if (this.#count === 1) return [this];
    const pages = [];
    for (let start = 0; start < this.#used;) {
      const page = new Page(this.#format, 0);
      page.add(this.#cells[start], this.#cells[start + 1]);
      pages.push(page);
      start += page.#used;
    }
    return pages;
  }

  /**
   * @param {number} cell
   * @param {object} value
   */
  #walkFrom(cell, value) {
    this.#at = cell;
    try {
      return this.#walk(value, 0);
    } catch {
      return false; // It is not a tuple value.
    }
  }

  /**
   * @param {any} value
   * @param {number} depth
   * @returns {boolean} False at a difference.
   */
  #walk(value, depth) {
    if (!this.#visit(value)) return false;
    if (!isMutable(value)) return true;
    const isCustom = codecs.size > 0 && codecNameOf(value) !== undefined;
    if (isCustom || !(Array.isArray(value) || isPlain(value) || value instanceof Map)) {
      return this.#visit(this.#format.seal(value));
    }
    checkDepth(depth);
    if (Array.isArray(value)) {
      for (let i = 0; i < value.length; i++) if (!this.#walk(value[i], depth + 1)) return false;
    } else if (value instanceof Map) {
      for (const pair of value) for (const it of pair) if (!this.#walk(it, depth + 1)) return false;
    } else {
      for (const key in value) {
        const item = value[key];
        if (!this.#visit(key)) return false;
        if (!(isMutable(item) ? this.#walk(item, depth + 1) : this.#visit(item))) return false;
      }
    }
    return this.#visit(END);
  }

  /** @param {unknown} item */
  #visit(item) {
    const at = this.#at++;
    if (at < this.#used) return Object.is(item, this.#cells[at]) || isSame(item, this.#cells[at]);
    this.#cells[at] = item;
    return true;
  }
}

const hasSnapshot = Tied.has;

module.exports = { Page, hasSnapshot };
