"use strict";
// A Map compares lists and bytes by identity, so such keys are held as text.

const { inspect } = require("node:util");
const { BadValue } = require("./errors.js");
const { checkDepth, narrow } = require("./values.js");

/** @typedef {string | number | boolean | bigint | null} KeyId */

const MARK = "\0";

/**
 * @param {unknown} key
 * @param {number} depth
 * @returns {unknown}
 */
function tag(key, depth) {
  if (typeof key === "bigint") key = narrow(key);
  if (key === null || typeof key === "boolean") return key;
  if (typeof key === "string") return `s${key}`;
  if (typeof key === "number") return `n${key}`;
  if (typeof key === "bigint") return `i${key}`;
  if (key instanceof Uint8Array) return `b${Buffer.from(key).toString("base64")}`;
  if (!Array.isArray(key)) {
    throw new BadValue("a state key is null, a boolean, a number, text, bytes or a list of those");
  }
  checkDepth(depth);
  return Array.from(key, (item) => tag(item, depth + 1));
}

/**
 * @param {unknown} tagged
 * @returns {unknown}
 */
function untag(tagged) {
  if (Array.isArray(tagged)) return tagged.map(untag);
  if (typeof tagged !== "string") return tagged;
  const text = tagged.slice(1);
  if (tagged[0] === "s") return text;
  if (tagged[0] === "n") return Number(text);
  return tagged[0] === "i" ? BigInt(text) : Buffer.from(text, "base64");
}

/**
 * The same for equal keys.
 * @param {unknown} key
 * @returns {KeyId}
 */
function idOf(key) {
  if (typeof key === "string" && key.charCodeAt(0) !== 0) return key;
  if (typeof key === "number") return key + 0; // -0 + 0 is 0
  if (typeof key === "bigint") return narrow(key);
  if (key === null || typeof key === "boolean") return key;
  return MARK + JSON.stringify(tag(key, 0));
}

/** @param {KeyId} id */
function keyOf(id) {
  return typeof id === "string" && id[0] === MARK ? untag(JSON.parse(id.slice(1))) : id;
}

/** @param {KeyId} id */
function nameOf(id) {
  return `state key ${inspect(keyOf(id), { maxStringLength: 80 })}`;
}

module.exports = { idOf, keyOf, nameOf };
