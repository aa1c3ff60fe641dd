"use strict";

const { Bolt } = require("anybolt-client");

class Relay extends Bolt {
  /** @param {import("anybolt-client").Tuple} tuple */
  process(tuple) {
    tuple.emit(tuple.values);
  }
}

Relay.run();
