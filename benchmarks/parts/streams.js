"use strict";

const { Bolt } = require("anybolt-client");

class Streams extends Bolt {
  /** @param {import("anybolt-client").Tuple} tuple */
  process(tuple) {
    tuple.emit(tuple.values, { stream: tuple.values[0] % 2 ? "odd" : "even" });
  }
}

Streams.run();
