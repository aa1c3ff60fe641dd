"use strict";

const { inspect } = require("node:util");

/** The input can never succeed, so it becomes a dead letter at once. */
class NeverRetry extends Error {
  name = "NeverRetry";
}

/** Something that the bolt needs is down, so the source pauses and no retry is counted. */
class Unavailable extends Error {
  name = "Unavailable";
}

/** A value or a row that cannot be sent. */
class BadValue extends NeverRetry {
  name = "BadValue";
}

/** The host sent something that the protocol does not allow. */
class ProtocolError extends Error {
  name = "ProtocolError";
}

/**
 * @param {unknown} error
 * @returns {import("./api").FailKind}
 */
function kindOf(error) {
  if (error instanceof NeverRetry) return "never";
  return error instanceof Unavailable ? "unavailable" : "retry";
}

/** @param {unknown} error Anything can be thrown. */
function reasonOf(error) {
  if (error instanceof Error) return `${error.name}: ${error.message}`;
  return typeof error === "string" ? error : inspect(error);
}

/**
 * Says where a value that could not be encoded was found.
 * @param {string} place
 * @param {unknown} error
 */
function badValueAt(place, error) {
  const why = error instanceof BadValue ? error.message : reasonOf(error);
  return new BadValue(`${place}: ${why}`, error instanceof BadValue ? {} : { cause: error });
}

/**
 * A stream, an id or a ttl in place of the options would be ignored without a word.
 * @param {unknown} options
 */
function checkOptions(options) {
  if (typeof options !== "object" || Array.isArray(options)) {
    throw new TypeError(`options go in an object, as in { name: value }, not ${inspect(options)}`);
  }
}

module.exports = {
  BadValue,
  NeverRetry,
  ProtocolError,
  Unavailable,
  badValueAt,
  checkOptions,
  kindOf,
  reasonOf,
};
