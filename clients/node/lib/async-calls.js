"use strict";
// The calls of an async function in one process: when each starts, times out, and is kept.

const { Cell } = require("./cell.js");
const { TimedOut } = require("./function-errors.js");
const { Results } = require("./results.js");

/** @import { FunctionBolt } from "./function-bolt.js" */
/** @import { FunctionTask } from "./function-task.js" */
/** @import { Session } from "./session.js" */
/** @import { Reader } from "./signature.js" */
/** @import { KeyId } from "./state-keys.js" */
/** @import { Entry } from "./store.js" */
/** @import { Arrival } from "./tuples.js" */

/** How many tuples may be held for each call at once, while a slow call or a key holds them up. */
const READ_AHEAD = 20;
const LEAST_READ_AHEAD = 1000;
/** One key's calls may be about this much work, so that a stop need not wait long for them. */
const LANE_MS = 1000;
const FIRST_GUESS_MS = 250;
const LEAST_GRACE_MS = 1000;
const EXTENDS_PER_TIMEOUT = 4;
/** A timer takes a longer time for none. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** @template T */
class Queue {
  /** @type {T[]} */
  #front = [];
  /** @type {T[]} */
  #back = [];

  get length() {
    return this.#front.length + this.#back.length;
  }

  /** @param {T} item */
  push(item) {
    this.#back.push(item);
  }

  /** @returns {T | undefined} */
  peek() {
    if (this.#front.length === 0) [this.#front, this.#back] = [this.#back.reverse(), this.#front];
    return this.#front.at(-1);
  }

  shift() {
    this.peek();
    return this.#front.pop();
  }
}

/** The calls for one key. It lasts until the last of them is kept or has failed. */
class Lane {
  /** @type {Queue<AsyncCall>} */
  waiting = new Queue();
  isTaken = false;
  unsettled = 0;
  /** @type {Cell | null} That of the last good call. The next goes on from it, kept or not. */
  cell = null;

  /** @param {Entry} entry */
  constructor(entry) {
    this.entry = entry;
  }
}

class AsyncCall {
  /** @type {Lane | null} */
  lane = null;
  /** @type {Cell | null} */
  cell = null;
  /** @type {Results | null} */
  results = null;
  /** @type {AbortController | null} */
  controller = null;
  deadline = 0;
  /** @type {NodeJS.Timeout | undefined} While its key waits for it to end after a time-out. */
  grace = undefined;
  /** @type {"open" | "succeeded" | "failed"} */
  outcome = "open";

  /**
   * @param {FunctionTask} task
   * @param {Arrival} arrival
   * @param {Reader} reader
   * @param {number} row
   */
  constructor(task, arrival, reader, row) {
    this.task = task;
    this.arrival = arrival;
    this.reader = reader;
    this.row = row;
  }

  get serial() {
    return this.arrival.first + this.row;
  }
}

class AsyncCalls {
  #session;
  #bolt;
  #limits;
  /** @type {Set<AsyncCall>} Those whose tuples have no verdict yet. */
  #unsettled = new Set();
  /** @type {Queue<AsyncCall>} */
  #ready = new Queue();
  /** @type {Set<AsyncCall>} In the order of their deadlines. */
  #running = new Set();
  /** @type {Queue<AsyncCall>} In the order of input, if output must keep that. */
  #inOrder = new Queue();
  /** @type {Map<FunctionTask, Map<KeyId, Lane>>} */
  #lanes = new Map();
  /** @type {NodeJS.Timeout | undefined} */
  #alarm;
  /** @type {NodeJS.Timeout | undefined} */
  #extender;
  #isPausing = false;
  #usualMs = FIRST_GUESS_MS;
  /** @type {Queue<AsyncCall>} */
  #longestLane = new Queue();
  /** @type {{condition: () => boolean, resolve: () => void} | null} Requests wait one at a time. */
  #waiter = null;

  /**
   * @param {Session} session
   * @param {FunctionBolt} bolt
   * @param {{concurrency: number, timeoutSecs: number, silenceSecs: number, ordered: boolean}} limits
   */
  constructor(session, bolt, limits) {
    this.#session = session;
    this.#bolt = bolt;
    this.#limits = limits;
  }

