"use strict";

const { ProtocolError } = require("./errors.js");

const MAX_FRAME_BYTES = 64 << 20;

/** Bytes that have come and are not yet a whole message. Those taken are never overwritten. */
class Unread {
  /** @type {Buffer} */
  #buffer = Buffer.alloc(0);
  #start = 0;
  #end = 0;
  /** How many bytes are known to hold no end of a message. */
  searched = 0;
  limit = MAX_FRAME_BYTES;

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

  /** @param {number} size The least that the next message can measure. */
  checkSize(size) {
    // The host's limit is on what it takes in. It adds an envelope when it passes a row on.
    if (size > 2 * Math.max(this.limit, MAX_FRAME_BYTES)) {
      throw new ProtocolError(`a message is longer than the limit of ${this.limit} bytes`);
    }
  }
}

module.exports = { MAX_FRAME_BYTES, Unread };
