"use strict";
// The msgpack format. A sealed value is a tree that msgpackr encodes exactly.

const { BadValue } = require("./errors.js");
const { Encoded, packr } = require("./msgpackr.js");
const values = require("./values.js");

/** @import { Format, Sealed } from "./wire" */

const { ExtType, checkDepth, codecNameOf, codecs, entriesOf, narrow, notAValue } = values;
const { hasOwnProperty } = Object.prototype; // In a `for in` loop it costs nothing.

const BIG_INTEGER = 1;
const LONGEST_HEADER = 9;
const NEGATIVE_ZERO = new Encoded(Buffer.from("cb8000000000000000", "hex"));
const FIXED_EXTENSION_SIZES = [1, 2, 4, 8, 16];

/**
 * @param {number} code
 * @param {number} size
 */
function extensionHeader(code, size) {
  const fixed = FIXED_EXTENSION_SIZES.indexOf(size);
  if (fixed >= 0) return Buffer.of(0xd4 + fixed, code);
  if (size < 1 << 8) return Buffer.of(0xc7, size, code);
  if (size < 1 << 16) return Buffer.of(0xc8, size >> 8, size, code);
  return Buffer.of(0xc9, size >> 24, size >> 16, size >> 8, size, code);
}

/** @param {bigint} value */
function toTwosComplement(value) {
  const size = ((value < 0n ? -value : value).toString(2).length >> 3) + 1;
  const digits = BigInt.asUintN(8 * size, value).toString(16);
  return Buffer.from(digits.padStart(2 * size, "0"), "hex");
}

/** @param {Buffer} data */
function fromTwosComplement(data) {
  return narrow(BigInt.asIntN(8 * data.length, BigInt(`0x0${data.toString("hex")}`)));
}

/** @implements {Format} */
class MsgpackFormat {
  bytes = 0;
  /** @type {Map<string, number>} */
  #codes = new Map();
  /** @type {Map<number, string>} */
  #names = new Map();

  /** @param {Record<string, number>} [serializations] `topology.serializations` */
  constructor(serializations) {
    for (const [name, code] of Object.entries(serializations ?? {})) {
      this.#codes.set(name, code);
      this.#names.set(code, name);
    }
  }

  /**
   * @param {unknown} value
   * @returns {Sealed}
   */
  seal(value, depth = 0) {
    if (typeof value === "string") {
      if (!value.isWellFormed()) {
        throw new BadValue("msgpack cannot carry text with a lone surrogate");
      }
      this.bytes += LONGEST_HEADER + 3 * value.length;
      return value;
    }
    this.bytes += LONGEST_HEADER;
    if (typeof value !== "number") return this.#sealOther(value, depth);
    if ((value | 0) === value || value >>> 0 === value) {
      return Object.is(value, -0) ? NEGATIVE_ZERO : value;
    }
    // msgpackr would write a number past 32 bits as a float.
    return Number.isSafeInteger(value) ? BigInt(value) : value;
  }

