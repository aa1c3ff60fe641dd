"use strict";

const { writeFileSync } = require("node:fs");
const { Bolt } = require("anybolt-client");

class Report extends Bolt {
  totals = new Map();

  process(tuple) {
    this.totals.set(tuple.get(0), tuple.get(1));
  }

  cleanup() {
    writeFileSync(this.conf["bench.output"], JSON.stringify(Object.fromEntries(this.totals)));
  }
}

Report.run();
