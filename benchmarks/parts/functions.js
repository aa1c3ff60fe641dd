"use strict";

const { writeFileSync } = require("node:fs");
const timers = require("node:timers/promises");

/** @param {number} secs A timer of none would still take a millisecond. */
const sleep = (secs) => (secs ? timers.setTimeout(secs * 1000) : timers.setImmediate());

process.on("exit", () => {
  const { user, system } = process.cpuUsage();
  writeFileSync("cpu.json", String((user + system) / 1e6));
});

exports.keep = ({ n, key }) => (n % 10 ? undefined : [n, key]);

exports.relay = ({ n, key }) => [n, key];

exports.call = async ({ n, key }, _, { secs }) => {
  await sleep(secs);
  return [n, key];
};

exports.callWithState = async ({ n, key }, state, { secs }) => {
  await sleep(secs);
  state.value = n;
  return [n, key];
};