  /**
   * @param {unknown} value
   * @param {number} depth
   * @returns {Sealed}
   */
  #sealOther(value, depth) {
    if (value === null || typeof value === "boolean") return value;
    if (typeof value === "bigint") {
      if (typeof narrow(value) === "number") return this.seal(Number(value));
      if (value >= -(2n ** 63n) && value < 2n ** 64n) return value;
      return this.#sealExtension(BIG_INTEGER, toTwosComplement(value));
    }
    if (typeof value !== "object") throw notAValue(value);
    const name = codecs.size > 0 ? codecNameOf(value) : undefined;
    if (name !== undefined) return this.#sealCustom(name, value);
    if (Array.isArray(value)) {
      checkDepth(depth);
      const items = [];
      for (const item of value) items.push(this.seal(item, depth + 1));
      return items;
    }
    if (value instanceof Uint8Array) {
      this.bytes += value.length;
      return Buffer.from(value);
    }
    if (value instanceof ExtType) return this.#sealExtension(value.code, value.data);
    // msgpackr goes by `constructor`, so an object that has its own must become a Map.
    if (Object.getPrototypeOf(value) === Object.prototype && value.constructor === Object) {
      return this.#sealObject(value, depth);
    }
    const entries = entriesOf(value);
    if (!entries) throw notAValue(value);
    checkDepth(depth);
    const map = new Map();
    for (const [key, item] of entries) {
      map.set(this.seal(key, depth + 1), this.seal(item, depth + 1));
    }
    return map;
  }

  /**
   * A copy with the same shape is several times cheaper than a Map.
   * @param {object} value
   * @param {number} depth
   */
  #sealObject(value, depth) {
    checkDepth(depth);
    /** @type {Record<string, unknown>} */
    const copy = { ...value };
    for (const key in copy) {
      if (!hasOwnProperty.call(copy, key)) continue;
      this.seal(key);
      const item = copy[key];
      const sealed = this.seal(item, depth + 1);
      if (sealed !== item) copy[key] = sealed;
    }
    return copy;
  }

  /** @param {object} sealed */
  #openObject(sealed) {
    /** @type {Record<string, unknown>} */
    const copy = { ...sealed };
    for (const key in copy) {
      const item = copy[key];
      if (typeof item !== "object" && typeof item !== "bigint") continue;
      if (hasOwnProperty.call(copy, key)) copy[key] = this.open(item);
    }
    return copy;
  }

  /**
   * @param {string} name
   * @param {object} value
   */
  #sealCustom(name, value) {
    const code = this.#codes.get(name);
    if (code === undefined) throw new BadValue(`topology.serializations does not name "${name}"`);
    const data = codecs.get(name)?.encode(value);
    if (!(data instanceof Uint8Array)) throw new BadValue(`the codec "${name}" returned no bytes`);
    return this.#sealExtension(code, data);
  }

  /**
   * @param {number} code
   * @param {Uint8Array} data
   */
  #sealExtension(code, data) {
    this.bytes += data.length;
    return new Encoded(Buffer.concat([extensionHeader(code, data.length), data]));
  }

  /**
   * @param {Sealed} sealed Or a value as msgpackr unpacks it.
   * @returns {any}
   */
  open(sealed) {
    if (typeof sealed === "bigint") return narrow(sealed);
    if (typeof sealed !== "object" || sealed === null) return sealed;
    if (Array.isArray(sealed)) return sealed.map((item) => this.open(item));
    if (sealed.constructor === Object) return this.#openObject(sealed);
    if (sealed instanceof Uint8Array) return Buffer.from(sealed);
    const object = sealed instanceof Map && this.#openAsObject(sealed);
    if (object) return object;
    const map = entriesOf(sealed);
    if (map) {
      /** @type {[unknown, unknown][]} */
      const entries = [];
      for (const [key, item] of map) entries.push([this.open(key), this.open(item)]);
      const keyedByText = entries.every(([key]) => typeof key === "string");
      return keyedByText ? Object.fromEntries(entries) : new Map(entries);
    }
    if (sealed instanceof Encoded) return this.open(packr.unpack(sealed.bytes));
    if (!(sealed instanceof ExtType)) throw new BadValue("these bytes are not msgpack");
    const data = Buffer.from(sealed.data);
    if (sealed.code === BIG_INTEGER) return fromTwosComplement(data);
    const name = this.#names.get(sealed.code);
    const codec = name === undefined ? undefined : codecs.get(name);
    return codec ? codec.decode(data) : new ExtType(sealed.code, data);
  }

  /**
   * The quick way, for a map whose keys can simply be assigned.
   * @param {Map<unknown, Sealed>} map
   */
  #openAsObject(map) {
    for (const key of map.keys())
      if (typeof key !== "string" || key in Object.prototype) return null;
    /** @type {Record<any, unknown>} */
    const object = {};
    map.forEach((item, key) => (object[/** @type {string} */ (key)] = this.open(item)));
    return object;
  }

  /** @param {Sealed[]} items */
  list(items) {
    return items;
  }

  /** @param {Sealed} sealed */
  sizeOf(sealed) {
    return packr.pack(sealed).length;
  }

  /** @type {Format["message"]} */
  message(head, sealed) {
    const message = new Map();
    for (const key in head) if (head[key] !== undefined) message.set(key, this.seal(head[key]));
    for (const key in sealed) message.set(key, sealed[key]);
    return packr.pack(message);
  }

  /** @param {Buffer[]} messages */
  join(messages) {
    return Buffer.concat(messages);
  }

  /** @param {import("./unread.js").Unread} unread */
  take(unread) {
    if (unread.length === 0) return undefined;
    /** @type {unknown} */
    let taken;
    try {
      packr.unpackMultiple(unread.peek(), (message, _, end) => {
        taken = message instanceof Map ? Object.fromEntries(message) : message;
        unread.skip(Number(end));
        return false;
      });
    } catch (error) {
      if (!(/** @type {{incomplete?: boolean}} */ (error).incomplete)) throw error;
    }
    return taken;
  }

  /** @param {unknown} taken */
  revive(taken) {
    return typeof taken === "object" || typeof taken === "bigint" ? this.open(taken) : taken;
  }
}

module.exports = { MsgpackFormat };
