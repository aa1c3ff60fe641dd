"use strict";
// Tumbling and sliding windows. Tuples are folded into state and acked. api.d.ts documents them.

const { inspect } = require("node:util");
const { UPKEEP } = require("./bolt-task.js");
const { Bolt, taskOf } = require("./components.js");
const { BadValue, NeverRetry, reasonOf } = require("./errors.js");
const { roundedDown } = require("./fractions.js");
const { OpenWindows } = require("./open-windows.js");
const { checkSpelling } = require("./spelling.js");
const { keyOf } = require("./state-keys.js");
const { asTime } = require("./times.js");
const { TupleCopy } = require("./tuples.js");
const { isMutable } = require("./values.js");
const { fieldOutsideKey, inputsIn, mistakeIn, ungrouped } = require("./window-settings.js");

/** @import * as api from "./api" */
/** @import { BoltTask } from "./bolt-task.js" */
/** @import { Slot } from "./open-windows.js" */
/** @import { SealedRow } from "./outbox.js" */
/** @import { Tuple } from "./tuples.js" */
/** @import { Message } from "./wire" */

const LATE = "late";
const HOOKS_AND_SETTINGS = [
  "keyOf",
  "timeOf",
  "closeWindow",
  "processLate",
  "timeField",
  "idleSecs",
];
/** The alarm is set again at least this often, since the clock may jump. */
const LONGEST_SLEEP_SECS = 1;

/** @implements {api.WindowBolt<any, number | bigint>} */
class WindowBolt extends Bolt {
  /** @type {api.WindowBolt["by"]} */
  by = "clock";
  /** @type {number | bigint} */
  size = 0;
  /** @type {number | bigint | null} */
  slide = null;
  timeField = "time";
  /** @type {number | bigint} */
  lateness = 0;
  idleSecs = 60;

  #task = /** @type {BoltTask} */ (/** @type {unknown} */ (null));
  #windows = /** @type {OpenWindows} */ (/** @type {unknown} */ (null));
  /** @type {ReturnType<typeof inputsIn>} Those whose first tuple must show if the key fits. */
  #unchecked = [];
  /** @type {SealedRow[] | null} While a window closes, what it has emitted. */
  #results = null;
  /** @type {NodeJS.Timeout | undefined} */
  #alarm;
  #cleaned = false;

  /** @type {api.WindowBolt["keyOf"]} */
  keyOf() {
    return null;
  }

  /** @param {api.Tuple} tuple */
  timeOf(tuple) {
    return tuple.get(this.timeField);
  }

  /** @returns {any} */
  initial() {
    return null;
  }

  /** @type {api.WindowBolt["fold"]} */
  fold() {
    return this.abortRun(`${this.constructor.name} needs a method fold`);
  }

  /** @type {api.WindowBolt["closeWindow"]} */
  closeWindow() {
    return this.abortRun(`${this.constructor.name} needs a method closeWindow`);
  }

