"use strict";
// A small host. It turns every dialect's output into one list of events, a row or a verdict each.

const assert = require("node:assert/strict");
const { Bolt } = require("anybolt-client");
const { roleOf } = require("../../clients/node/lib/components.js");
const { JsonFormat } = require("../../clients/node/lib/json.js");
const { MsgpackFormat } = require("../../clients/node/lib/msgpack.js");
const { packr } = require("../../clients/node/lib/msgpackr.js");
const { serialsIn } = require("../../clients/node/lib/ranges.js");
const { serve } = require("../../clients/node/lib/run.js");
const { Unread } = require("../../clients/node/lib/unread.js");

/** "storm" is JSON with no offer. */
const DIALECTS = ["batch", "json", "msgpack", "storm"];
const EXTENDED = DIALECTS.slice(0, 3);
const STREAMS = { default: ["word"], pairs: ["word", "count"], side: ["word"] };
const TARGETS = { default: { sink: {} }, pairs: { sink: {} }, side: { other: {} } };

const msgpack = new MsgpackFormat();
const packColumn = (values) => packr.pack(msgpack.seal(values, -1));
const unpack = (bytes) => msgpack.open(packr.unpack(bytes));
const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);
const u32s = (bytes) => bytes && range(bytes.length / 4).map((i) => bytes.readUInt32LE(4 * i));

/** The serials that each row of an emit frame is anchored to. */
function anchorsOf({ count, base, ...frame }) {
  if (base === undefined) return range(count).map(() => []);
  const [parents, sizes] = [u32s(frame.parents), u32s(frame.sizes)];
  let next = 0;
  const anchors = (u32s(frame.repeats) ?? Array(count).fill(1)).flatMap((repeat, set) => {
    const serials = range(sizes?.[set] ?? 1).map(() => base + (parents ? parents[next++] : next++));
    return Array(repeat).fill(serials);
  });
  assert.equal(anchors.length, count);
  return anchors;
}

class Host {
  events = [];
  frames = [];
  writes = 0;
  requests = 0;
  nextSerial = 1;
  #unread = new Unread();
  #waiters = [];

  constructor(options = {}) {
    this.options = { dialect: "batch", tasks: [3], limit: 64 << 20, state: true, ...options };
    this.dialect = this.options.dialect;
    this.classic = this.dialect === "msgpack" ? msgpack : new JsonFormat();
  }

  /** Serves a component in this process. */
  static async start(Class, options, ...parameters) {
    return Host.serve(roleOf(Class, parameters), options);
  }

  static async serve(role, options) {
    const host = new Host(options);
    host.link = {
      paused: false,
      start: (onData, onEnd) => Object.assign(host, { write: onData, end: onEnd }),
      write: (bytes) => host.feed(bytes),
      pause: () => (host.link.paused = true),
      resume: () => (host.link.paused = false),
    };
    const spoken = host.dialect === "msgpack" ? "msgpack" : "json";
    serve(role, host.link, spoken, (status, reason) => {
      host.#record({ type: "exit", status, reason });
    });
    await host.greet();
    return host;
  }

  async greet() {
    const { dialect, tasks, state, limit, conf = {}, pidDir = "", restored = [] } = this.options;
    const context = {
      taskid: tasks[0],
      componentid: "subject",
      "stream->outputfields": STREAMS,
      "stream->target->grouping": TARGETS,
      "source->stream->fields": { source: { default: ["value"] } },
      ...this.options.context,
    };
    const offer = { version: 1, dialects: [dialect], tasks, state, max_frame_bytes: limit };
    Object.assign(offer, this.options.offer);
    this.#writeClassic({ conf, context, pidDir, ...(dialect !== "storm" && { anybolt: offer }) });
    await this.until(() => this.reply || this.of("exit").length);
    if (dialect === "storm" || !this.reply) return;
    for (const changes of restored) {
      if (dialect !== "batch") this.#writeClassic({ command: "state", ...changes });
      else {
        const columns = Object.entries(changes).map(([key, list]) => [key, packColumn(list)]);
        this.writeFrame({ type: "state", task: tasks[0], ...Object.fromEntries(columns) });
      }
    }
    await this.command("start");
  }

