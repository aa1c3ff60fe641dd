"use strict";
// Where fixed windows begin and end. The Python client has the same edges.

const { NeverRetry } = require("./errors.js");
const { fractionOf, nearest } = require("./fractions.js");
const { narrow } = require("./values.js");

/** @typedef {number | bigint} Time */

/** Past it, a number cannot tell one window from the next. */
const MOST_WINDOWS = 2 ** 53;

/**
 * Window number n covers n * slide up to, but not including, n * slide + size.
 * Edges are worked out in fractions, so with a size of 0.1 the fourth window starts at 0.3.
 */
class Grid {
  // In units of 1 / scale, the size and the slide are whole numbers.
  #scale;
  #size;
  #slide;
  #givesBigInts;
  /** The last answer of `covering`, and the times that have the same one. */
  #pane = { numbers: [0], since: /** @type {Time} */ (0), until: /** @type {Time} */ (0) };

  /**
   * @param {Time} size
   * @param {Time} slide
   */
  constructor(size, slide) {
    const [[sizeOver, sizeUnder], [slideOver, slideUnder]] = [size, slide].map(fractionOf);
    this.#scale = sizeUnder * slideUnder;
    this.#size = sizeOver * slideUnder;
    this.#slide = slideOver * sizeUnder;
    this.#givesBigInts = typeof size === "bigint" && typeof slide === "bigint";
    this.slide = Number(slide);
  }

  /** @param {number} number */
  start(number) {
    return this.#unscaled(BigInt(number) * this.#slide);
  }

  /** @param {number} number */
  end(number) {
    return this.#unscaled(BigInt(number) * this.#slide + this.#size);
  }

  /** @param {number} number */
  bounds(number) {
    const type = this.#givesBigInts ? BigInt : Number;
    return { start: type(this.start(number)), end: type(this.end(number)) };
  }

  /**
   * The windows that hold this moment. All before them have ended by then.
   * @param {Time} at
   * @returns {readonly number[]}
   */
  covering(at) {
    if (this.#pane.since <= at && at < this.#pane.until) return this.#pane.numbers;
    let last = Math.floor(Number(at) / this.slide) + 0; // -0 + 0 is 0
    if (!(Math.abs(last) < MOST_WINDOWS - 4)) {
      throw new NeverRetry(`the time ${at} is out of range`);
    }
    while (this.start(last) > at) last--;
    while (this.start(last + 1) <= at) last++;
    let first = last - Number((this.#size - 1n) / this.#slide);
    if (this.end(first) <= at) first++;
    const numbers = [];
    for (let number = first; number <= last; number++) numbers.push(number);
    const [opened, closed] = [this.start(last), this.end(first - 1)];
    const [opens, closes] = [this.start(last + 1), this.end(first)];
    const since = opened > closed ? opened : closed;
    this.#pane = { numbers, since, until: opens < closes ? opens : closes };
    return numbers;
  }

  /** @param {number} watermark The first window that has not ended by then. */
  firstOpenAt(watermark) {
    const reach = (MOST_WINDOWS / 2) * this.slide;
    return this.covering(Math.min(Math.max(watermark, -reach), reach))[0];
  }

  /** @param {bigint} scaled */
  #unscaled(scaled) {
    return this.#scale === 1n ? narrow(scaled) : nearest(scaled, this.#scale);
  }
}

module.exports = { Grid };
