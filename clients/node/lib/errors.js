"use strict";

const { inspect } = require("node:util");

/** Those of the system, of Node's sockets, and of undici, which is Node's `fetch`. */
const CONNECTION_CODES = new Set([
  "EAI_AGAIN",
  "ECONNABORTED",
  "ECONNREFUSED",
  "ECONNRESET",
  "EHOSTDOWN",
  "EHOSTUNREACH",
  "ENETDOWN",
  "ENETUNREACH",
  "ENOTFOUND",
  "ETIMEDOUT",
  "ERR_SOCKET_CONNECTION_TIMEOUT",
  "UND_ERR_BODY_TIMEOUT",
  "UND_ERR_CONNECT_TIMEOUT",
  "UND_ERR_HEADERS_TIMEOUT",
  "UND_ERR_SOCKET",
]);
/** PostgreSQL's: a lost connection, too many of them, and a server that stops or starts. */
const SQL_STATES = /^(08\w{3}|53300|57P0[123])$/;

/** The input can never succeed, so it becomes a dead letter at once. */
class NeverRetry extends Error {
  name = "NeverRetry";
}

/** Something that the bolt needs is down, so the bolt pauses and no retry is counted. */
class Unavailable extends Error {
  name = "Unavailable";
}

/** An exact sink cannot write these tuples yet. They come again, and no retry is counted. */
class OutOfOrder extends Error {
  name = "OutOfOrder";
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

/**
 * Whether an error, or one that caused it, is a failed connection or a network time-out.
 * @param {unknown} error
 */
function isConnectionError(error) {
  const found = new Set([/** @type {any} */ (error)]);
  for (const each of found) {
    if (typeof each !== "object" || each === null) continue;
    if (kindOf(each) !== "retry") continue; // User code has said what this one is.
    // A child process that overruns has ETIMEDOUT too.
    if (CONNECTION_CODES.has(each.code) && !/^spawn/.test(each.syscall)) return true;
    if (each.name === "TimeoutError") return true;
    if (each.severity !== undefined && SQL_STATES.test(each.code)) return true;
    found.add(each.cause);
    if (each instanceof AggregateError) for (const part of each.errors) found.add(part);
  }
  return false;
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
  OutOfOrder,
  ProtocolError,
  Unavailable,
  badValueAt,
  checkOptions,
  isConnectionError,
  kindOf,
  reasonOf,
};
