"use strict";
// `node main.js FILE:NAME` serves a function as a bolt.

const { guardStdioIfHosted } = require("./stdio.js");

guardStdioIfHosted();

const { FunctionFile } = require("./function-file.js");
const { functionRole } = require("./function-task.js");
const { run } = require("./run.js");

const [, source, name] = /^(.+):([^:]+)$/s.exec(process.argv[2] ?? "") ?? [];
if (source === undefined) {
  console.error("usage: node main.js FILE:NAME");
  process.exit(2);
}
const file = new FunctionFile(source);
file.useItsPackages();
run(functionRole(file, name));
