"use strict";
// The mistakes that can be made in setting up a WindowBolt. No I/O.

const { inspect } = require("node:util");
const { idOf } = require("./state-keys.js");
const { TupleCopy } = require("./tuples.js");

/** @import * as api from "./api" */
/** @import { Tuple } from "./tuples.js" */

const MOST_OVERLAP = 10000;
const TO_ANY_TASK = ["SHUFFLE", "LOCAL_OR_SHUFFLE", "NONE"];

/** @param {unknown} value */
const isFinite = (value) => typeof value === "bigint" || Number.isFinite(value);

/** @param {api.Context} context */
function inputsIn(context) {
  return Object.entries(context["source->stream->grouping"]).flatMap(([source, streams]) =>
    Object.entries(streams).map(([stream, grouping]) => ({
      source,
      stream,
      fields: context["source->stream->fields"][source][stream],
      groupedBy: grouping.fields ?? [],
      goesToAnyTask: TO_ANY_TASK.includes(grouping.type),
    })),
  );
}

/** @param {Pick<api.WindowBolt<any, any>, "by" | "size" | "slide" | "lateness" | "idleSecs">} settings */
function mistakeIn({ by, size, slide, lateness, idleSecs }) {
  slide ??= size;
  if (!["clock", "count", "time"].includes(by)) {
    return `\`by\` must be "clock", "count" or "time", not ${inspect(by)}`;
  }
  for (const [name, value] of Object.entries({ size, slide })) {
    if (!(isFinite(value) && value > 0)) {
      return `\`${name}\` must be a positive number, not ${inspect(value)}`;
    }
    if (by === "count" && !Number.isInteger(Number(value))) {
      return `\`${name}\` counts tuples, so it must be a whole number, not ${value}`;
    }
  }
  if (slide > size) return "`slide` cannot exceed `size`: tuples between windows would be dropped";
  if (Number(size) / Number(slide) > MOST_OVERLAP) {
    return `\`size\` can be at most ${MOST_OVERLAP} times \`slide\``;
  }
  if (!(isFinite(lateness) && lateness >= 0)) {
    return `\`lateness\` must be a number from 0, not ${inspect(lateness)}`;
  }
  if (lateness > 0 && by !== "time") return '`lateness` needs `by` to be "time"';
  if (!(typeof idleSecs === "number" && idleSecs > 0)) {
    return `\`idleSecs\` must be a positive number, not ${inspect(idleSecs)}`;
  }
  return undefined;
}

/**
 * One of these fields that can change while the key stays the same.
 * @param {(tuple: Tuple) => unknown} keyOf
 * @param {Tuple} tuple
 * @param {string[]} fields
 */
function fieldOutsideKey(keyOf, tuple, fields) {
  const key = idOf(keyOf(tuple));
  return fields.find((field) => {
    const probe = new TupleCopy(tuple);
    probe.values[tuple.fields.indexOf(field)] = otherThan(tuple.get(field));
    try {
      return idOf(keyOf(probe)) === key;
    } catch {
      return false; // It has read the field, and could not use that value.
    }
  });
}

/** @param {unknown} value */
function otherThan(value) {
  if (typeof value === "boolean") return !value;
  if (typeof value === "number") return -2 * value - 1000;
  return typeof value === "bigint" ? -2n * value - 1000n : `~${value}~`;
}

/**
 * @param {string} source
 * @param {string} fate
 */
function ungrouped(source, fate) {
  return (
    `the tuples from ${source} ${fate}, so one key would get several partial results. ` +
    "Give that input `grouping: fields`, `by` the fields that `keyOf` returns"
  );
}

module.exports = { fieldOutsideKey, inputsIn, mistakeIn, ungrouped };
