"use strict";

const { endianness } = require("node:os");
const { packColumn, unpackColumn } = require("./columns.js");
const { ProtocolError } = require("./errors.js");
const { packr } = require("./msgpackr.js");

/** @import { Dialect, Format, Message } from "./wire" */

const BIG_ENDIAN = endianness() === "BE";

/**
 * @param {number[]} numbers
 * @param {number} [base] Taken from each.
 */
function u32s(numbers, base = 0) {
  const array = new Uint32Array(numbers.length);
  for (let i = 0; i < numbers.length; i++) array[i] = numbers[i] - base;
  const bytes = Buffer.from(array.buffer);
  return BIG_ENDIAN ? bytes.swap32() : bytes;
}

/** @param {number[]} counts */
function unlessAllOne(counts) {
  for (let i = 0; i < counts.length; i++) if (counts[i] !== 1) return u32s(counts);
  return undefined;
}

/**
 * The keys of an emit that give its anchors, without those that the defaults cover.
 * @param {import("./outbox.js").Run} run
 */
function anchorKeys({ parents, sizes, repeats }) {
  if (parents.length === 0) return {};
  let [base, consecutive] = [parents[0], true];
  for (let i = 1; i < parents.length; i++) {
    base = Math.min(base, parents[i]);
    consecutive &&= parents[i] === parents[0] + i;
  }
  return {
    base,
    parents: consecutive ? undefined : u32s(parents, base),
    sizes: unlessAllOne(sizes),
    repeats: unlessAllOne(repeats),
  };
}

/** @implements {Dialect} */
class BatchDialect {
  tracksBoltEmits = true;
  /** @type {Buffer[]} */
  #written = [];

  /** @param {Format} format msgpack */
  constructor(format) {
    this.format = format;
  }

  /** @param {import("./unread.js").Unread} unread */
  read(unread) {
    const frames = [];
    while (unread.length >= 4) {
      const bytes = unread.peek();
      const size = bytes.readUInt32BE(0);
      if (bytes.length < 4 + size) break;
      frames.push(this.format.open(packr.unpack(bytes.subarray(4, 4 + size))));
      unread.skip(4 + size);
    }
    return frames;
  }

  /** @param {Buffer} column */
  column(column) {
    const values = unpackColumn(column);
    if (!Array.isArray(values)) throw new ProtocolError("a column is not a list");
    return values;
  }

  /** @param {import("./outbox.js").Run} run */
  emit(run) {
    const head = {
      type: "emit",
      task: run.task,
      stream: run.stream.name,
      count: run.count,
      ...anchorKeys(run),
      first: run.first || undefined,
      reject: run.reject,
      direct: run.direct.length > 0 ? u32s(run.direct) : undefined,
      need_task_ids: run.needTaskIds || undefined,
    };
    this.send(head, { columns: run.columns.map(packColumn) });
  }

  /** @type {Dialect["state"]} */
  state(task, { keys, values, expires, deleted }) {
    /** @type {Message} */
    const columns = { keys: packColumn(keys), values: packColumn(values) };
    if (expires.some((time) => time !== null)) columns.expires = packr.pack(expires);
    if (deleted.length > 0) columns.deleted = packr.pack(deleted);
    this.send({ type: "state", task }, columns);
  }

  /** @type {Dialect["send"]} */
  send(frame, sealed) {
    const payload = /** @type {Buffer} */ (this.format.message(frame, sealed));
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32BE(payload.length);
    this.#written.push(length, payload);
  }

  drain() {
    return Buffer.concat(this.#written.splice(0));
  }
}

module.exports = { BatchDialect };
