"use strict";
// Serves the host's requests in order, after the handshake.

const { setImmediate: nextTurn } = require("node:timers/promises");
const { Calls } = require("./calls.js");
const { ChangeGuard } = require("./change-guard.js");
const { Outbox } = require("./outbox.js");
const { Roots } = require("./roots.js");
const { ABORT_STATUS } = require("./task.js");

/** @import { Task } from "./task.js" */
/** @import { Dialect, Link, Message, Terms } from "./wire" */

/** How long user code may run before its results are sent and the event loop gets a turn. */
const SLICE_MS = 20;
/** Reading the clock is costly, so this many quick calls share one reading. */
const CALLS_PER_CLOCK_READ = 16;
const QUICK_MS = 0.1;
/** A little is read while the component is busy, so that the end of input is seen. */
const READ_AHEAD_BYTES = 64 << 10;

class Session {
  calls = new Calls();
  roots = new Roots();
  /** @type {Map<number, Task>} */
  tasks = new Map();
  #link;
  #isSpout;
  /** @type {Message[]} */
  #requests = [];
  #queuedBytes = 0;
  /** @type {Promise<void> | null} */
  #serving = null;
  /** @type {((tasks: number[]) => void)[]} */
  #awaitingTaskIds = [];
  #refused = false;
  #blockedMs = 0;
  #sliceEnd = 0;
  #lastClockRead = 0;
  #callsToClockRead = 0;

  /**
   * @param {Link} link
   * @param {Dialect} dialect
   * @param {Terms} terms
   * @param {boolean} isSpout
   * @param {(status: number, reason?: string) => never} exit
   */
  constructor(link, dialect, terms, isSpout, exit) {
    this.#link = link;
    this.#isSpout = isSpout;
    this.dialect = dialect;
    this.terms = terms;
    this.exit = exit;
    this.guard = new ChangeGuard(dialect.format);
    const flush = () => this.flush();
    this.outbox = new Outbox(dialect, terms, () => setImmediate(flush), flush);
  }

  /**
   * @param {Message[]} frames
   * @param {number} bytes How much was read to get them.
   */
  receive(frames, bytes) {
    for (const frame of frames) {
      if (frame.type === "task_ids") this.#awaitingTaskIds.shift()?.(frame.tasks);
      else this.#requests.push(frame);
    }
    if (this.#requests.length === 0) return;
    if (this.#serving === null) {
      this.#serving = this.#serve();
    } else if ((this.#queuedBytes += bytes) > READ_AHEAD_BYTES) {
      if (this.#awaitingTaskIds.length === 0) this.#link.pause();
    }
  }

  /** @returns {Promise<number[]>} The answer to the emit just made. */
  nextTaskIds() {
    this.#link.resume();
    return new Promise((resolve) => this.#awaitingTaskIds.push(resolve));
  }

  /** Waits until all that was received is served and sent. */
  async finish() {
    await this.#serving;
    for (const task of this.tasks.values()) await task.finish();
    await this.calls.fewerThan(1);
    this.flush();
    await this.#link.backlog;
  }

  /** Nothing leaves once a change to state is known to be unsaved, so its tuples come again. */
  flush() {
    if (this.#refused) return;
    this.guard.audit();
    if (this.guard.problem === undefined) {
      const bytes = this.outbox.drain();
      const began = performance.now();
      if (bytes.length > 0) this.#link.write(bytes);
      this.#blockedMs += performance.now() - began;
    } else {
      this.#refused = true; // An exit flushes again.
      this.exit(ABORT_STATUS, this.guard.problem);
    }
  }

  /** A clock in milliseconds that stands still while the host keeps the process from running. */
  get runningTime() {
    return performance.now() - this.#blockedMs;
  }

  /** Whether `pause` must be awaited before the next call. */
  mustPause() {
    if (this.calls.busy >= this.calls.limit) return true;
    if (--this.#callsToClockRead > 0) return false;
    const now = performance.now();
    this.#callsToClockRead = now - this.#lastClockRead < QUICK_MS ? CALLS_PER_CLOCK_READ : 1;
    this.#lastClockRead = now;
    return now > this.#sliceEnd;
  }

  /** Waits until there is room for another call, and for its output. */
  async pause() {
    if (performance.now() > this.#sliceEnd) {
      this.flush();
      await this.#link.backlog;
      await nextTurn();
      this.#startSlice();
    }
    await this.calls.fewerThan(this.calls.limit);
  }

  #startSlice() {
    this.#sliceEnd = performance.now() + SLICE_MS;
    this.#callsToClockRead = 1;
  }

  async #serve() {
    await this.#link.backlog;
    this.#startSlice();
    while (this.#requests.length > 0) {
      this.#queuedBytes = 0;
      this.#link.resume();
      for (const frame of this.#requests.splice(0)) {
        await this.#dispatch(frame);
        if (frame.type !== "state" && !frame.silent) this.outbox.sync();
        // The host tells which command an emit answers by its place among the syncs.
        if (this.#isSpout) this.outbox.cut();
      }
    }
    this.#serving = null;
    this.flush();
  }

  /** @param {Message} frame */
  async #dispatch(frame) {
    const { type } = frame;
    if (this.calls.busy >= this.calls.limit) await this.pause();
    // Calls that overlapped could keep one step open for ever.
    if (this.outbox.step?.pinned) await this.calls.fewerThan(1);
    if (type === "state") {
      const { format } = this.dialect;
      const [keys, values, expires, deleted] = ["keys", "values", "expires", "deleted"].map(
        (key) =>
          frame[key] ? this.dialect.column(frame[key]).map((value) => format.revive(value)) : [],
      );
      this.#task(frame.task).store.restore(keys, values, expires, deleted);
    } else if (type === "ack" || type === "fail") {
      for (const [task, ids] of this.roots.take(frame.ranges)) await task.handleVerdict(frame, ids);
    } else if (type === "saved") {
      for (const { task, callback } of this.outbox.step?.takeSaved(frame.count) ?? []) {
        await task.callAlone(callback, true);
      }
    } else if (type !== "heartbeat") {
      const addressed = type === "tuples" || type === "next";
      for (const task of addressed ? [this.#task(frame.task)] : this.tasks.values()) {
        await task.handle(frame);
        if (this.mustPause()) await this.pause();
      }
      if (type === "cleanup") this.guard.compare();
    }
  }

  /** @param {number} id */
  #task(id) {
    const task = this.tasks.get(id);
    return task ?? this.exit(1, `the host named task ${id}, which this process does not host`);
  }
}

module.exports = { Session };
