"use strict";

const { Bolt, Spout } = require("./components.js");
const { NeverRetry, OutOfOrder, Unavailable } = require("./errors.js");
const { ExactSink } = require("./exact-sink.js");
const { guardStdioIfHosted } = require("./stdio.js");
const { Batch, Tuple } = require("./tuples.js");
const { ExtType, registerCodec } = require("./values.js");
const { WindowBolt } = require("./windows.js");

guardStdioIfHosted();

module.exports = {
  Batch,
  Bolt,
  ExactSink,
  ExtType,
  NeverRetry,
  OutOfOrder,
  Spout,
  Tuple,
  Unavailable,
  WindowBolt,
  registerCodec,
};
