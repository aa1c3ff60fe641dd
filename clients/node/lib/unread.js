"use strict";

/** Bytes that have come and are not yet a whole message. Those taken are never overwritten. */
class Unread {
  /** @type {Buffer} */
  #buffer = Buffer.alloc(0);
  #start = 0;
  #end = 0;
  /** How many bytes are known to hold no end of a message. */
  searched = 0;

  get length() {
    return this.#end - this.#start;
  }

  /** @param {Buffer} chunk */
  append(chunk) {
    const { length } = this;
    if (length === 0) {
      this.#buffer = chunk;
      this.#start = 0;
      this.#end = chunk.length;
      return;
    }
    if (this.#end + chunk.length > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(2 * length + chunk.length);
      this.peek().copy(grown);
      this.#buffer = grown;
      this.#start = 0;
      this.#end = length;
    }
    this.#end += chunk.copy(this.#buffer, this.#end);
  }

  peek() {
    return this.#buffer.subarray(this.#start, this.#end);
  }

  /** @param {number} count */
  skip(count) {
    this.#start += count;
    this.searched = 0;
  }
}

module.exports = { Unread };
