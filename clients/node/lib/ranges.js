"use strict";
// Serials as the protocol's ranges: [start, stop, start, stop, …].

/**
 * @param {number[]} ranges
 * @param {number} serial
 */
function addToRanges(ranges, serial) {
  const last = ranges.length - 1;
  if (last > 0 && ranges[last] === serial) ranges[last]++;
  else ranges.push(serial, serial + 1);
}

/**
 * The same serials in order, each once.
 * @param {number[]} ranges
 */
function mergeRanges(ranges) {
  const pairs = [];
  for (let i = 0; i < ranges.length; i += 2) pairs.push([ranges[i], ranges[i + 1]]);
  /** @type {number[]} */
  const merged = [];
  for (const [start, stop] of pairs.sort((a, b) => a[0] - b[0])) {
    const last = merged.length - 1;
    if (last > 0 && merged[last] >= start) merged[last] = Math.max(merged[last], stop);
    else merged.push(start, stop);
  }
  return merged;
}

/** @param {number[]} ranges */
function* serialsIn(ranges) {
  for (let i = 0; i < ranges.length; i += 2) {
    for (let serial = ranges[i]; serial < ranges[i + 1]; serial++) yield serial;
  }
}

module.exports = { addToRanges, mergeRanges, serialsIn };
