"use strict";
// What counts as a tuple value, whatever the format.

const { isDeepStrictEqual, types } = require("node:util");
const { BadValue } = require("./errors.js");

const MAX_DEPTH = 200;

/** A custom type that has no codec here. Emitting it passes it on unchanged. */
class ExtType {
  /**
   * @param {number} code
   * @param {Uint8Array} data
   */
  constructor(code, data) {
    if (!Number.isInteger(code) || code < -128 || code > 127 || !types.isUint8Array(data)) {
      throw new TypeError("an ExtType takes a code from -128 to 127, and bytes");
    }
    this.code = code;
    this.data = data;
  }
}

/** @type {Map<string, import("./api").Codec<any>>} */
const codecs = new Map();

/** @type {typeof import("./api").registerCodec} */
function registerCodec(name, codec) {
  if (![codec?.type, codec?.encode, codec?.decode].every((part) => typeof part === "function")) {
    throw new TypeError(`the codec "${name}" needs a class as type, and encode and decode`);
  }
  codecs.set(name, codec);
}

/** @param {object} value */
function codecNameOf(value) {
  for (const [name, codec] of codecs) if (value instanceof codec.type) return name;
  return undefined;
}

/**
 * @param {object} value
 * @returns {value is Record<string, unknown>}
 */
function isPlain(value) {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || prototype === Object.prototype;
}

/**
 * @param {object} value
 * @returns {Iterable<[unknown, unknown]> | undefined} Nothing, unless the value is a map.
 */
function entriesOf(value) {
  if (value instanceof Map) return value;
  return isPlain(value) ? Object.entries(value) : undefined;
}

/**
 * @param {unknown} value
 * @returns {value is object}
 */
const isMutable = (value) => typeof value === "object" && value !== null;

/**
 * Whether two sealed values are equal. `isDeepStrictEqual` alone is slow on lists and maps.
 * @param {unknown} one
 * @param {unknown} other
 * @returns {boolean}
 */
function isSame(one, other) {
  if (!isMutable(one) || !isMutable(other)) return Object.is(one, other);
  if (Array.isArray(one) && Array.isArray(other)) {
    return one.length === other.length && one.every((item, i) => isSame(item, other[i]));
  }
  if (one.constructor === Object && other.constructor === Object) {
    for (const key in one) {
      if (!isSame(Reflect.get(one, key), Reflect.get(other, key))) return false;
      if (!Object.hasOwn(other, key)) return false;
    }
    return Object.keys(one).length === Object.keys(other).length;
  }
  if (!(one instanceof Map && other instanceof Map)) return isDeepStrictEqual(one, other);
  for (const [key, item] of one) {
    if (isMutable(key)) return isDeepStrictEqual(one, other);
    if (!isSame(item, other.get(key))) return false;
  }
  return one.size === other.size;
}

/**
 * @param {unknown} value
 * @param {import("./wire").Format} format
 */
const copyOf = (value, format) => format.open(format.seal(value));

/** @param {number} depth How many lists and maps are around a list or a map. */
function checkDepth(depth) {
  if (depth >= MAX_DEPTH) {
    throw new BadValue(`it holds a cycle, or nests more than ${MAX_DEPTH} levels deep`);
  }
}

/** @param {unknown} value */
function notAValue(value) {
  if (value === undefined) return new BadValue("undefined is not a tuple value; use null");
  const type = typeof value === "object" ? value?.constructor?.name || "object" : typeof value;
  return new BadValue(`a value of type ${type} is not a tuple value`);
}

/**
 * An integer as a number, if that is exact.
 * @param {bigint} value
 */
function narrow(value) {
  const number = Number(value);
  return Number.isSafeInteger(number) ? number : value;
}

module.exports = {
  ExtType,
  checkDepth,
  codecNameOf,
  codecs,
  copyOf,
  entriesOf,
  isMutable,
  isPlain,
  isSame,
  narrow,
  notAValue,
  registerCodec,
};