  /**
   * Takes rows, and waits until more are needed. The host sends more only after that.
   * @param {FunctionTask} task
   * @param {Arrival} arrival
   * @param {Reader} reader
   * @param {number} start
   * @param {number} stop
   */
  add(task, arrival, reader, start, stop) {
    for (let row = start; row < stop; row++) {
      const call = new AsyncCall(task, arrival, reader, row);
      try {
        if (this.#bolt.hasCells) this.#join(call, reader.keyAt(arrival.columns, row));
      } catch (error) {
        this.#bolt.errors.fail(task, arrival, row, error);
        continue;
      }
      this.#hold(call);
      const { lane } = call;
      (lane?.isTaken ? lane.waiting : this.#ready).push(call);
      if (lane === null) continue;
      lane.isTaken = true;
      if (lane.waiting.length > this.#longestLane.length) this.#longestLane = lane.waiting;
    }
    this.#startMore();
    const { concurrency } = this.#limits;
    const most = Math.max(LEAST_READ_AHEAD, READ_AHEAD * concurrency);
    return this.#until(
      () =>
        this.#ready.length <= concurrency &&
        this.#unsettled.size < most &&
        this.#longestLane.length * this.#usualMs < LANE_MS,
    );
  }

  /**
   * Takes over the first call of a plain function that has to be awaited.
   * @param {FunctionTask} task
   * @param {Arrival} arrival
   * @param {Reader} reader
   * @param {number} row
   * @param {Pick<AsyncCall, "cell" | "results" | "controller"> & {entry: Entry | null, rest: Promise<void>}} begun
   */
  adopt(task, arrival, reader, row, { entry, rest, ...begun }) {
    const call = Object.assign(new AsyncCall(task, arrival, reader, row), begun);
    if (entry !== null) Object.assign(this.#join(call, entry.id), { entry, isTaken: true });
    this.#hold(call);
    this.#watch(call, rest);
  }

  /** The host has given up on the tuples that are left. */
  abandon() {
    for (const call of this.#running) this.#abort(call, new Error("the bolt is stopping"));
    this.#ready = new Queue();
    for (const call of this.#unsettled) if (call.lane) call.lane.waiting = new Queue();
    this.#unsettled.clear();
    clearInterval(this.#extender);
  }

  finished() {
    return this.#until(() => this.#unsettled.size === 0);
  }

  /**
   * @param {() => boolean} condition
   * @returns {Promise<void>}
   */
  #until(condition) {
    return new Promise((resolve) => {
      if (condition()) resolve();
      else this.#waiter = { condition, resolve };
    });
  }

  /**
   * @param {AsyncCall} call
   * @param {KeyId} id
   */
  #join(call, id) {
    const { task } = call;
    let lanes = this.#lanes.get(task);
    if (lanes === undefined) this.#lanes.set(task, (lanes = new Map()));
    let lane = lanes.get(id);
    if (lane === undefined) lanes.set(id, (lane = new Lane(task.store.entryFor(id))));
    lane.unsettled++;
    return (call.lane = lane);
  }

  /** @param {AsyncCall} call */
  #hold(call) {
    const { ordered, silenceSecs } = this.#limits;
    this.#unsettled.add(call);
    if (ordered) this.#inOrder.push(call);
    if (this.#unsettled.size > 1) return;
    const every = Math.min((1000 * silenceSecs) / EXTENDS_PER_TIMEOUT, LONGEST_TIMER_MS);
    this.#extender = setInterval(() => this.#extend(), every);
  }

  #extend() {
    const serials = Array.from(this.#unsettled, (call) => call.serial);
    this.#session.outbox.verdict({ type: "extend" }, serials);
  }

  #startMore() {
    const { concurrency } = this.#limits;
    while (!this.#isPausing && this.#ready.length > 0 && this.#running.size < concurrency) {
      // Calls that never really wait would keep their results from being sent.
      if (this.#session.mustPause()) this.#pause();
      else this.#start(/** @type {AsyncCall} */ (this.#ready.shift()));
    }
    if (this.#waiter?.condition()) {
      this.#waiter.resolve();
      this.#waiter = null;
    }
  }

  async #pause() {
    this.#isPausing = true;
    await this.#session.pause();
    this.#isPausing = false;
    this.#startMore();
  }

  /** @param {AsyncCall} call */
  #start(call) {
    const bolt = this.#bolt;
    const { task, lane } = call;
    const { fn } = bolt;
    const cell = (call.cell = lane && new Cell(task, lane.entry, lane.cell));
    const results = (call.results = new Results(task.outbox, bolt.fields));
    const given = bolt.given((call.controller = new AbortController()));
    let rest;
    try {
      const row = call.reader.rowAt(call.arrival.columns, call.row);
      rest = results.take(fn(row, cell ?? bolt.noCell, given));
    } catch (error) {
      this.#end(call, { error });
      return;
    }
    if (rest === undefined) this.#end(call, null);
    else this.#watch(call, rest);
  }

  /**
   * @param {AsyncCall} call
   * @param {Promise<void>} rest
   */
  #watch(call, rest) {
    call.deadline = this.#session.runningTime + 1000 * this.#limits.timeoutSecs;
    this.#running.add(call);
    if (this.#alarm === undefined) this.#setAlarm();
    /** @param {{error: unknown} | null} failure */
    const end = (failure) => {
      if (this.#running.delete(call)) this.#end(call, failure);
      else if (call.grace) this.#endGrace(call);
      this.#startMore();
    };
    rest.then(
      () => end(null),
      (error) => end({ error }),
    );
  }

  #setAlarm() {
    const [oldest] = this.#running;
    const wait = oldest && Math.min(oldest.deadline - this.#session.runningTime, LONGEST_TIMER_MS);
    this.#alarm = oldest && setTimeout(() => this.#timeOut(), Math.max(1, wait)).unref();
  }

  #timeOut() {
    const now = this.#session.runningTime;
    for (const call of this.#running) {
      if (call.deadline > now) break;
      const error = new TimedOut(`the call took more than ${this.#limits.timeoutSecs} s`);
      this.#abort(call, error);
      if (call.lane !== null) this.#beginGrace(call, call.lane);
      this.#end(call, { error });
    }
    this.#setAlarm();
    this.#startMore();
  }

  /**
   * @param {AsyncCall} call
   * @param {Error} reason
   */
  #abort(call, reason) {
    this.#running.delete(call);
    /** @type {Results} */ (call.results).isAbandoned = true;
    call.controller?.abort(reason);
  }

  /**
   * The key's next call waits for this one to end, unless it seems that it never will.
   * @param {AsyncCall} call
   * @param {Lane} lane
   */
  #beginGrace(call, lane) {
    const wait = Math.max(LEAST_GRACE_MS, 1000 * this.#limits.timeoutSecs);
    lane.unsettled++;
    call.grace = setTimeout(
      () => {
        this.#endGrace(call);
        this.#startMore();
      },
      Math.min(wait, LONGEST_TIMER_MS),
    );
  }

  /** @param {AsyncCall} call */
  #endGrace(call) {
    const lane = /** @type {Lane} */ (call.lane);
    clearTimeout(call.grace);
    call.grace = undefined;
    this.#passOn(lane);
    this.#leave(call.task, lane);
  }