  #writeClassic(message) {
    const sealed = this.classic.seal(message);
    this.write(this.classic === msgpack ? packr.pack(sealed) : Buffer.from(`${sealed}\nend\n`));
  }

  writeFrame(frame) {
    const payload = msgpack.message(frame);
    const length = Buffer.alloc(4);
    length.writeUInt32BE(payload.length);
    this.write(Buffer.concat([length, payload]));
  }

  /** Sends a request, and waits for its sync. */
  command(type, keys = {}) {
    this.requests++;
    if (this.dialect === "batch") this.writeFrame({ type, ...keys });
    else this.#writeClassic({ command: type, id: "", ...keys });
    return this.answered();
  }

  next(count = 1, task = this.options.tasks[0]) {
    return this.command("next", this.dialect === "batch" ? { task, count } : {});
  }

  verdict(type, id, reason = "why") {
    const keys = this.dialect === "batch" ? { ranges: [id, id + 1] } : { id };
    return this.command(type, type === "fail" ? { ...keys, reason } : keys);
  }

  taskIds(tasks) {
    if (this.dialect === "batch") this.writeFrame({ type: "task_ids", tasks });
    else this.#writeClassic(tasks);
  }

  /** Sends a bolt one tuple for each value, and waits until it has taken them. */
  send(values, options) {
    return this.sendRows(
      values.map((value) => [value]),
      options,
    );
  }

  sendRows(rows, options = {}) {
    const { task = this.options.tasks[0], stream = "default", comp = "source" } = options;
    const { number, after = number - 1 } = options;
    const numbers = (i) => number && { number: number + i, after: i ? number + i - 1 : after };
    const first = this.nextSerial;
    this.nextSerial += rows.length;
    if (this.dialect === "batch") {
      const keys = { task, comp, stream, source: 2, first, count: rows.length };
      const columns = rows[0].map((_, field) => packColumn(rows.map((row) => row[field])));
      return this.command("tuples", { ...keys, ...numbers(0), columns });
    }
    rows.forEach((tuple, i) => {
      this.#writeClassic({
        id: `t${first + i}`,
        comp,
        stream,
        task: 2,
        tuple,
        ...numbers(i),
      });
    });
    return this.system("heartbeat");
  }

  /** A heartbeat, a tick, a flush or a cleanup, for a bolt. */
  system(type, keys = type === "tick" ? { seconds: 5 } : {}) {
    if (this.dialect === "batch") return this.command(type, keys);
    const tuple = Object.values(keys);
    this.#writeClassic({ id: type, comp: "__system", stream: `__${type}`, task: -1, tuple });
    if (type !== "heartbeat") return this.system("heartbeat");
    this.requests++;
    return this.answered();
  }

  answered() {
    const { requests } = this;
    return this.until(() => this.of("sync").length >= requests || this.of("exit").length);
  }

  /** Waits until all that was sent has a verdict. */
  settled() {
    return this.until(() => this.of("ack").length + this.of("fail").length >= this.nextSerial - 1);
  }

  until(condition) {
    return new Promise((resolve) => {
      if (condition()) resolve();
      else this.#waiters.push({ condition, resolve });
    });
  }

  of(type) {
    return this.events.filter((event) => event.type === type);
  }

  get rows() {
    return this.of("emit").map((emit) => emit.values);
  }

  get acked() {
    return this.of("ack").map((ack) => ack.serial);
  }

  get failed() {
    return this.of("fail").map((fail) => fail.serial);
  }

  /** Each step that has ended: its inputs, its changes, and its emits without anchors. */
  get steps() {
    const steps = [{ state: {}, rows: [] }];
    for (const event of this.events) {
      const step = steps.at(-1);
      if (event.type === "state")
        event.keys.forEach((key, i) => (step.state[key] = event.values[i]));
      if (event.type === "emit" && event.base === undefined && event.anchors.length === 0) {
        step.rows.push(event.values[0]);
      }
      if (event.type === "step") {
        step.inputs = event.inputs;
        steps.push({ state: {}, rows: [] });
      }
    }
    return steps.slice(0, -1);
  }

  /** The state that a real host would now hold. */
  get stored() {
    const stored = new Map();
    for (const { keys, values, deleted } of this.of("state")) {
      keys.forEach((key, i) => stored.set(key, values[i]));
      for (const key of deleted ?? []) stored.delete(key);
    }
    return Object.fromEntries(stored);
  }

  /** Takes the client's output. */
  feed(bytes) {
    this.writes++;
    const unread = this.#unread;
    unread.append(bytes);
    while (!this.reply || this.dialect !== "batch") {
      const before = unread.length;
      const taken = this.classic.take(unread);
      if (taken === undefined) return;
      assert.ok(before - unread.length <= this.options.limit);
      const message = this.classic.revive(taken);
      if (this.reply) this.#hearClassic(message);
      else this.#record({ type: "pid", ...(this.reply = message) });
    }
    while (unread.length >= 4 && unread.length >= 4 + unread.peek().readUInt32BE()) {
      const size = unread.peek().readUInt32BE();
      assert.ok(size <= this.options.limit);
      const frame = unpack(unread.peek().subarray(4, 4 + size));
      unread.skip(4 + size);
      this.frames.push(frame);
      this.#hearFrame(frame);
    }
  }

  #hearClassic({ command: type, ...message }) {
    this.frames.push({ command: type, ...message });
    const serialOf = (id) => Number(id.slice(1));
    if (type === "emit") {
      const { tuple: values, anchors = [], task: direct, ...rest } = message;
      this.#record({ type, values, anchors: anchors.map(serialOf), direct, ...rest });
    } else if (type === "step") {
      this.#record({ type, ...message, inputs: (message.inputs ?? []).map(serialOf) });
    } else if (message.id === "tick") this.#record({ type: "tick acked" });
    else this.#record({ type, ...message, serial: message.id && serialOf(message.id) });
  }

  #hearFrame({ ranges, ...frame }) {
    if (frame.type === "emit") {
      const columns = frame.columns.map(unpack);
      for (const column of columns) assert.equal(column.length, frame.count);
      anchorsOf(frame).forEach((anchors, row) => {
        const values = columns.map((column) => column[row]);
        const [id, direct] = [frame.first && frame.first + row, u32s(frame.direct)?.[row]];
        this.#record({ ...frame, values, anchors, id, direct });
      });
    } else if (frame.type === "sync") {
      range(frame.count).forEach(() => this.#record({ type: "sync" }));
    } else if (frame.type === "state") {
      for (const key in frame) if (Buffer.isBuffer(frame[key])) frame[key] = unpack(frame[key]);
      this.#record(frame);
    } else if (frame.type === "step") {
      this.#record({ ...frame, inputs: [...serialsIn(frame.inputs ?? [])] });
    } else if (ranges) {
      for (let i = 0; i < ranges.length; i += 2) {
        assert.ok(ranges[i] < ranges[i + 1]);
        for (let at = ranges[i]; at < ranges[i + 1]; at++) this.#record({ ...frame, serial: at });
      }
    } else this.#record(frame);
  }

  #record(event) {
    this.events.push(event);
    this.#waiters = this.#waiters.filter(({ condition, resolve }) => !condition() || resolve());
  }
}

/** A bolt's class, from its hooks and settings. */
function boltOf(hooks) {
  return class extends Bolt {
    constructor() {
      super();
      Object.assign(this, hooks);
    }
  };
}

/** A promise that the test resolves. */
function gate() {
  let open;
  const promise = new Promise((resolve) => (open = resolve));
  return Object.assign(promise, { open });
}

/** Lets everything that is ready run, and be sent. */
async function turns(count = 5) {
  for (let i = 0; i < count; i++) await new Promise(setImmediate);
}

/** A seeded source of whole numbers below a bound. */
function random(seed) {
  let state = seed * 2654435761;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

module.exports = {
  DIALECTS,
  EXTENDED,
  Host,
  anchorsOf,
  boltOf,
  gate,
  packColumn,
  random,
  range,
  turns,
};
