"use strict";
// Maps a function over a task's batches. A call's emits, change and ack go out only once it has
// succeeded, so a failure concerns no other row.

const { BoltTask } = require("./bolt-task.js");
const { Cell } = require("./cell.js");
const { FunctionBolt } = require("./function-bolt.js");
const { Results } = require("./results.js");

/** @import { File } from "./function-bolt.js" */
/** @import { Session } from "./session.js" */
/** @import { Reader } from "./signature.js" */
/** @import { Arrival, Batch } from "./tuples.js" */
/** @import { Message } from "./wire" */

class FunctionTask extends BoltTask {
  #bolt;
  /** Synchronous calls share these. One that turns out not to be is the last, and keeps them. */
  #results;
  #controller = new AbortController();

  /**
   * @param {Session} session
   * @param {number} id
   * @param {FunctionBolt} bolt
   */
  constructor(session, id, bolt) {
    const { tasks } = session.terms;
    super(session, id, {
      concurrency: 1,
      initialize: id === tasks[0] ? () => bolt.start() : undefined,
      cleanup: id === tasks.at(-1) ? () => bolt.close() : undefined,
    });
    this.#bolt = bolt;
    this.#results = new Results(this.outbox, bolt.fields);
  }

  /** @param {Message} frame */
  async handle(frame) {
    if (frame.type === "cleanup" && frame.finished) await this.finish();
    else if (frame.type === "cleanup") this.#bolt.asyncCalls.abandon();
    await super.handle(frame);
  }

  finish() {
    return this.#bolt.asyncCalls.finished();
  }

  /** @param {Arrival} arrival */
  columnsRead({ component, stream }) {
    return this.#bolt.readerFor(component, stream).columns;
  }

  /** @param {Batch} batch */
  async processBatch({ arrival, start, stop }) {
    const bolt = this.#bolt;
    const reader = bolt.readerFor(arrival.component, arrival.stream);
    let row = start;
    while (!bolt.isAsync && (row = this.#callFrom(row, stop, arrival, reader)) < stop) {
      await this.session.pause();
    }
    if (bolt.isAsync) await bolt.asyncCalls.add(this, arrival, reader, row, stop);
  }

  /**
   * Keeps the work of a call that has succeeded.
   * @param {number} serial
   * @param {Cell | null} cell
   * @param {Results} results
   */
  keep(serial, cell, results) {
    if (cell !== null) {
      // A call that only read its cell relies on earlier steps, so it is named too.
      this.steps?.keepInput(serial);
      Cell.keep(cell);
    }
    this.outbox.emitHeld(this.id, results, serial);
    this.outbox.ack(serial);
  }

  /** @param {string} mistake */
  refuse(mistake) {
    this.#bolt.refuse(mistake);
  }

  /**
   * Makes calls until it is time to pause or one has to be awaited, and returns the next row.
   * @param {number} row
   * @param {number} stop
   * @param {Arrival} arrival
   * @param {Reader} reader
   */
  #callFrom(row, stop, arrival, reader) {
    const [bolt, results, controller] = [this.#bolt, this.#results, this.#controller];
    const { fn, hasCells, noCell } = bolt;
    const { session, store } = this;
    const { columns, first } = arrival;
    const given = bolt.given(controller);
    while (row < stop) {
      results.count = 0;
      try {
        const entry = hasCells ? store.entryFor(reader.keyAt(columns, row)) : null;
        const cell = entry && new Cell(this, entry, null);
        const rest = results.take(fn(reader.rowAt(columns, row), cell ?? noCell, given));
        if (rest !== undefined) {
          bolt.isAsync = true;
          const begun = { entry, cell, results, controller, rest };
          bolt.asyncCalls.adopt(this, arrival, reader, row, begun);
          return row + 1;
        }
        if (cell !== null) Cell.seal(cell);
        this.keep(first + row, cell, results);
      } catch (error) {
        bolt.errors.fail(this, arrival, row, error);
      }
      row++;
      if (session.mustPause()) break;
    }
    return row;
  }
}

/**
 * @param {File} file
 * @param {string} name
 * @returns {import("./run.js").Role}
 */
function functionRole(file, name) {
  /** @type {FunctionBolt | undefined} */
  let bolt;
  return {
    isSpout: false,
    marksSteps: true,
    wantsNumbers: () => false,
    createTask: (session, id) =>
      new FunctionTask(session, id, (bolt ??= new FunctionBolt(session, file, name))),
  };
}

module.exports = { FunctionTask, functionRole };
