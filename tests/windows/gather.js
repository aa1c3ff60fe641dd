"use strict";
// Lists each window's `n`. Two values of it throw. With `pops`, it sums last items.

const { WindowBolt } = require("anybolt-client");

const NANOS_IN_A_MILLISECOND = 1e6;

class Gather extends WindowBolt {
  initialize({ settings }) {
    for (const [name, value] of Object.entries(settings[this.taskId] ?? settings)) {
      const setting = name.replace(/_(.)/, (_, letter) => letter.toUpperCase());
      this[setting] = name === "size" && value === NANOS_IN_A_MILLISECOND ? BigInt(value) : value;
    }
    if (this.dates) this.timeOf = (tuple) => new Date(tuple.get("time"));
  }

  keyOf(tuple) {
    return tuple.get("key");
  }

  initial() {
    return this.pops ? 0 : [];
  }

  fold(value, tuple) {
    if (this.pops) return value + tuple.get("n").pop();
    if (tuple.get("n")?.[0] === "grow") tuple.values[2].push("grown");
    if (value.length === 0 && Array.isArray(tuple.get("n"))) return tuple.get("n");
    const last = value.at(-1);
    if (Array.isArray(tuple.get("n")) && Array.isArray(last)) last.push(...tuple.get("n"));
    else value.push(tuple.get("n"));
    if (tuple.get("n") === "bad fold" && value.length > 1) throw new Error("cannot fold");
    return value;
  }

  async closeWindow({ key, start, end, value, partial }) {
    await null;
    this.emit([key, start, end, value, partial]);
    if (this.pops) return;
    if (value.includes("bad close")) throw new Error("cannot close");
    if (value.includes("reuse")) {
      value.push("more");
      this.emit([key, start, end, value, partial]);
    }
  }
}

Gather.run();
