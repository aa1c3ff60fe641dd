"use strict";
// The link over standard input and output, kept out of the reach of user code.

const fs = require("node:fs");
const net = require("node:net");
const { isMainThread } = require("node:worker_threads");

/** @import { Link } from "./wire" */

/** Shared by all copies of this package in a process. */
const GUARDED = Symbol.for("anybolt.stdio");
const NEVER_SIGNALLED = new Int32Array(new SharedArrayBuffer(4));

/**
 * Opens a file, unless the system will not: Linux cannot open a socket by name.
 * @param {string} path
 * @param {string} flags
 */
function tryOpen(path, flags) {
  try {
    return fs.openSync(path, flags);
  } catch {
    return undefined;
  }
}

/**
 * Gives a pipe a private descriptor, and puts another file in its place. Node has no dup2, but an
 * open takes the lowest free number.
 * @param {number} fd
 * @param {string} flags
 * @param {string} replacement
 */
function move(fd, flags, replacement) {
  const moved = fs.fstatSync(fd).isFIFO() ? tryOpen(`/dev/fd/${fd}`, flags) : undefined;
  if (moved === undefined) return fd;
  fs.closeSync(fd);
  if (tryOpen(replacement, flags) === undefined) fs.openSync("/dev/null", flags);
  return moved;
}

/** @returns {{input: number, output: number}} The descriptors of the wire. */
function guardStdio() {
  if (!Reflect.has(process, GUARDED)) {
    const wire = { input: move(0, "r", "/dev/null"), output: move(1, "a", "/dev/fd/2") };
    Reflect.set(process, GUARDED, wire);
    const { stdout, stderr } = process;
    // Else what a full pipe held back would be lost at exit, or pile up in memory.
    Reflect.get(stderr, "_handle")?.setBlocking?.(true);
    stdout.write = /** @type {any} */ (stderr.write.bind(stderr));
  }
  return Reflect.get(process, GUARDED);
}

/** Covers what is printed before `run`. A terminal or a test runner keeps its output. */
function guardStdioIfHosted() {
  if (!isMainThread || process.env.ANYBOLT_ENDPOINT) return;
  const announced = Boolean(process.env.ANYBOLT_STDIO);
  delete process.env.ANYBOLT_STDIO; // It is not true of this process's children.
  // Storm sets no such variable.
  if (announced || (fs.fstatSync(0).isFIFO() && fs.fstatSync(1).isFIFO())) guardStdio();
}

/** @implements {Link} */
class StdioLink {
  #input;
  #output;

  constructor() {
    const { input, output } = guardStdio();
    this.#input = input === 0 ? process.stdin : new net.Socket({ fd: input, writable: false });
    this.#output = output;
  }

  /** @type {Link["start"]} */
  start(onData, onEnd) {
    this.#input.on("data", onData).on("end", onEnd).on("error", onEnd);
  }

  /**
   * Blocks while the host is not reading, which holds back even a handler that never yields.
   * @param {Buffer} bytes
   */
  write(bytes) {
    for (let sent = 0; sent < bytes.length;) {
      try {
        sent += fs.writeSync(this.#output, bytes, sent);
      } catch (error) {
        const { code } = /** @type {NodeJS.ErrnoException} */ (error);
        if (code === "EPIPE") return; // The host is gone, so the input ends too.
        if (code !== "EAGAIN") throw error;
        Atomics.wait(NEVER_SIGNALLED, 0, 0, 1);
      }
    }
  }

  pause() {
    this.#input.pause();
  }

  resume() {
    this.#input.resume();
  }

  close() {}
}

module.exports = { StdioLink, guardStdioIfHosted };
