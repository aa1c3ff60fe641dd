"use strict";

const { writeFileSync } = require("node:fs");

const counts = new Map();

function* split({ line }) {
  yield* line.match(/\S+/g) ?? [];
}

function count({ word }) {
  const total = (counts.get(word) ?? 0) + 1;
  counts.set(word, total);
  return [word, total];
}

function countInState({ word }, state) {
  state.value = (state.value ?? 0) + 1;
  return [word, state.value];
}

function* totals({ output }) {
  const latest = new Map();
  yield latest;
  writeFileSync(output, JSON.stringify(Object.fromEntries(latest)));
}

function report({ word, count }, _, { totals }) {
  totals.set(word, count);
}

module.exports = { split, count, countInState, totals, report };
