"use strict";
// The forms that a time in a tuple may have. The Python client takes the same.

const { inspect, types } = require("node:util");
const { NeverRetry } = require("./errors.js");
const { nearest } = require("./fractions.js");
const { narrow } = require("./values.js");

const LARGEST_TIME = 1e30;
const EPOCH = /^-?\d{1,30}(\.\d+)?$/;
const DATE = /^(\d{4})(-?)(?:(\d\d)\2(\d\d)|W(\d\d)(?:\2(\d)(?!\d))?)/;
const CLOCK = String.raw`([01]\d|2[0-3])(?:(?<c>:?)([0-5]\d)(?:\k<c>([0-5]\d|60)(?:[.,](\d+))?)?)?`;
const OFFSET = String.raw`([+-])([01]\d|2[0-3])(?:(?<o>:?)([0-5]\d)(?:\k<o>([0-5]\d))?)?`;
/** What follows the date. In `2024-03-31+02:00`, that could be a zone as well as a time of day. */
const TIME_OF_DAY = new RegExp(
  String.raw`^(?![+-]\d\d(?::?\d\d)?$)\D${CLOCK}(?: ?(?:[Zz]|${OFFSET}))?$`,
  "u",
);

/** Times mostly come in order, so the last date is often the next one too. */
let last = { date: "", ms: NaN };

/**
 * @param {number} year
 * @param {number} month From 1.
 * @param {number} day
 */
function utcDate(year, month, day) {
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day); // Date.UTC would take the year 24 as 1924.
  return date;
}

/** @param {RegExpExecArray} match Of DATE. */
function midnightOf([, year, , month, day, week, weekday = "1"]) {
  if (week === undefined) {
    const date = utcDate(+year, +month, +day);
    // Date takes February 30 as a day in March.
    return +year > 0 && date.getUTCMonth() === +month - 1 ? date.getTime() : NaN;
  }
  // The first week holds January 4, and a week belongs to the year of its Thursday.
  const monday = 4 - ((utcDate(+year, 1, 4).getUTCDay() + 6) % 7) + 7 * (+week - 1);
  const isInYear = utcDate(+year, 1, monday + 3).getUTCFullYear() === +year;
  const date = utcDate(+year, 1, monday + (+weekday - 1));
  const isDay = +weekday >= 1 && +weekday <= 7 && +year > 0 && date.getUTCFullYear() <= 9999;
  return isInYear && isDay ? date.getTime() : NaN;
}

/** @param {string} text */
function parse(text) {
  const epoch = EPOCH.exec(text);
  if (epoch) return epoch[1] || text.length < 16 ? Number(text) + 0 : narrow(BigInt(text));
  const date = DATE.exec(text);
  if (date === null) return NaN;
  if (date[0] !== last.date) last = { date: date[0], ms: midnightOf(date) };
  const midnight = last.ms / 1000;
  if (text.length === date[0].length) return midnight;
  const clock = TIME_OF_DAY.exec(text.slice(date[0].length));
  if (clock === null || Number.isNaN(midnight)) return NaN;
  const offset = secondsIn(clock[7], clock[9], clock[10]) * (clock[6] === "-" ? -1 : 1);
  const whole = midnight + secondsIn(clock[1], clock[3], clock[4]) - offset;
  if (clock[5] === undefined) return whole;
  const part = Number(clock[5].slice(0, 6).padEnd(6, "0"));
  const micros = whole * 1e6 + part;
  if (Math.abs(micros) < 2 ** 52) return micros / 1e6;
  return nearest(BigInt(whole) * 1_000_000n + BigInt(part), 1_000_000n);
}

/** A leap second has no Unix time of its own. */
function secondsIn(hours = "0", minutes = "0", seconds = "0") {
  return 3600 * +hours + 60 * +minutes + Math.min(+seconds, 59);
}

/**
 * A number as it is, or text or a Date as Unix seconds. Text with no offset is in UTC.
 * @param {unknown} value
 * @returns {number | bigint}
 */
function asTime(value) {
  const time = typeof value === "string" ? parse(value) : value;
  const isNumber = typeof time === "number" || typeof time === "bigint";
  if (isNumber && -LARGEST_TIME < time && time < LARGEST_TIME) return time;
  if (types.isDate(value) && !Number.isNaN(value.getTime())) return value.getTime() / 1000;
  const shown = inspect(value).slice(0, 80);
  throw new NeverRetry(`${shown} is not a time: use a number or ISO 8601 text`);
}

module.exports = { asTime };
