"use strict";
// The times of a bolt's inputs, while they wait to be reported. No I/O.

const { addToRanges } = require("./ranges.js");

/** A time, and at worst a range of its own. */
const BYTES_PER_INPUT = 8 + 18;

/** @typedef {{ranges: number[], times: number[], late: number}} Part What fits in one message. */

class TimeReport {
  /** @type {Part[]} */
  #parts = [];
  #most;

  /** @param {number} room The most that one frame's content may measure. */
  constructor(room) {
    this.#most = Math.max(1, Math.floor(room / BYTES_PER_INPUT));
  }

  /**
   * @param {number} serial
   * @param {number} time
   * @param {boolean} isLate
   */
  add(serial, time, isLate) {
    let part = this.#parts.at(-1);
    if (part === undefined || part.times.length >= this.#most) {
      this.#parts.push((part = { ranges: [], times: [], late: 0 }));
    }
    addToRanges(part.ranges, serial);
    part.times.push(time);
    if (isLate) part.late++;
  }

  /** The `times` messages. */
  take() {
    return this.#parts.splice(0).map(({ ranges, times, late }) => {
      const packed = Buffer.allocUnsafe(8 * times.length);
      times.forEach((time, i) => packed.writeDoubleLE(time, 8 * i));
      return { type: "times", ranges, times: packed, late };
    });
  }
}

module.exports = { TimeReport };
