"use strict";
// Event time and its watermark. No I/O.

const { inspect } = require("node:util");
const { NeverRetry } = require("./errors.js");

const ISO_8601 =
  /^(\d{4}-\d\d-\d\d)(?:[T ]((?:[01]\d|2[0-3]):\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)\.(\d+))?(?:Z|([+-]\d\d)(?::?([0-5]\d))?)?)?$/;
const LARGEST_TIME = 1e30;
/** When all sources pause, at most this share of `idleSecs` counts, so none becomes idle. */
const PAUSE_SHARE = 0.25;

/** @param {string} text */
function secondsOf(text) {
  const [, day, clock = "00:00", fraction = "", hours = "+00", minutes = "00"] =
    ISO_8601.exec(text) ?? [];
  // Date would take February 30 as a day in March.
  if (day === undefined || new Date(day).getUTCDate() !== Number(day.slice(-2))) return NaN;
  const whole = Date.parse(`${day}T${clock}${hours}:${minutes}`) / 1000;
  return whole + Number(`0.${fraction.slice(0, 6)}`);
}

/**
 * A number as it is, or ISO 8601 text as Unix seconds. Text with no offset is UTC.
 * @param {unknown} value
 */
function asTime(value) {
  const isNumber = typeof value === "number" || typeof value === "bigint";
  const time = typeof value === "string" ? secondsOf(value) : isNumber ? Number(value) : NaN;
  if (Math.abs(time) < LARGEST_TIME) return time;
  const shown = inspect(value).slice(0, 80);
  throw new NeverRetry(`${shown} is not a time: use a number or ISO 8601 text`);
}

/**
 * @typedef {object} Source One stream of one upstream task.
 * @property {[string, string, number]} name Its component, stream, and index among the tasks.
 * @property {number} task
 * @property {number} latest
 * @property {number} heard
 */

/** The time that every upstream task has reached. Idle tasks are left out. */
class Watermark {
  /** @type {Source[]} */
  sources = [];
  #idleSecs;
  #busySecs = 0;
  #lastArrival = Infinity;

  /**
   * @param {import("./api").Context} context
   * @param {number} idleSecs
   */
  constructor(context, idleSecs) {
    this.#idleSecs = idleSecs;
    const owners = context["task->component"];
    for (const [component, streams] of Object.entries(context["source->stream->grouping"])) {
      const tasks = Object.keys(owners).filter((task) => owners[task] === component);
      for (const stream of Object.keys(streams)) {
        tasks.map(Number).forEach((task, index) => {
          this.sources.push({
            name: [component, stream, index],
            task,
            latest: -Infinity,
            heard: 0,
          });
        });
      }
    }
  }

  /**
   * Notes a tuple's time.
   * @param {{task: number, stream: string}} tuple
   * @param {number} time
   * @param {number} now A steady clock, in seconds.
   */
  observe({ task, stream }, time, now) {
    const gap = Math.max(now - this.#lastArrival, 0);
    this.#lastArrival = now;
    this.#busySecs += Math.min(gap, this.#idleSecs * PAUSE_SHARE);
    for (const source of this.sources) {
      if (source.task !== task || source.name[1] !== stream) continue;
      source.heard = this.#busySecs;
      source.latest = Math.max(source.latest, time);
    }
  }

  /** It can go back, when an idle source sends again. */
  get time() {
    let time = Infinity;
    for (const { heard, latest } of this.sources) {
      if (heard >= this.#busySecs - this.#idleSecs) time = Math.min(time, latest);
    }
    return time;
  }
}

module.exports = { Watermark, asTime };
