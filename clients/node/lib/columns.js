"use strict";
// Columns in msgpack. Those of ASCII text or of small counts are the commonest, and a loop that
// expects nothing else is quicker than msgpackr. It leaves any other column to that.

const { packr } = require("./msgpackr.js");

const [ARRAY_16, ARRAY_32] = [0xdc, 0xdd];
const [SHORT_TEXT, TEXT_8, UINT_8, UINT_16, UINT_32] = [0xa0, 0xd9, 0xcc, 0xcd, 0xce];
const LONGEST_SHORT_TEXT = 31;
/** V8 copies a part of a string up to this length. A longer one would keep the whole alive. */
const LONGEST_COPY = 12;
const FEWEST_ROWS = 16;

let scratch = Buffer.alloc(0);

/** @param {unknown[]} values */
function packSimple(values) {
  const most = 5 + values.length * (1 + LONGEST_SHORT_TEXT);
  if (scratch.length < most) scratch = Buffer.allocUnsafeSlow(2 * most);
  const bytes = scratch;
  bytes[0] = ARRAY_32;
  let at = bytes.writeUInt32BE(values.length, 1);
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    if (typeof value === "string") {
      const { length } = value;
      if (length > LONGEST_SHORT_TEXT) return undefined;
      bytes[at++] = SHORT_TEXT + length;
      let all = 0;
      for (let i = 0; i < length; i++) all |= bytes[at++] = value.charCodeAt(i);
      if (all > 0x7f) return undefined;
    } else if (typeof value !== "number" || value >>> 0 !== value) {
      return undefined;
    } else {
      if (value > 0xffff) {
        bytes[at++] = UINT_32;
        bytes[at++] = value >>> 24;
        bytes[at++] = value >>> 16;
        bytes[at++] = value >>> 8;
      } else if (value > 0xff) {
        bytes[at++] = UINT_16;
        bytes[at++] = value >>> 8;
      } else if (value > 0x7f) {
        bytes[at++] = UINT_8;
      }
      bytes[at++] = value;
    }
  }
  return Buffer.from(bytes.subarray(0, at));
}

/** @param {Buffer} bytes */
function unpackSimple(bytes) {
  if (bytes[0] !== ARRAY_16 && bytes[0] !== ARRAY_32) return undefined;
  let at = bytes[0] === ARRAY_16 ? 3 : 5;
  const count = bytes.readUIntBE(1, at - 1);
  if (count > bytes.length) return undefined;
  const values = new Array(count);
  let text;
  for (let row = 0; row < count; row++) {
    const head = bytes[at++];
    if ((head & 0xe0) === SHORT_TEXT || head === TEXT_8) {
      const length = head === TEXT_8 ? bytes[at++] : head - SHORT_TEXT;
      const start = at;
      at += length;
      let all = length > LONGEST_COPY ? 0xff : 0;
      if (all === 0) for (let i = start; i < at; i++) all |= bytes[i];
      if (all > 0x7f) values[row] = bytes.toString("utf8", start, at);
      else values[row] = (text ??= bytes.toString("latin1")).slice(start, at);
    } else if (head <= 0x7f) {
      values[row] = head;
    } else if (head >= UINT_8 && head <= UINT_32) {
      let value = 0;
      for (const stop = at + (1 << (head - UINT_8)); at < stop;) value = 256 * value + bytes[at++];
      values[row] = value;
    } else {
      return undefined;
    }
  }
  return at === bytes.length ? values : undefined;
}

/** @param {unknown[]} values Sealed. */
const packColumn = (values) =>
  (values.length >= FEWEST_ROWS && packSimple(values)) || packr.pack(values);

/** @param {Buffer} bytes */
const unpackColumn = (bytes) => unpackSimple(bytes) ?? packr.unpack(bytes);

module.exports = { packColumn, unpackColumn };
