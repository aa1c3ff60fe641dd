"use strict";
// The life of the process: connect, shake hands, serve, exit.

const fs = require("node:fs");
const path = require("node:path");
const { reasonOf } = require("./errors.js");
const { formatOf, negotiate } = require("./handshake.js");
const { MissingPackage } = require("./packages.js");
const { Session } = require("./session.js");
const { StdioLink } = require("./stdio.js");
const { CRASH_STATUS } = require("./task.js");
const { Unread } = require("./unread.js");
const { ZmqLink } = require("./zmq.js");

/** @import { Link, Message } from "./wire" */

/**
 * @typedef {object} Role
 * @property {boolean} isSpout
 * @property {boolean} marksSteps
 * @property {(conf: Record<string, any>) => boolean} wantsNumbers
 * @property {(session: Session, id: number) => import("./task.js").Task} createTask
 */

/** How long calls in flight may go on after the input has ended. */
const GRACE_MS = 2000;

/**
 * Serves a host over a link, until its input ends.
 * @param {Role} role
 * @param {Link} link
 * @param {string} spoken The dialect of the handshake.
 * @param {(status: number, reason?: string) => never} exit
 * @returns {() => void} Sends what is buffered.
 */
function serve(role, link, spoken, exit) {
  const format = formatOf(spoken);
  const unread = new Unread();
  /** @type {Session | undefined} */
  let session;

  /** @param {Message} taken */
  function begin(taken) {
    const handshake = format.revive(taken);
    const { acceptance, terms, dialect } = negotiate(handshake, spoken, role);
    const wanted = handshake.anybolt?.role;
    if (wanted && wanted !== (role.isSpout ? "spout" : "bolt")) {
      throw new Error(`the topology runs this program as a ${wanted}, which it is not`);
    }
    // When TERM goes to every process, such a host stops this one in order. Children do not inherit
    // a listener.
    if (terms.accepted && handshake.anybolt.supervised) process.on("SIGTERM", () => {});
    // An attached process may be on another machine than the folder.
    if (fs.existsSync(handshake.pidDir)) {
      fs.writeFileSync(path.join(handshake.pidDir, String(process.pid)), "");
    }
    link.write(format.join([format.message({ pid: process.pid, anybolt: acceptance })]));
    const begun = new Session(link, dialect, terms, role.isSpout, exit);
    for (const id of terms.tasks) begun.tasks.set(id, role.createTask(begun, id));
    if (!terms.accepted) begun.receive([{ type: "start", silent: true }], 0);
    return begun;
  }

  /** @param {Buffer} chunk */
  function onData(chunk) {
    try {
      unread.append(chunk);
      const handshake = session ? undefined : format.take(unread);
      if (handshake !== undefined) session = begin(handshake);
      session?.receive(session.dialect.read(unread), chunk.length);
    } catch (error) {
      exit(CRASH_STATUS, reasonOf(error));
    }
  }

  /** @param {Error} [error] */
  async function onEnd(error) {
    if (error) exit(CRASH_STATUS, reasonOf(error));
    const timer = setTimeout(() => exit(0), GRACE_MS);
    await session?.finish();
    clearTimeout(timer);
    exit(0);
  }

  link.start(onData, onEnd);
  return () => session?.flush();
}

/** @param {Role} role */
function run(role) {
  try {
    connect(role);
  } catch (error) {
    if (!(error instanceof MissingPackage)) throw error;
    console.error(error.message);
    process.exit(CRASH_STATUS);
  }
}

/** @param {Role} role */
function connect(role) {
  const { ANYBOLT_DIALECT, ANYBOLT_ENDPOINT, ANYBOLT_KEY_FILE } = process.env;
  const link = ANYBOLT_ENDPOINT ? new ZmqLink(ANYBOLT_ENDPOINT, ANYBOLT_KEY_FILE) : new StdioLink();
  const spoken = ANYBOLT_DIALECT === "msgpack" ? "msgpack" : "json";
  const flush = serve(role, link, spoken, (status, reason) => {
    if (reason !== undefined) console.error(reason);
    return process.exit(status);
  });
  process.on("exit", () => {
    flush();
    link.close();
  });
}

module.exports = { run, serve };
