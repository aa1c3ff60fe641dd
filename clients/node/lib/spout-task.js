"use strict";

const { inspect } = require("node:util");
const { reasonOf } = require("./errors.js");
const { NO_OPTIONS, Task, countRows, rowCursor } = require("./task.js");

/** @import * as api from "./api" */
/** @import { Message } from "./wire" */

/** A slow spout ends its turn early, so that it hears verdicts in good time. */
const LONGEST_TURN_MS = 100;

class SpoutTask extends Task {
  done = false;
  /** @type {unknown[]} Ids that no host will ack. */
  #rejectedLocally = [];

  /** @param {Message} frame */
  async handle(frame) {
    if (frame.type === "next") await this.#next(frame.count);
    else if (frame.type === "activate" || frame.type === "deactivate") {
      await this.callAlone(frame.type, true);
    } else await super.handle(frame);
    if (this.#rejectedLocally.length > 0) {
      await this.hear({ type: "ack" }, this.#rejectedLocally.splice(0));
    }
  }

  /** @param {number} count */
  async #next(count) {
    const { component, session } = this;
    const hook = component.nextColumns ?? component.nextTuple;
    const goal = this.emitted + count;
    const deadline = performance.now() + LONGEST_TURN_MS;
    for (let before = -1; !this.done && before < this.emitted && this.emitted < goal;) {
      before = this.emitted;
      this.calls.run(this, hook, goal - before, null, true);
      if (session.mustPause()) {
        await session.pause();
        if (performance.now() > deadline) break;
      }
      if (hook === component.nextColumns) break;
    }
    if (this.done) {
      this.outbox.cut();
      this.outbox.send({ type: "done", task: this.id });
    }
  }

  /**
   * @param {Message} frame
   * @param {unknown[]} ids
   */
  async hear({ type, reason }, ids) {
    if (type === "fail") {
      this.done = false;
      await this.callForEach("fail", ids, reason ?? undefined);
    } else if (this.component.ackMany) await this.callAlone("ackMany", true, ids);
    else await this.callForEach("ack", ids);
  }

  /**
   * @param {readonly unknown[]} values
   * @param {api.SpoutEmitOptions} [options]
   */
  emit(values, options = NO_OPTIONS) {
    return this.send(values, 0, options.id, options);
  }

  /**
   * @param {readonly ArrayLike<unknown>[]} columns
   * @param {api.SpoutColumnOptions} [options]
   */
  emitColumns(columns, options = NO_OPTIONS) {
    const { ids, directTask } = options;
    const count = countRows(columns, ids, directTask);
    const { values, routing, moveTo } = rowCursor(columns, options);
    for (let row = 0; row < count; row++) {
      moveTo(row);
      this.send(values, 0, ids?.[row], routing);
    }
  }

  /**
   * @param {readonly unknown[]} values
   * @param {api.RejectOptions} options
   */
  reject(values, { id, reason, stream }) {
    if (id === undefined || id === null) throw new TypeError("reject needs an id");
    if (this.session.terms.accepted) {
      this.send(values, 0, id, { stream, reject: this.outbox.clip(reasonOf(reason)) });
    } else {
      // Storm has no dead letters, so its error log is the record.
      this.report(`rejected ${inspect(values)}: ${reasonOf(reason)}`);
      this.#rejectedLocally.push(id);
    }
  }
}

module.exports = { SpoutTask };
