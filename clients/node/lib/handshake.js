"use strict";
// Chooses a dialect. msgpackr is loaded only for those that need it.

const { ClassicDialect } = require("./classic-dialect.js");
const { ProtocolError } = require("./errors.js");
const { JsonFormat } = require("./json.js");
const { findMsgpackr } = require("./packages.js");

/** @import { Dialect, Format, Message, Terms } from "./wire" */

const VERSION = 1;
const MAX_FRAME_BYTES = 64 << 20;

/**
 * @param {string} dialect
 * @param {Record<string, number>} [serializations]
 * @returns {Format}
 */
function formatOf(dialect, serializations) {
  if (dialect === "json") return new JsonFormat();
  const { MsgpackFormat } = require("./msgpack.js");
  return new MsgpackFormat(serializations);
}

/** @param {string} dialect */
function canSpeak(dialect) {
  if (dialect !== "batch" && dialect !== "msgpack") return dialect === "json";
  try {
    findMsgpackr(dialect);
    return true;
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    console.error(`${message}. JSON is slower, and has no bytes or custom types.`);
    return false;
  }
}

/**
 * @param {Message} handshake
 * @param {string} spoken The dialect that it came in.
 * @param {import("./run.js").Role} role
 * @returns {{acceptance: Message | undefined, terms: Terms, dialect: Dialect}}
 */
function negotiate({ conf, context, anybolt: offer }, spoken, role) {
  if (!conf || !context) throw new ProtocolError("the first message is not a handshake");
  const chosen = offer?.version >= VERSION ? offer.dialects.find(canSpeak) : undefined;
  const accepted = chosen !== undefined;
  const steps = accepted && offer.steps === true && role.marksSteps;
  const exact = accepted && Boolean(offer.sinks) && role.wantsNumbers(conf);
  const terms = {
    conf,
    context,
    accepted,
    tasks: chosen === "batch" ? offer.tasks : [context.taskid],
    state: accepted && offer.state === true,
    steps,
    eventTime: chosen === "batch" && offer.event_time === true,
    directory: accepted ? (offer.directory ?? null) : null,
    sinks: exact ? offer.sinks : null,
    maxFrameBytes: offer?.max_frame_bytes ?? MAX_FRAME_BYTES,
  };
  const format = formatOf(chosen ?? spoken, conf["topology.serializations"]);
  const dialect =
    chosen === "batch"
      ? new (require("./batch-dialect.js").BatchDialect)(format)
      : new ClassicDialect(format, terms);
  const acceptance = {
    version: VERSION,
    dialect: chosen,
    ...(steps && { steps }),
    ...(exact && { exact }),
  };
  return { acceptance: accepted ? acceptance : undefined, terms, dialect };
}

module.exports = { formatOf, negotiate };
