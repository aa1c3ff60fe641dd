"use strict";
// Count and sum by page and minute.

const { WindowBolt } = require("anybolt-client");

/** @import { Tuple, Window } from "anybolt-client" */

class Minutes extends WindowBolt {
  by = /** @type {const} */ ("time");
  timeField = "ts";
  size = 60;
  lateness = 5;

  /** @param {Tuple} tuple */
  keyOf(tuple) {
    return tuple.get("page");
  }

  initial() {
    return [0, 0];
  }

  /**
   * @param {number[]} value
   * @param {Tuple} tuple
   */
  fold(value, tuple) {
    return [value[0] + 1, value[1] + tuple.get("size")];
  }

  /** @param {Window} window */
  closeWindow({ key, start, value }) {
    this.emit([key, start, ...value]);
  }
}

Minutes.run();
