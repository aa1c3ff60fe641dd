"use strict";

const { functionRole } = require("../../clients/node/lib/function-task.js");
const { Host } = require("./host.js");

/** The options of a Host whose bolt has these fields, and these settings if it is a function. */
function placed({ input = ["value"], output = ["out"], by, settings, conf, ...options } = {}) {
  const keys = by ? { source: { default: by } } : {};
  return {
    conf: { "anybolt.function": { keys, ...settings }, ...conf },
    context: {
      "stream->outputfields": output ? { default: output } : {},
      "source->stream->fields": { source: { default: input } },
      "source->stream->grouping": { source: { default: { type: "SHUFFLE" } } },
    },
    offer: { steps: options.state ?? true },
    ...options,
  };
}

/** Serves a function in this process. `others` are exported beside it. */
function serveFunction(fn, { others, name = "fn", ...options } = {}) {
  const file = { source: "file.js", load: async () => ({ fn, ...others }) };
  return Host.serve(functionRole(file, name), placed(options));
}

module.exports = { placed, serveFunction };
