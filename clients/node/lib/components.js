"use strict";
// The classes that users extend. api.d.ts documents them.

const { format, types } = require("node:util");
const { BoltTask } = require("./bolt-task.js");
const { reasonOf } = require("./errors.js");
const { run } = require("./run.js");
const { SpoutTask, keepsPosition } = require("./spout-task.js");
const { ABORT_STATUS } = require("./task.js");

/** @import * as api from "./api" */
/** @import { Task } from "./task.js" */

const LEVELS = ["trace", "debug", "info", "warn", "error"];
/** A method of exact sinks. It is asked during the handshake. */
const WANTS_NUMBERS = Symbol("wants numbers");

/** @type {(component: Component, task: Task) => void} */
let attach;
/** @type {(component: Component) => any} */
let taskOf;

/** @implements {api.Component} */
class Component {
  /** @type {Task | undefined} */
  #attached;
  /** @type {Record<string, any>} */
  conf = {};
  context = /** @type {api.Context} */ ({});

  static {
    attach = (component, task) => {
      component.#attached = task;
      component.conf = task.session.terms.conf;
      component.context = task.context;
    };
    taskOf = (component) => component.#task;
  }

  logger = /** @type {api.Logger} */ (
    Object.fromEntries(
      LEVELS.map((name, level) => [
        name,
        (/** @type {unknown[]} */ ...parts) => this.#task.log(format(...parts), level),
      ]),
    )
  );

  /** @param {any[]} parameters */
  static run(...parameters) {
    run(roleOf(this, parameters));
  }

  get #task() {
    if (this.#attached) return this.#attached;
    const { name } = this.constructor;
    throw new Error(`${name} is not running: call ${name}.run(), and set up in initialize()`);
  }

  get taskId() {
    return this.#task.id;
  }

  get componentName() {
    return this.#task.context.componentid;
  }

  get state() {
    return this.#task.state;
  }

  // With no setter, code that is not strict would have its assignment ignored.
  set state(_) {
    this.abortRun("this.state cannot be replaced: use its set, delete and clear");
  }

  stateDirectory() {
    return this.#task.session.terms.directory;
  }

  /** @type {api.Component["log"]} */
  log(message, level = "info") {
    if (!LEVELS.includes(level)) throw new TypeError(`level must be one of ${LEVELS.join(", ")}`);
    this.#task.log(format(message), LEVELS.indexOf(level));
  }

  /** @param {unknown} error */
  reportError(error) {
    this.#task.report(error);
  }

  /** @type {api.Component["reportMetric"]} */
  reportMetric(name, value) {
    this.#task.outbox.metric(this.taskId, String(name), value);
  }

  /** @type {api.Component["abortRun"]} */
  abortRun(reason) {
    return this.#task.session.exit(ABORT_STATUS, reasonOf(reason));
  }
}

/** @implements {api.Bolt} */
class Bolt extends Component {
  autoAck = true;
  autoAnchor = true;
  autoFail = true;
  concurrency = 1;
  inputEnded = false;

  /**
   * @param {readonly unknown[]} values
   * @param {api.BoltEmitOptions} [options]
   */
  emit(values, options) {
    const task = taskOf(this);
    return task.emits.emit(values, options, task.defaultAnchor);
  }

  /** @type {api.Bolt["emitColumns"]} */
  emitColumns(columns, options) {
    const task = taskOf(this);
    const through = options?.parents ? (task.calls.current?.input ?? null) : task.defaultAnchor;
    task.emits.emitColumns(columns, options, through);
  }

  /** @type {api.Bolt["ack"]} */
  ack(inputs) {
    taskOf(this).verdicts.ack(inputs);
  }

  /** @type {api.Bolt["fail"]} */
  fail(inputs, reason, options) {
    taskOf(this).verdicts.failInCall(inputs, reason, options);
  }

  /** @type {api.Bolt["extend"]} */
  extend(inputs) {
    taskOf(this).verdicts.extend(inputs);
  }
}

/** @implements {api.Spout} */
class Spout extends Component {
  /**
   * @param {readonly unknown[]} values
   * @param {api.SpoutEmitOptions} [options]
   */
  emit(values, options) {
    return taskOf(this).emit(values, options);
  }

  /** @type {api.Spout["emitColumns"]} */
  emitColumns(columns, options) {
    taskOf(this).emitColumns(columns, options);
  }

  /** @type {api.Spout["reject"]} */
  reject(values, options) {
    taskOf(this).reject(values, options);
  }

  /** @type {api.Spout["whenSaved"]} */
  whenSaved(callback) {
    taskOf(this).whenSaved(callback);
  }

  done() {
    taskOf(this).done = true;
  }
}

/**
 * Checks a component's class, on the instance that its first task will use.
 * @param {new (...parameters: any[]) => any} Class
 * @param {unknown[]} parameters
 * @returns {import("./run.js").Role}
 */
function roleOf(Class, parameters) {
  const unused = [new Class(...parameters)];
  const [first] = unused;
  const isSpout = first instanceof Spout;
  const hooks = isSpout ? ["nextTuple", "nextColumns"] : ["process", "processColumns"];
  if (!hooks.some((hook) => typeof Reflect.get(first, hook) === "function")) {
    throw new TypeError(`${Class.name} needs a method ${hooks.join(" or ")}`);
  }
  if (hooks.some((hook) => types.isGeneratorFunction(Reflect.get(first, hook)))) {
    throw new TypeError(`${Class.name} must call emit: a generator would never be run`);
  }
  return {
    isSpout,
    marksSteps: !isSpout || keepsPosition(first),
    wantsNumbers: (conf) => Reflect.get(first, WANTS_NUMBERS)?.call(first, conf) ?? false,
    createTask(session, id) {
      const component = unused.pop() ?? new Class(...parameters);
      const task = new (isSpout ? SpoutTask : BoltTask)(session, id, component);
      attach(component, task);
      return task;
    },
  };
}

module.exports = { Bolt, Spout, WANTS_NUMBERS, roleOf, taskOf };
