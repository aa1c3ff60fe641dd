"use strict";

const { setTimeout: sleep } = require("node:timers/promises");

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
