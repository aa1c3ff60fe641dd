"use strict";
// What a spout's task and a bolt's task have in common.

const { inspect, types } = require("node:util");
const { BadValue } = require("./errors.js");
const { checkSpelling } = require("./spelling.js");
const { State } = require("./state.js");
const { Store } = require("./store.js");
const { isMutable } = require("./values.js");

/** @import { Call, Transaction } from "./calls.js" */
/** @import { Parents, Routing, SealedRow } from "./outbox.js" */
/** @import { Session } from "./session.js" */
/** @import { Message } from "./wire" */

const CRASH_STATUS = 1;
const ABORT_STATUS = 78;
/** Those of spouts and bolts that have several words. */
const HOOKS_AND_SETTINGS = [
  ...["processColumns", "processTick", "finishRequest", "abortRequest", "emitAcked", "emitFailed"],
  ...["autoAck", "autoAnchor", "autoFail", "nextTuple", "nextColumns", "ackMany", "keepsPosition"],
];

/** @type {any} */
const NO_OPTIONS = Object.freeze({});

class Task {
  /** Rows emitted so far. */
  emitted = 0;
  #state;

  /**
   * @param {Session} session
   * @param {number} id
   * @param {any} component The user's instance.
   */
  constructor(session, id, component) {
    this.session = session;
    this.outbox = session.outbox;
    this.calls = session.calls;
    this.id = id;
    this.component = component;
    this.context = { ...session.terms.context, taskid: id };
    const transaction = () => this.calls.currentFor(this).begin();
    this.store = new Store(id, session.dialect.format, this.outbox, session.guard, transaction);
    this.#state = new State(this.store);
  }

  get state() {
    if (!this.session.terms.state) {
      this.session.exit(
        ABORT_STATUS,
        "this component uses `this.state`, but its host keeps none for it: run it under anybolt, " +
          "with a top-level `state: DIR` in the topology file",
      );
    }
    this.store.used = true;
    return this.#state;
  }

  /**
   * Serves one request.
   * @param {Message} frame
   */
  async handle(frame) {
    if (frame.type === "start") {
      await this.callAlone(this.component.initialize, true, this.session.terms.conf, this.context);
      checkSpelling(this.component, HOOKS_AND_SETTINGS);
      this.#checkState();
    } else if (frame.type === "cleanup") {
      await this.callAlone(this.component.cleanup, true);
    }
  }

  /** Waits for work that `calls` does not know of. */
  async finish() {}

