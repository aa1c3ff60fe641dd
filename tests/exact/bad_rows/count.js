"use strict";
// Each way to write a bolt. It counts a row before it finds that the row is bad.

const { Bolt, NeverRetry, WindowBolt } = require("anybolt-client");

const [shape, fault] = process.argv.slice(2);

function check(bolt, tuple, anchors) {
  if (!tuple.get("bad")) return;
  if (fault === "fail") tuple.fail("it is bad", { kind: "never" });
  else if (fault === "emit") bolt.emit([new Set()], { anchors });
  else throw new (fault === "never" ? NeverRetry : Error)("it is bad");
}

function count(bolt, tuples, anchors) {
  for (const tuple of tuples) {
    if (bolt.stateDirectory()) bolt.state.set("n", (bolt.state.get("n") ?? 0) + 1);
    check(bolt, tuple, anchors);
  }
}

const shapes = {
  each: class extends Bolt {
    process(tuple) {
      count(this, [tuple]);
    }
  },
  concurrent: class extends Bolt {
    concurrency = 5;
    async process(tuple) {
      await new Promise(setImmediate);
      count(this, [tuple]);
      await new Promise(setImmediate);
    }
  },
  columns: class extends Bolt {
    processColumns(batch) {
      count(this, batch, batch);
    }
  },
  holding: class extends Bolt {
    autoAck = false;
    held = [];
    process(tuple) {
      if (this.held.push(tuple) === 7) this.flush();
    }
    flush() {
      const held = this.held.splice(0);
      count(this, held, held);
      this.ack(held);
    }
  },
  window: class extends WindowBolt {
    by = "time";
    size = 2000;
    slide = 1000;
    initial() {
      return 0;
    }
    fold(value, tuple) {
      check(this, tuple);
      return value + 1;
    }
    closeWindow({ value }) {
      this.emit([value]);
    }
  },
};

shapes[shape].run();
