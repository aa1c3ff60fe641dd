"use strict";
// A bolt's emits: finding their anchors, and failing the inputs behind a bad one.

const { BadValue, checkOptions } = require("./errors.js");
const { isUnanchored } = require("./outbox.js");
const { ABORT_STATUS, NO_OPTIONS, countRows, rowCursor } = require("./task.js");
const { ACKED, Batch, FAILED, OPEN, Rows, Tuple, hasFailed, listRows } = require("./tuples.js");

/** @import * as api from "./api" */
/** @import { BoltTask } from "./bolt-task.js" */
/** @import { Parents } from "./outbox.js" */
/** @import { Arrival } from "./tuples.js" */

const WARN = 3;

class BoltEmits {
  #task;
  #warnedOfLateAnchor = false;

  /** @param {BoltTask} task */
  constructor(task) {
    this.#task = task;
  }

  /**
   * @param {readonly unknown[]} values
   * @param {api.BoltEmitOptions | undefined} options
   * @param {Rows | null} through
   */
  emit(values, options = NO_OPTIONS, through) {
    checkOptions(options);
    const { id, anchors } = options;
    const inputs = anchors === undefined || anchors === null ? through : listRows(anchors);
    const tracked = id !== undefined && id !== null;
    if (tracked && anchors) throw new TypeError("an emit has either an id or anchors");
    if (tracked && !this.#task.session.dialect.tracksBoltEmits) {
      this.#task.session.exit(ABORT_STATUS, "a bolt's emit with an id needs the batch dialect");
    }
    try {
      const parents = tracked ? 0 : this.#parents(inputs);
      this.#noteAnchors(inputs);
      if (!this.#isForFailed(parents, inputs)) return this.#task.send(values, parents, id, options);
      return options.needTaskIds ? Promise.resolve([]) : undefined;
    } catch (error) {
      return this.#refuse(error, inputs);
    }
  }

  /**
   * @param {readonly ArrayLike<unknown>[]} columns
   * @param {api.BoltColumnOptions | undefined} options
   * @param {Rows | null} through
   */
  emitColumns(columns, options = NO_OPTIONS, through) {
    checkOptions(options);
    const { parents, anchors, directTask } = options;
    const inputs = anchors ? listRows(anchors) : through;
    try {
      const count = countRows(columns, parents, directTask);
      const cursor = rowCursor(columns, options);
      this.#noteAnchors(inputs);
      if (inputs instanceof Batch) {
        this.#emitRowByParent(count, cursor, inputs, parents);
        return;
      }
      if (parents) throw new BadValue("parents index a batch, and cannot go with anchors");
      const group = this.#parents(inputs);
      if (this.#isForFailed(group, inputs)) return;
      for (let row = 0; row < count; row++) {
        cursor.moveTo(row);
        this.#task.send(cursor.values, group, null, cursor.routing);
      }
    } catch (error) {
      this.#refuse(error, inputs);
    }
  }

  /**
   * @param {number} count
   * @param {ReturnType<typeof rowCursor>} cursor
   * @param {Batch} batch
   * @param {ArrayLike<number> | undefined} parents
   */
  #emitRowByParent(count, { values, routing, moveTo }, batch, parents) {
    const { arrival, start, length } = batch;
    if (!parents && count !== length && count > 0) {
      throw new BadValue(`${count} rows came from ${length} inputs, so they need parents`);
    }
    for (let row = 0; row < count; row++) {
      const index = parents ? parents[row] : row;
      if (index >>> 0 !== index || index >= length) {
        throw new BadValue(`parent ${index} is not a row of a batch of ${length}`);
      }
      if (this.#task.outbox.step !== null && arrival.verdicts[start + index] === FAILED) continue;
      moveTo(row);
      try {
        this.#task.send(values, this.#serialOf(arrival, start + index), null, routing);
      } catch (error) {
        this.#task.verdicts.failFor(batch.at(index), error);
        this.#task.calls.currentFor(this.#task).failedTuple = true;
      }
    }
  }

  /**
   * An anchored emit leaves at once, so only a fail of its anchors can undo it with its call.
   * @param {Rows | Rows[] | null} inputs
   */
  #noteAnchors(inputs) {
    if (
      this.#task.outbox.step === null ||
      inputs === null ||
      inputs === this.#task.calls.current?.input
    )
      return;
    const call = this.#task.calls.currentFor(this.#task);
    for (const rows of listRows(inputs)) (call.anchors ??= new Set()).add(rows);
  }

  /**
   * Whether an emit has no anchor because its input has failed. The retry will make it again.
   * @param {Parents} parents
   * @param {Rows | Rows[] | null} inputs
   */
  #isForFailed(parents, inputs) {
    if (this.#task.outbox.step === null || inputs === null || !isUnanchored(parents)) return false;
    return listRows(inputs).some(hasFailed);
  }

  /**
   * Fails what a bad emit came from, whether or not user code catches the error.
   * @param {unknown} error
   * @param {Rows | Rows[] | null} inputs
   * @returns {undefined}
   */
  #refuse(error, inputs) {
    const call = this.#task.calls.current;
    const sources = inputs ?? call?.input;
    if (sources) {
      this.#task.verdicts.failFor(sources, error);
      this.#task.calls.currentFor(this.#task).failedTuple = true;
    }
    if (call?.input) call.fail(error);
    // Outside a call, as in a timer, a throw would end the process. The fail is enough there.
    if (call || !sources) throw error;
  }

  /**
   * @param {Rows | Rows[] | null} inputs
   * @returns {Parents}
   */
  #parents(inputs) {
    if (inputs instanceof Tuple) return this.#serialOf(inputs.arrival, inputs.start);
    if (inputs === null) return 0;
    const serials = [];
    for (const { arrival, start, stop } of inputs instanceof Rows ? [inputs] : inputs) {
      for (let row = start; row < stop; row++) {
        const serial = this.#serialOf(arrival, row);
        if (serial !== 0) serials.push(serial);
      }
    }
    return serials;
  }

  /**
   * A row's serial, or 0 if it cannot be an anchor.
   * @param {Arrival} arrival
   * @param {number} row
   */
  #serialOf(arrival, row) {
    if (arrival.verdicts[row] === OPEN) return arrival.first + row;
    if (arrival.verdicts[row] === ACKED && !this.#warnedOfLateAnchor) {
      this.#warnedOfLateAnchor = true;
      this.#task.log(
        "an emit lost its anchor, which was already acked: " +
          "await the work in process(), or set autoAck = false and ack after the emit",
        WARN,
      );
    }
    return 0;
  }
}

module.exports = { BoltEmits };
