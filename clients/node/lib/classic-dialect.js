"use strict";
// Storm's messages, in JSON or msgpack, as the batch dialect's frames.

const { serialsIn } = require("./ranges.js");

/** @import { Dialect, Format, Message, Terms } from "./wire" */

/** @implements {Dialect} */
class ClassicDialect {
  tracksBoltEmits = false;
  #task;
  #extended;
  #nextSerial = 1;
  /** @type {Map<number, unknown>} The host's id for each unsettled serial. */
  #ids = new Map();
  /** @type {(string | Buffer)[]} */
  #written = [];

  /**
   * @param {Format} format
   * @param {Terms} terms
   */
  constructor(format, terms) {
    this.format = format;
    this.#task = terms.tasks[0];
    this.#extended = terms.accepted;
  }

  /** @param {import("./unread.js").Unread} unread */
  read(unread) {
    /** @type {Message[]} */
    const frames = [];
    for (let message; (message = this.format.take(unread)) !== undefined;) {
      if (Array.isArray(message)) frames.push({ type: "task_ids", tasks: message });
      else if (message.tuple === undefined) frames.push(this.#command(message));
      else this.#addTuple(message, frames);
    }
    return frames;
  }

  /** @param {Message} message */
  #command({ command: type, id, reason, count, keys, values, expires, deleted }) {
    const task = this.#task;
    if (type === "state") return { type, task, keys, values, expires, deleted };
    if (type === "saved") return { type, count };
    if (type !== "ack" && type !== "fail") return { type, task, count: count ?? 1 };
    const serial = Number(id);
    return { type, ranges: [serial, serial + 1], reason };
  }

  /**
   * @param {Message} message
   * @param {Message[]} frames
   */
  #addTuple({ id, comp, stream, task: source, tuple, number = null, after = null }, frames) {
    if (stream === "__heartbeat") {
      frames.push({ type: "heartbeat" });
    } else if (stream === "__tick") {
      // Storm keeps a tick in memory until it is acked.
      this.#write({ command: "ack", id });
      frames.push({ type: "tick", seconds: tuple[0], silent: true });
    } else if (stream === "__flush" || stream === "__cleanup") {
      frames.push({ type: stream.slice(2), finished: tuple[0], silent: true });
    } else {
      // msgpack gives a BigInt from 2^32 on.
      if (number !== null) [number, after] = [Number(number), Number(after)];
      let frame = frames.at(-1);
      if (
        frame?.type !== "tuples" ||
        frame.source !== source ||
        frame.comp !== comp ||
        frame.stream !== stream ||
        frame.columns.length !== tuple.length ||
        (number !== null && (number !== frame.number + frame.count || after !== number - 1))
      ) {
        frame = {
          type: "tuples",
          task: this.#task,
          comp,
          stream,
          source,
          number,
          after,
          silent: true,
        };
        Object.assign(frame, { first: this.#nextSerial, count: 0, columns: tuple.map(() => []) });
        frames.push(frame);
      }
      for (let i = 0; i < tuple.length; i++) frame.columns[i].push(tuple[i]);
      frame.count++;
      this.#ids.set(this.#nextSerial++, id);
    }
  }

  /** @param {unknown[]} column */
  column(column) {
    return column;
  }

  /** @param {import("./outbox.js").Run} run */
  emit(run) {
    let row = 0;
    let parent = 0;
    run.listAnchors();
    run.sizes.forEach((size, set) => {
      const anchors = run.parents.slice(parent, (parent += size)).map((at) => this.#ids.get(at));
      for (const stop = row + run.repeats[set]; row < stop; row++) {
        const head = {
          command: "emit",
          stream: run.stream.name,
          anchors: size > 0 ? anchors : undefined,
          id: run.first ? String(run.first + row) : undefined,
          task: run.direct[row],
          reject: run.reject,
          need_task_ids: run.needTaskIds,
        };
        this.#write(head, { tuple: this.format.list(run.columns.map((column) => column[row])) });
      }
    });
  }

  /** @type {Dialect["state"]} */
  state(_task, { keys, values, expires, deleted }) {
    const { list } = this.format;
    this.#write(
      { command: "state", expires: expires.some((time) => time !== null) ? expires : undefined },
      { keys: list(keys), values: list(values), deleted: list(deleted) },
    );
  }

  /** @type {Dialect["send"]} */
  send(frame, sealed) {
    const { type: command, count, ranges, msg, level, name, reason, kind, alone, inferred } = frame;
    if (!this.#extended && (command === "extend" || command === "done")) return;
    if (command === "sync") {
      for (let i = 0; i < count; i++) this.#write({ command });
    } else if (command === "step") {
      const inputs = frame.inputs && Array.from(serialsIn(frame.inputs), (at) => this.#ids.get(at));
      this.#write({ command, inputs, notify: frame.notify });
    } else if (ranges === undefined) {
      this.#write({ command, msg, level, name }, sealed);
    } else {
      const why =
        this.#extended && command === "fail" ? { reason, kind, alone, inferred } : undefined;
      for (let i = 0; i < ranges.length; i += 2) {
        for (let serial = ranges[i]; serial < ranges[i + 1]; serial++) {
          this.#write({ command, id: this.#ids.get(serial), ...why });
          if (command !== "extend") this.#ids.delete(serial);
        }
      }
    }
  }

  drain() {
    return this.format.join(this.#written.splice(0));
  }

  /**
   * @param {Message} head
   * @param {Message} [sealed]
   */
  #write(head, sealed) {
    this.#written.push(this.format.message(head, sealed));
  }
}

module.exports = { ClassicDialect };
