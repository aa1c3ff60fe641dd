"use strict";

const { Bolt } = require("anybolt-client");

class Split extends Bolt {
  /** @param {import("anybolt-client").Tuple} tuple */
  process(tuple) {
    const line = tuple.get("line").toLowerCase();
    for (const word of line.match(/\p{L}{4,}/gu) ?? []) tuple.emit([word]);
  }
}

Split.run();
