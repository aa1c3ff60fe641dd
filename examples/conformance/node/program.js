// The test program of protocol_spec/TEST_PROGRAM.md, for anybolt's Node client.
"use strict";

const { existsSync } = require("node:fs");
const { appendFile, readFile } = require("node:fs/promises");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { Bolt, ExactSink, Spout, WindowBolt } = require("anybolt-client");

async function emitTaskIds(component, value) {
  const tasks = await component.emit([value], { needTaskIds: true });
  component.emit([tasks], { stream: "other" });
}

class ObedientBolt extends Bolt {
  count = 0;

  initialize(conf) {
    if (conf["test.boot"]) this.boot = this.state.get("boot");
  }

  process(tuple) {
    const [action, value] = tuple.values;
    switch (action) {
      case "echo":
        return tuple.emit([value]);
      case "describe":
        return tuple.emit([[tuple.component, tuple.stream, tuple.task]]);
      case "stream":
        return tuple.emit([value], { stream: value });
      case "direct":
        return tuple.emit([value], { stream: "direct", directTask: value });
      case "ack":
        return tuple.ack();
      case "fail":
        return tuple.fail(value);
      case "raise":
        throw new Error(value);
      case "print":
        return console.log(value);
      case "log":
        return this.log(value, "warn");
      case "task-ids":
        return emitTaskIds(tuple, value);
      case "metric":
        return this.reportMetric("seen", value);
      case "unencodable":
        return tuple.emit([() => {}]);
      case "nan":
        return tuple.emit([NaN]);
      case "bytes":
        return tuple.emit([Buffer.from([0x00, 0xff])]);
      case "fail-as":
        return tuple.fail("as asked", { kind: value });
      case "pad":
        return tuple.emit(["x".repeat(value)]);
      case "twice":
        tuple.emit([value]);
        return tuple.emit([value]);
      case "count":
        return tuple.emit([[this.taskId, ++this.count]]);
      case "slow":
        return existsSync(value) || sleep(100);
      case "get":
        return tuple.emit([this.state.get(value) ?? null]);
      case "delete":
        return this.state.delete(value);
      case "put":
        return this.state.set(...value);
      case "put-and-raise":
        this.state.set(...value);
        throw new Error("after the change");
      case "append":
        return this.state.get(value[0]).push(value[1]);
      case "boot":
        return tuple.emit([this.boot ?? null]);
      case "put-for-an-hour":
        return this.state.set(...value, { ttl: 3600 });
      case "unanchored":
        return tuple.emit([value], { anchors: [] });
      case "root":
        return tuple.emit([value], { id: tuple.id });
      case "refused":
        throw Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
      default:
        return tuple.emit([tuple.stream]);
    }
  }

  cleanup() {
    this.emit(["cleanup"]);
  }

  finishRequest(requestId, tuple) {
    if (requestId === "raise") throw new Error("as asked");
    tuple.emit([["finish", requestId]]);
  }

  abortRequest(requestId) {
    this.log(requestId, "warn");
  }
}

class ManualBolt extends Bolt {
  autoAck = false;
  held = [];

  process(tuple) {
    const [action, value] = tuple.values;
    this.held.push(tuple);
    if (action === "join") this.join(value);
    if (action === "drop") this.fail(this.held.splice(0));
    if (action === "extend") tuple.extend();
    if (action === "ack-and-put") this.ack(this.held.splice(0));
    if (action === "put" || action === "ack-and-put") this.state.set(...value);
  }

  flush() {
    this.join("flush");
  }

  join(value) {
    this.emit([value], { anchors: this.held });
    this.ack(this.held.splice(0));
  }
}

class ColumnBolt extends Bolt {
  processColumns(batch) {
    const values = batch.column(1);
    this.state.set(values[0], values);
    for (const tuple of batch) if (tuple.get(0) === "fail") tuple.fail();
  }
}

class BareSpout extends Spout {
  initialize(conf) {
    this.steps = [...conf["test.steps"]];
  }

  nextTuple() {
    const [action, value, id] = this.steps.shift() ?? [];
    switch (action) {
      case "emit":
        return this.emit([value], id === null ? {} : { id });
      case "direct":
        return this.emit([value], { stream: "direct", directTask: value });
      case "print":
        return console.log(value);
      case "task-ids":
        return emitTaskIds(this, value);
      case "reject":
        return this.reject([value], { id, reason: "rejected" });
      case "get":
        return this.emit([this.state.get(value) ?? null]);
      case "put":
        return this.state.set(...value);
      case "put-and-raise":
        this.state.set(...value);
        throw new Error("after the change");
      default:
        if (this.conf["test.finite"]) this.done();
    }
  }
}

class ReportingSpout extends BareSpout {
  ack(id) {
    this.steps.push(["emit", ["ack", id], null]);
  }

  fail(id) {
    this.steps.push(["emit", ["fail", id], id]);
  }
}

class PositionSpout extends Spout {
  keepsPosition = true;

  async nextTuple() {
    const at = this.state.get("at") ?? 0;
    if (at >= this.conf["test.steps"].length) return this.done();
    const [action, value, id] = this.conf["test.steps"][at];
    if (action === "emit") for (const item of value) this.emit([item]);
    if (action === "raise" || action === "notify") this.emit([value]);
    if (action === "raise") throw new Error("after the emit");
    if (action === "notify") this.whenSaved(() => this.log(value, "warn"));
    if (action === "reject") this.reject([value], { id, reason: "rejected" });
    if (action === "task-ids") await emitTaskIds(this, value);
    this.state.set("at", at + 1);
  }
}

class FileSink extends ExactSink {
  transaction(work) {
    return work();
  }

  async storedNumber(name) {
    const file = path.join(this.conf["test.folder"], name);
    if (!existsSync(file)) return null;
    const lines = (await readFile(file, "utf8")).trim().split("\n");
    return JSON.parse(lines.at(-1)).number;
  }

  async store(batch, name, number) {
    if (batch.column(0).includes("raise")) throw new Error("as asked");
    const line = JSON.stringify({ number, values: batch.column(1) });
    await appendFile(path.join(this.conf["test.folder"], name), `${line}\n`);
  }
}

class CountingWindows extends WindowBolt {
  by = "time";
  timeField = "value";
  size = 10;
  lateness = 2;

  initial() {
    return 0;
  }

  fold(count) {
    return count + 1;
  }

  closeWindow({ start, value }) {
    this.emit([[start, value]]);
  }
}

const roles = {
  bolt: ObedientBolt,
  "manual-bolt": ManualBolt,
  spout: ReportingSpout,
  "bare-spout": BareSpout,
  "column-bolt": ColumnBolt,
  "position-spout": PositionSpout,
  "exact-sink": FileSink,
  "window-bolt": CountingWindows,
};
roles[process.env.ANYBOLT_TEST_ROLE].run();
