"use strict";

const { writeFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

process.on("exit", () => {
  const { user, system } = process.cpuUsage();
  writeFileSync("cpu.json", String((user + system) / 1e6));
});

exports.keep = ({ n, key }) => (n % 10 ? undefined : [n, key]);

exports.relay = ({ n, key }) => [n, key];

exports.call = async ({ n, key }, _, { secs }) => {
  await sleep(secs * 1000);
  return [n, key];
};

exports.callWithState = async ({ n, key }, state, { secs }) => {
  await sleep(secs * 1000);
  state.value = n;
  return [n, key];
};
