"use strict";

const { inspect } = require("node:util");
const { checkOptions, reasonOf } = require("./errors.js");
const { ABORT_STATUS, NO_OPTIONS, Task, countRows, rowCursor } = require("./task.js");

/** @import * as api from "./api" */
/** @import { Call } from "./calls.js" */
/** @import { Message } from "./wire" */

/** A slow spout ends its turn early, so that acks and fails are not kept waiting. */
const LONGEST_TURN_MS = 100;
/** The id of a rejected tuple for which user code gave no id. */
const UNTRACKED = Symbol("untracked");
const NO_STEPS =
  "this spout has `keepsPosition`, but its host cannot keep a position: " +
  "it needs an anybolt that offers steps";

/** @param {any} spout */
const keepsPosition = (spout) => Boolean(spout.keepsPosition || spout.constructor.keepsPosition);

class SpoutTask extends Task {
  done = false;
  /** A fail came after `done`. The spout is done again when a call emits nothing. */
  #replaying = false;
  #active = true;
  /** @type {unknown[]} Ids that no host will ack. */
  #rejectedLocally = [];
  /** Null unless the spout keeps a position. */
  #step = this.outbox.step;

  /** @param {Message} frame */
  async handle(frame) {
    if (frame.type === "next") {
      if (this.#active) await this.#next(frame.count);
    } else if (frame.type === "activate" || frame.type === "deactivate") {
      this.#active = frame.type === "activate";
      await this.callAlone(this.component[frame.type], true);
    } else if (frame.type === "start") {
      this.#checkPosition(NO_STEPS);
      await super.handle(frame);
      this.#checkPosition("set `keepsPosition` as a field of the class: `initialize` is too late");
    } else {
      await super.handle(frame);
    }
    if (this.#rejectedLocally.length > 0) {
      await this.handleVerdict({ type: "ack" }, this.#rejectedLocally.splice(0));
    }
  }

  /** @param {string} problem */
  #checkPosition(problem) {
    if (keepsPosition(this.component) !== (this.#step !== null)) {
      this.session.exit(ABORT_STATUS, problem);
    }
  }

  /** @param {number} count */
  async #next(count) {
    const { component, session } = this;
    const hook = component.nextColumns ?? component.nextTuple;
    const goal = this.emitted + count;
    const deadline = performance.now() + LONGEST_TURN_MS;
    while (!this.done) {
      const before = this.emitted;
      this.calls.run(this, hook, goal - before, null, true);
      const pauses = session.mustPause();
      if (pauses) await session.pause();
      const ranDry = this.emitted === before;
      if (ranDry && this.#replaying) this.done = true;
      if (ranDry || this.emitted >= goal || hook === component.nextColumns) break;
      if (pauses && performance.now() > deadline) break;
    }
    if (this.done) {
      while (this.#step?.pinned) await this.calls.fewerThan(1);
      this.outbox.cut();
      this.outbox.send({ type: "done", task: this.id });
    }
  }

  /** @type {Task["handleVerdict"]} */
  async handleVerdict({ type, reason }, ids) {
    if (ids.includes(UNTRACKED)) ids = ids.filter((id) => id !== UNTRACKED);
    if (ids.length === 0) return;
    if (type === "fail") {
      this.#replaying ||= this.done;
      this.done = false;
      await this.callForEach("fail", ids, reason ?? undefined);
    } else if (this.component.ackMany) {
      await this.callAlone(this.component.ackMany, true, ids);
    } else {
      await this.callForEach("ack", ids);
    }
  }

  /** @param {() => unknown} callback */
  whenSaved(callback) {
    if (this.#step === null) throw new TypeError("whenSaved needs `keepsPosition = true`");
    if (typeof callback !== "function") {
      throw new TypeError(`whenSaved takes a function, not ${inspect(callback)}`);
    }
    this.#step.pin(this.calls.currentFor(this));
    this.#step.watch({ task: this, callback });
  }

  /**
   * The position covers an emit only when its call has ended, so the step waits for that.
   * @type {Task["send"]}
   */
  send(values, parents, id, routing) {
    this.#step?.pin(this.calls.currentFor(this));
    return super.send(values, parents, id, routing);
  }

  /**
   * @param {Call} call
   * @param {boolean} undone
   */
  conclude(call, undone) {
    // The position of a call that failed is undone, and only an exit takes back its emits.
    call.fatal ||= this.#step !== null;
    super.conclude(call, undone);
    if (call.failure === null) this.#step?.unpin(call);
  }

  /**
   * @param {readonly unknown[]} values
   * @param {api.SpoutEmitOptions} [options]
   */
  emit(values, options = NO_OPTIONS) {
    checkOptions(options);
    return this.#sendOrReject(values, options.id, options);
  }

  /**
   * A row that cannot be sent becomes a dead letter, where the host keeps those.
   * @param {readonly unknown[]} values
   * @param {unknown} id
   * @param {api.EmitOptions} routing
   */
  #sendOrReject(values, id, routing) {
    try {
      return this.send(values, 0, id, routing);
    } catch (reason) {
      if (!this.session.terms.accepted) throw reason;
      this.reject(values, { id, reason, stream: routing.stream });
      return routing.needTaskIds ? Promise.resolve([]) : undefined;
    }
  }

  /** @type {api.Spout["emitColumns"]} */
  emitColumns(columns, options = NO_OPTIONS) {
    checkOptions(options);
    const { ids, directTask } = options;
    const count = countRows(columns, ids, directTask);
    const { values, routing, moveTo } = rowCursor(columns, options);
    for (let row = 0; row < count; row++) {
      moveTo(row);
      this.#sendOrReject(values, ids?.[row], routing);
    }
  }

  /** @type {api.Spout["reject"]} */
  reject(values, options) {
    checkOptions(options);
    const { outbox } = this;
    const { reason, stream } = options;
    const id = options.id ?? UNTRACKED;
    if (this.session.terms.accepted) {
      this.send(outbox.printable(values), 0, id, { stream, reject: outbox.clip(reasonOf(reason)) });
    } else {
      // Storm has no dead letters, so its error log is the record.
      this.report(`rejected ${inspect(values)}: ${reasonOf(reason)}`);
      this.#rejectedLocally.push(id);
      this.emitted++;
    }
  }
}

module.exports = { SpoutTask, keepsPosition };
