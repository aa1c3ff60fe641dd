"use strict";

const { Bolt, Spout } = require("./components.js");
const { NeverRetry, Unavailable } = require("./errors.js");
const { guardStdioIfHosted } = require("./stdio.js");
const { Batch, Tuple } = require("./tuples.js");
const { ExtType, registerCodec } = require("./values.js");
const { WindowBolt } = require("./windows.js");

guardStdioIfHosted();

module.exports = {
  Batch,
  Bolt,
  ExtType,
  NeverRetry,
  Spout,
  Tuple,
  Unavailable,
  WindowBolt,
  registerCodec,
};
