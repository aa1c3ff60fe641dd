"use strict";

// Each value that is yielded becomes a tuple. An exception fails this line alone.
function* split({ line }) {
  yield* line.toLowerCase().match(/\S+/g) ?? [];
}

// The input is grouped by word, so `state` is this word's own.
function count({ word }, state) {
  state.value = (state.value ?? 0) + 1;
  return [word, state.value];
}

module.exports = { split, count };