  /** @param {api.Tuple} tuple */
  processLate(tuple) {
    if (this.#lateIsRead) return tuple.emit(tuple.values, { stream: LATE });
    const reason =
      `it is late: windows have closed up to the time ${this.#windows.closedUpTo}. ` +
      "If an earlier run's end did that, use `--keep-open`. " +
      "Otherwise raise `lateness`, or read the stream `late`";
    return tuple.fail(reason, { kind: "never" });
  }

  /** @param {api.Tuple} tuple */
  process(tuple) {
    const windows = this.#windows;
    if (this.#unchecked.length > 0) this.#checkGrouping(/** @type {Tuple} */ (tuple));
    if (this.by === "time") return this.#placeByTime(tuple);
    const key = this.keyOf(tuple);
    const numbers = this.by === "count" ? windows.countOne(key) : windows.advanceClock();
    return this.#foldInto(numbers, key, tuple);
  }

  /**
   * @param {readonly unknown[]} values
   * @param {api.BoltEmitOptions} [options]
   */
  emit(values, options) {
    if (this.#results === null) return super.emit(values, options);
    const { stream = "default", directTask, ...others } = options ?? {};
    if (Object.keys(others).length > 0) {
      throw new BadValue("an emit in closeWindow takes only stream and directTask");
    }
    this.#results.push(this.#task.outbox.seal(values, { stream, directTask }));
    return undefined;
  }

  /** @type {api.Bolt["emitColumns"]} */
  emitColumns(columns, options) {
    if (this.#results !== null) throw new BadValue("in closeWindow, use emit for each row");
    super.emitColumns(columns, options);
  }

  /** Nothing is left to do at an ack, but subclasses call this. */
  emitAcked() {}

  /** @param {Message} request */
  async [UPKEEP]({ type, time, latest }) {
    if (type === "start") await taskOf(this).callAlone(this.#start, true);
    else if (this.by === "time" && type !== "watermark" && type !== "cleanup") return;
    const [windows, { id, outbox, session }] = [this.#windows, this.#task];
    if (type === "watermark") {
      await session.calls.fewerThan(1);
      windows.advanceTime(time, latest);
    }
    if (!this.#cleaned) await this.#closeAll(() => windows.takeEnded(), false);
    if (type === "watermark") outbox.send({ type: "floor", task: id, time: windows.floor });
    if (type === "cleanup" && (this.inputEnded || !session.terms.state)) {
      await this.#closeAll(() => windows.takeTheRest(), true);
    }
    this.#cleaned ||= type === "cleanup";
    this.#setAlarm();
  }

  #setAlarm() {
    clearTimeout(this.#alarm);
    const secs = this.#windows.secsToNextEnd;
    if (secs === Infinity || this.#cleaned) return;
    // The alarm is queued like a host's request, so that it cannot interrupt one.
    const ring = () => this.#task.session.receive([{ type: "alarm", silent: true }], 0);
    this.#alarm = setTimeout(ring, 1000 * Math.min(Math.max(secs, 0), LONGEST_SLEEP_SECS)).unref();
  }

  #start() {
    const { store, outbox, session } = (this.#task = taskOf(this));
    if (!session.dialect.tracksBoltEmits) this.#refuse("it needs anybolt's batch dialect");
    if (!session.terms.eventTime) this.#refuse("it needs a version of anybolt that has watermarks");
    checkSpelling(this, HOOKS_AND_SETTINGS, WindowBolt.prototype);
    const mistake = mistakeIn(this) ?? this.#mistakeInInputs();
    if (mistake !== undefined) this.#refuse(mistake);
    store.used = true;
    const { otherShape } = (this.#windows = new OpenWindows(store, this));
    if (otherShape) {
      this.#refuse(
        `its stored windows have \`by\`, \`size\` and \`slide\` ${inspect(otherShape)}. ` +
          "Change them back, or have it start empty with `anybolt state reset FILE COMPONENT`, " +
          "or discard all state with --fresh. Output that is already written stays",
      );
    }
    if (this.#isKeyedAndSpread) this.#unchecked = inputsIn(this.context);
    const lateness = this.by === "time" ? Number(this.lateness) : undefined;
    const tumbles = Number(this.slide ?? this.size) === Number(this.size);
    outbox.send({ type: "timing", lateness, idle_secs: this.idleSecs, in_order: tumbles });
  }

  /** @param {string} mistake */
  #refuse(mistake) {
    this.abortRun(`${this.constructor.name}: ${mistake}`);
  }

  get #lateIsRead() {
    return Object.keys(this.context["stream->target->grouping"][LATE] ?? {}).length > 0;
  }

  /** A component's tasks have consecutive ids. */
  get #isKeyedAndSpread() {
    const beside = [-1, 1].map((by) => this.context["task->component"][this.taskId + by]);
    return beside.includes(this.componentName) && this.keyOf !== WindowBolt.prototype.keyOf;
  }

  #mistakeInInputs() {
    const { timeOf, processLate } = WindowBolt.prototype;
    const late = this.context["stream->outputfields"][LATE] ?? [];
    for (const { source, fields, goesToAnyTask } of inputsIn(this.context)) {
      if (goesToAnyTask && this.#isKeyedAndSpread) {
        return ungrouped(source, "may go to any of its tasks");
      }
      if (this.by !== "time") continue;
      const listed = JSON.stringify(fields);
      if (this.timeOf === timeOf && !fields.includes(this.timeField)) {
        return `\`timeField\` is "${this.timeField}", but ${source} has ${listed}`;
      }
      if (this.#lateIsRead && this.processLate === processLate && late.length !== fields.length) {
        return `late tuples need their input's fields: make it \`${LATE}: ${listed}\``;
      }
    }
    return undefined;
  }

  /** @param {Tuple} tuple */
  #checkGrouping(tuple) {
    const { component, stream } = tuple;
    const input = this.#unchecked.find((it) => it.source === component && it.stream === stream);
    if (input === undefined) return;
    const field = fieldOutsideKey((probe) => this.keyOf(probe), tuple, input.groupedBy);
    if (field !== undefined) {
      this.#refuse(ungrouped(component, `are grouped by "${field}", which is not in the key`));
    }
    this.#unchecked = this.#unchecked.filter((it) => it !== input);
  }

  /** @param {api.Tuple} tuple */
  #placeByTime(tuple) {
    const at = asTime(this.timeOf(tuple));
    const numbers = this.#windows.grid.covering(at);
    const isLate = this.#windows.hasClosed(numbers[0]);
    if (!isLate) this.#foldInto(numbers, this.keyOf(tuple), tuple);
    // Rounded up, a time could close its own window.
    this.#task.outbox.times.add(tuple.id, roundedDown(at), isLate);
    return isLate ? this.processLate(tuple) : undefined;
  }

  /**
   * @param {readonly number[]} numbers
   * @param {unknown} key
   * @param {api.Tuple} tuple
   */
  #foldInto(numbers, key, tuple) {
    const { store } = this.#task;
    // `fold` may keep or change the tuple's lists and maps, so each window gets a copy.
    const canBeShared = numbers.length > 1 && tuple.values.some(isMutable);
    for (const number of numbers) {
      const { id } = this.#windows.slot(number, key);
      const entry = store.find(id);
      const given = canBeShared ? new TupleCopy(/** @type {Tuple} */ (tuple)) : tuple;
      const value = this.fold(entry ? store.readToReplace(entry) : this.initial(), given);
      if (value === undefined || value instanceof Promise) {
        throw new NeverRetry("`fold` must return the window's value, and cannot be async");
      }
      store.write(id, value);
    }
  }

  /**
   * Each window closes in a call of its own, so that an error undoes no other.
   * @param {() => Slot[]} take
   * @param {boolean} partial
   */
  async #closeAll(take, partial) {
    const task = this.#task;
    const { calls, session } = task;
    let slots = /** @type {Slot[]} */ ([]);
    await task.callAlone(() => (slots = take()), true);
    const close = (/** @type {Slot} */ slot) => this.#close(slot, partial);
    for (const slot of slots) {
      if (calls.busy > 0) await calls.fewerThan(1);
      const call = calls.run(task, close, slot, null);
      if (calls.busy > 0) await calls.fewerThan(1);
      this.#results = null;
      if (call.failure !== null) await task.callAlone(this.#reject, true, slot, call.failure.error);
      if (session.mustPause()) await session.pause();
    }
  }

  /**
   * A window's results and its removal are in one step. From there the host keeps and retries them.
   * @param {Slot} slot
   * @param {boolean} partial
   */
  #close(slot, partial) {
    const window = this.#take(slot, partial);
    if (window === undefined) return undefined;
    const results = (this.#results = /** @type {SealedRow[]} */ ([]));
    const send = () => results.forEach((row) => this.#task.sendTracked(row, slot));
    /** @type {any} */
    const closing = this.closeWindow(window);
    return typeof closing?.then === "function" ? closing.then(send) : send();
  }

  /**
   * @param {Slot} slot
   * @param {unknown} error
   */
  #reject(slot, error) {
    const { outbox } = this.#task;
    const values = Object.values(this.#take(slot, false) ?? {}).slice(0, -1);
    const stream = Object.keys(this.context["stream->outputfields"])[0];
    const reject = outbox.clip(`closeWindow failed: ${reasonOf(error)}`);
    this.#task.send(outbox.printable(values), 0, slot, { stream, reject });
  }

  /**
   * Removes a window from state, if it is there.
   * @param {Slot} slot
   * @param {boolean} partial
   * @returns {api.Window<any, any> | undefined}
   */
  #take({ number, key, id }, partial) {
    const { store } = this.#task;
    const entry = store.find(id);
    if (entry === undefined) return undefined;
    const value = store.read(entry);
    store.write(id, undefined);
    const { start, end } = this.#windows.grid.bounds(number);
    return { key: keyOf(key), start, end, value, partial };
  }
}

module.exports = { WindowBolt };
