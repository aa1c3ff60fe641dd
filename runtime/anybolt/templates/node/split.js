"use strict";

const { Bolt } = require("anybolt-client");

class Split extends Bolt {
  // The emits are anchored to the input. It is acked on return, and fails on an exception.
  process(tuple) {
    for (const word of tuple.get("line").toLowerCase().match(/\S+/g) ?? []) tuple.emit([word]);
  }
}

Split.run();