  /** @param {Lane} lane */
  #passOn(lane) {
    const next = lane.waiting.shift();
    if (next === undefined) lane.isTaken = false;
    else this.#ready.push(next);
  }

  /**
   * @param {FunctionTask} task
   * @param {Lane} lane
   */
  #leave(task, lane) {
    if (--lane.unsettled === 0) this.#lanes.get(task)?.delete(lane.entry.id);
  }

  /**
   * @param {AsyncCall} call
   * @param {{error: unknown} | null} failure
   */
  #end(call, failure) {
    const { lane, cell } = call;
    try {
      if (failure === null && cell !== null) Cell.seal(cell);
    } catch (error) {
      failure = { error };
    }
    call.outcome = failure === null ? "succeeded" : "failed";
    if (lane !== null) {
      if (failure === null) lane.cell = cell;
      if (!call.grace) this.#passOn(lane);
      const began = call.deadline - 1000 * this.#limits.timeoutSecs;
      const took = call.deadline && this.#session.runningTime - began;
      this.#usualMs += (took - this.#usualMs) / 4;
    }
    if (failure !== null) this.#bolt.errors.fail(call.task, call.arrival, call.row, failure.error);
    if (failure !== null || !this.#limits.ordered) this.#settle(call);
    for (let first; (first = this.#inOrder.peek()) && first.outcome !== "open";) {
      this.#inOrder.shift();
      if (first.outcome === "succeeded") this.#settle(first);
    }
  }

  /** @param {AsyncCall} call */
  #settle(call) {
    const { task, lane, cell, results } = call;
    if (call.outcome === "succeeded")
      task.keep(call.serial, cell, /** @type {Results} */ (results));
    this.#unsettled.delete(call);
    if (this.#unsettled.size === 0) clearInterval(this.#extender);
    if (lane !== null) this.#leave(task, lane);
  }
}

module.exports = { AsyncCalls };
