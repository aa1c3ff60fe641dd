"use strict";
// The JSON format. A sealed value is its JSON text.

const { BadValue } = require("./errors.js");
const { ExtType, checkDepth, codecNameOf, entriesOf, narrow, notAValue } = require("./values.js");

/** @import { Format } from "./wire" */

const END = "\nend\n";
const END_BYTES = Buffer.from(END);
const MAY_HOLD_BIG_INTEGER = /(?:^|[\s:,[])-?\d{16}/;
const ESCAPE_QUOTE_OR_BIG_INTEGER = /\\.|"|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

/**
 * JSON.parse rounds big integers, so they go through it as marked strings.
 * @param {string} text
 */
function parse(text) {
  if (!MAY_HOLD_BIG_INTEGER.test(text)) return JSON.parse(text);
  const mark = crypto.randomUUID();
  let quoted = false;
  const marked = text.replace(ESCAPE_QUOTE_OR_BIG_INTEGER, (token) => {
    if (token === '"') quoted = !quoted;
    else if (!quoted) return `"${mark}${token}"`;
    return token;
  });
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(mark)
      ? narrow(BigInt(value.slice(mark.length)))
      : value,
  );
}

/** @param {number} value */
function numberText(value) {
  if (!Number.isFinite(value)) throw new BadValue(`JSON cannot carry the float ${value}`);
  if (Object.is(value, -0)) return "-0.0";
  // Written in full, a huge float would be read as an integer.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
}

/**
 * @param {unknown} value
 * @param {number} depth
 * @returns {string}
 */
function stringify(value, depth) {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "number") return numberText(value);
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return `${value}`;
  if (typeof value !== "object") throw notAValue(value);
  if (value instanceof ExtType || codecNameOf(value) !== undefined) {
    throw new BadValue("JSON cannot carry a custom type");
  }
  if (value instanceof Uint8Array) throw new BadValue("JSON cannot carry bytes");
  const parts = [];
  if (Array.isArray(value)) {
    checkDepth(depth);
    for (const item of value) parts.push(stringify(item, depth + 1));
    return `[${parts}]`;
  }
  const entries = entriesOf(value);
  if (!entries) throw notAValue(value);
  checkDepth(depth);
  for (const [key, item] of entries) {
    if (typeof key !== "string") {
      throw new BadValue("JSON cannot carry a map whose keys are not text");
    }
    parts.push(`${JSON.stringify(key)}:${stringify(item, depth + 1)}`);
  }
  return `{${parts}}`;
}

/** @implements {Format} */
class JsonFormat {
  bytes = 0;
  open = parse;

  /** @param {unknown} value */
  seal(value) {
    const text = stringify(value, 0);
    this.bytes += 3 * text.length + 1;
    return text;
  }

  /** @param {unknown[]} items */
  list(items) {
    return `[${items}]`;
  }

  /** @param {string} text */
  sizeOf(text) {
    return Buffer.byteLength(text);
  }

  /** @type {Format["message"]} */
  message(head, sealed) {
    let text = JSON.stringify(head).slice(0, -1);
    for (const key in sealed) text += `,"${key}":${sealed[key]}`;
    return `${text}}${END}`;
  }

  /** @param {string[]} messages */
  join(messages) {
    return Buffer.from(messages.join(""));
  }

  /** @param {import("./unread.js").Unread} unread */
  take(unread) {
    const bytes = unread.peek();
    const end = bytes.indexOf(END_BYTES, unread.searched);
    if (end < 0) {
      unread.searched = Math.max(0, bytes.length - END.length);
      return undefined;
    }
    unread.skip(end + END.length);
    return parse(bytes.toString("utf8", 0, end));
  }

  /** @param {unknown} taken */
  revive(taken) {
    return taken;
  }
}

module.exports = { JsonFormat };
