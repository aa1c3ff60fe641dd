"use strict";
// Which windows a tuple belongs to, and which settings are valid. No I/O.

const { inspect } = require("node:util");
const { NeverRetry } = require("./errors.js");

const MOST_OVERLAP = 10000;
const ROUNDING = 1e-9;

/** Window number n covers n * slide up to n * slide + size. */
class Grid {
  /**
   * @param {string} by
   * @param {number} size
   * @param {number} slide
   */
  constructor(by, size, slide) {
    this.by = by;
    this.size = size;
    this.slide = slide;
  }

  /** @param {number} number */
  bounds(number) {
    return { start: number * this.slide, end: number * this.slide + this.size };
  }

  /**
   * The windows that hold this moment. All before them have ended by then.
   * @param {number} at
   */
  covering(at) {
    const last = Math.floor(at / this.slide);
    const overlap = this.size / this.slide;
    const first =
      Math.abs(overlap - Math.round(overlap)) < ROUNDING
        ? last - Math.round(overlap) + 1
        : Math.min(Math.floor((at - this.size) / this.slide) + 1, last);
    if (!Number.isSafeInteger(last)) throw new NeverRetry(`the time ${at} is out of range`);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  }
}

/**
 * @param {Grid} grid
 * @param {number} lateness
 * @param {number} idleSecs
 */
function mistakeIn({ by, size, slide }, lateness, idleSecs) {
  if (!["clock", "count", "time"].includes(by)) {
    return `\`by\` must be "clock", "count" or "time", not ${inspect(by)}`;
  }
  for (const [name, value] of Object.entries({ size, slide })) {
    if (!(Number.isFinite(value) && value > 0)) {
      return `\`${name}\` must be a positive number, not ${inspect(value)}`;
    }
    if (by === "count" && !Number.isInteger(value)) {
      return `\`${name}\` counts tuples, so it must be a whole number, not ${value}`;
    }
  }
  if (slide > size) return "`slide` cannot exceed `size`: tuples between windows would be dropped";
  if (size / slide > MOST_OVERLAP) return `\`size\` can be at most ${MOST_OVERLAP} times \`slide\``;
  if (!(Number.isFinite(lateness) && lateness >= 0)) {
    return `\`lateness\` must be a number from 0, not ${inspect(lateness)}`;
  }
  if (lateness > 0 && by !== "time") return '`lateness` needs `by` to be "time"';
  if (!(typeof idleSecs === "number" && idleSecs > 0)) {
    return `\`idleSecs\` must be a positive number, not ${inspect(idleSecs)}`;
  }
  return undefined;
}

module.exports = { Grid, mistakeIn };