  /** A field hides the getter. */
  #checkState() {
    const { component, session } = this;
    if (
      session.terms.directory &&
      Object.hasOwn(component, "state") &&
      isMutable(component.state)
    ) {
      component.abortRun(
        `${component.constructor.name}.state is a field of your own, which would not be saved. ` +
          "Use the `this.state` that is there from `initialize` on, or give yours another name",
      );
    }
  }

  /**
   * Hands user code the host's verdict on tracked emits.
   * @param {Message} _frame
   * @param {unknown[]} _ids
   */
  async handleVerdict(_frame, _ids) {}

  /**
   * Calls a hook with nothing else in flight, and returns its failure or null.
   * @param {Function | undefined} hook Undefined if the component does not have it.
   * @param {boolean} fatal
   * @param {unknown[]} parameters
   */
  async callAlone(hook, fatal, ...parameters) {
    if (hook === undefined) return null;
    await this.calls.fewerThan(1);
    const invoke = () => hook.apply(this.component, parameters);
    const call = this.calls.run(this, invoke, undefined, null, fatal);
    await this.calls.fewerThan(1);
    return call.failure;
  }

  /**
   * Calls a hook once for each id, if the component has it.
   * @param {string} name
   * @param {unknown[]} ids
   * @param {string} [reason]
   */
  async callForEach(name, ids, reason) {
    if (this.component[name] === undefined) return;
    const hook = (/** @type {unknown} */ id) => this.component[name](id, reason);
    for (const id of ids) {
      this.calls.run(this, hook, id, null, true);
      if (this.session.mustPause()) await this.session.pause();
    }
  }

  /**
   * @param {readonly unknown[]} values
   * @param {Parents} parents
   * @param {unknown} id What user code calls the row, if it is tracked.
   * @param {Routing} routing
   * @returns {Promise<number[]> | undefined}
   */
  send(values, parents, id, routing) {
    this.outbox.emit(this.id, values, parents, this.#serialFor(id), routing);
    return this.#sent(id, routing);
  }

  /**
   * @param {SealedRow} row
   * @param {Parents} parents
   * @param {unknown} id
   */
  sendSealed(row, parents, id) {
    this.outbox.emitSealed(this.id, row, parents, this.#serialFor(id));
    return this.#sent(id, row.routing);
  }

  /** @param {unknown} id */
  #serialFor(id) {
    return id === undefined || id === null ? 0 : this.session.roots.nextSerial;
  }

  /**
   * @param {unknown} id
   * @param {Routing} routing
   */
  #sent(id, routing) {
    const { session } = this;
    if (id !== undefined && id !== null) session.roots.add(this, id);
    this.emitted++;
    if (!routing.needTaskIds) return undefined;
    const { directTask } = routing;
    return directTask === undefined ? session.nextTaskIds() : Promise.resolve([directTask]);
  }

  /** @param {unknown} error */
  report(error) {
    const msg = this.outbox.clip(typeof error === "string" ? error : inspect(error));
    this.outbox.send({ type: "error", task: this.id, msg });
  }

  /**
   * @param {string} text
   * @param {number} level
   */
  log(text, level) {
    this.outbox.send({ type: "log", task: this.id, msg: this.outbox.clip(text), level });
  }

  /**
   * Keeps or undoes the work of calls that have all returned.
   * @param {Transaction} transaction
   * @returns {boolean} False if it was undone.
   */
  settle(transaction) {
    const threw = transaction.calls.some((call) => call.failure !== null);
    return this.store.settle(transaction, threw);
  }

  /**
   * Acts on a call that is final.
   * @param {Call} call
   * @param {boolean} _undone Whether its changes to state were undone.
   */
  conclude({ failure, fatal }, _undone) {
    if (failure === null) return;
    this.report(failure.error);
    if (fatal) this.session.exit(CRASH_STATUS, inspect(failure.error));
  }
}

/**
 * @param {unknown} list
 * @returns {list is ArrayLike<unknown>}
 */
function isList(list) {
  return Array.isArray(list) || types.isTypedArray(list);
}

/**
 * The number of rows in columns, and in the lists that go with them.
 * @param {readonly ArrayLike<unknown>[]} columns
 * @param {unknown[]} perRow Each counts only if it is a list.
 */
function countRows(columns, ...perRow) {
  if (!Array.isArray(columns) || !columns.every(isList)) {
    throw new BadValue("emitColumns takes an array that holds one array for each field");
  }
  const lengths = [...columns, ...perRow.filter(isList)].map((list) => list.length);
  if (lengths.some((length) => length !== lengths[0])) {
    throw new BadValue(`the columns and lists of an emit differ in length: ${lengths.join(", ")}`);
  }
  return lengths[0] ?? 0;
}

/**
 * Gives the rows of columns one at a time, with their routing. Both are reused.
 * @param {readonly ArrayLike<unknown>[]} columns
 * @param {import("./api").ColumnOptions} options
 */
function rowCursor(columns, { stream, directTask }) {
  const values = columns.map(() => /** @type {unknown} */ (null));
  /** @type {Routing} */
  const routing = { stream, directTask: undefined };
  /** @param {number} row */
  const moveTo = (row) => {
    for (let field = 0; field < values.length; field++) values[field] = columns[field][row];
    routing.directTask = typeof directTask === "object" ? directTask[row] : directTask;
  };
  return { values, routing, moveTo };
}

module.exports = { ABORT_STATUS, CRASH_STATUS, NO_OPTIONS, Task, countRows, rowCursor };
