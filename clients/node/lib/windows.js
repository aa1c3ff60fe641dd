"use strict";
// Tumbling and sliding windows. Tuples are folded into state and acked. api.d.ts documents them.

const { isDeepStrictEqual } = require("node:util");
const { UPKEEP } = require("./bolt-task.js");
const { Bolt, taskOf } = require("./components.js");
const { BadValue, NeverRetry, reasonOf } = require("./errors.js");
const { OpenWindows, PROGRESS } = require("./open-windows.js");
const { State } = require("./state.js");
const { TupleCopy } = require("./tuples.js");
const { isMutable } = require("./values.js");
const { asTime } = require("./watermark.js");
const { Grid, mistakeIn } = require("./windowing.js");

/** @import * as api from "./api" */
/** @import { Slot } from "./open-windows.js" */
/** @import { SealedRow } from "./outbox.js" */
/** @import { Tuple } from "./tuples.js" */

const LATE = "late";
/** The alarm is set again at least this often, since the clock may jump. */
const LONGEST_SLEEP_SECS = 1;

/** @implements {api.WindowBolt} */
class WindowBolt extends Bolt {
  /** @type {api.WindowBolt["by"]} */
  by = "clock";
  size = 0;
  /** @type {number | null} */
  slide = null;
  timeField = "time";
  lateness = 0;
  idleSecs = 60;

  #state = /** @type {State} */ (/** @type {unknown} */ (null));
  #grid = new Grid(this.by, 0, 0);
  #windows = /** @type {OpenWindows} */ (/** @type {unknown} */ (null));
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
    return tuple.emit(tuple.values, { stream: LATE });
  }

  /** @param {api.Tuple} tuple */
  process(tuple) {
    const key = this.keyOf(tuple);
    if (this.by === "count") return this.#foldInto(this.#windows.slotsByCount(key), tuple);
    if (this.by === "clock") return this.#foldInto(this.#windows.slotsByClock(key), tuple);
    const at = asTime(this.timeOf(tuple));
    const slots = this.#windows.slotsByTime(at, key);
    const result = slots === null ? this.processLate(tuple) : this.#foldInto(slots, tuple);
    this.#windows.observe(tuple, at);
    return result;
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
    this.#results.push(taskOf(this).outbox.seal(values, { stream, directTask }));
    return undefined;
  }

  /** @type {api.Bolt["emitColumns"]} */
  emitColumns(columns, options) {
    if (this.#results !== null) throw new BadValue("in closeWindow, use emit for each row");
    super.emitColumns(columns, options);
  }

  /** Nothing is left to do at an ack, but subclasses call this. */
  emitAcked() {}

  /** @param {string} request */
  async [UPKEEP](request) {
    if (this.#cleaned) return;
    if (request === "start") await taskOf(this).callAlone(this.#start, true);
    const { session } = taskOf(this);
    this.#cleaned = request === "cleanup";
    await this.#closeAll(() => this.#windows.takeEnded(!this.#cleaned), false);
    if (this.#cleaned && (this.inputEnded || !session.terms.state)) {
      await this.#closeAll(() => this.#windows.takeTheRest(), true);
    }
    clearTimeout(this.#alarm);
    const secs = this.#windows.secsToNextEnd;
    if (secs === Infinity) return;
    // The alarm is queued like a host's request, so that it cannot interrupt one.
    const ring = () => session.receive([{ type: "alarm", silent: true }], 0);
    this.#alarm = setTimeout(ring, 1000 * Math.min(Math.max(secs, 0), LONGEST_SLEEP_SECS)).unref();
  }

  #start() {
    const { store } = taskOf(this);
    store.used = true;
    this.#state = new State(store);
    this.#grid = new Grid(this.by, this.size, this.slide ?? this.size);
    const mistake = this.#mistake();
    if (mistake !== undefined) this.abortRun(`${this.constructor.name}: ${mistake}`);
    this.#windows = new OpenWindows(this.#state, this.#grid, this);
  }

  #mistake() {
    const { by, size, slide } = this.#grid;
    if (!taskOf(this).session.dialect.tracksBoltEmits) return "it needs anybolt's batch dialect";
    const mistake = mistakeIn(this.#grid, this.lateness, this.idleSecs);
    if (mistake !== undefined) return mistake;
    const stored = this.#state.get(PROGRESS)?.grid;
    if (stored && !isDeepStrictEqual(stored, [by, size, slide])) {
      return (
        `its stored windows have \`by\`, \`size\` and \`slide\` ${JSON.stringify(stored)}. ` +
        "Change them back, or rename the component, or discard all state with --fresh"
      );
    }
    const { timeOf, processLate } = WindowBolt.prototype;
    const late = this.context["stream->outputfields"][LATE] ?? [];
    const sources = by === "time" ? this.context["source->stream->grouping"] : {};
    for (const [source, streams] of Object.entries(sources)) {
      for (const stream of Object.keys(streams)) {
        const fields = this.context["source->stream->fields"][source][stream];
        const listed = JSON.stringify(fields);
        if (this.timeOf === timeOf && !fields.includes(this.timeField)) {
          return `\`timeField\` is "${this.timeField}", but ${source} has ${listed}`;
        }
        if (this.processLate === processLate && late.length !== fields.length) {
          return `late tuples need a stream: add \`${LATE}: ${listed}\` under \`streams\``;
        }
      }
    }
    return undefined;
  }

  /**
   * @param {Slot[]} slots
   * @param {api.Tuple} tuple
   */
  #foldInto(slots, tuple) {
    const canBeShared = slots.length > 1 && tuple.values.some(isMutable);
    for (const slot of slots) {
      const stored = this.#state.get(slot);
      const before = stored === undefined ? this.initial() : stored;
      // A window that takes in a list or map of the tuple's needs a copy of its own.
      const copied = canBeShared && typeof before !== "number";
      const value = this.fold(before, copied ? new TupleCopy(/** @type {Tuple} */ (tuple)) : tuple);
      if (value === undefined || value instanceof Promise) {
        throw new NeverRetry("`fold` must return the window's value, and cannot be async");
      }
      this.#state.set(slot, value);
      if (stored === undefined) this.#windows.opened(slot);
    }
  }

  /**
   * @param {() => Slot[]} take
   * @param {boolean} partial
   */
  async #closeAll(take, partial) {
    const { session } = taskOf(this);
    let slots = /** @type {Slot[]} */ ([]);
    await taskOf(this).callAlone(() => (slots = take()), true);
    for (const slot of slots) {
      await this.#close(slot, partial);
      if (session.mustPause()) await session.pause();
    }
  }

  /**
   * Each window closes in a call of its own, so that an error undoes no other. Its results
   * and its removal from state are in one step, and from there the host keeps and retries them.
   * @param {Slot} slot
   * @param {boolean} partial
   */
  async #close(slot, partial) {
    const read = () => ({
      key: slot[2],
      ...this.#grid.bounds(slot[1]),
      value: this.#state.get(slot),
    });
    const task = taskOf(this);
    const failure = await task.callAlone(async () => {
      const window = { ...read(), partial };
      if (!this.#state.delete(slot)) return;
      this.#results = [];
      await this.closeWindow(window);
      for (const row of this.#results) task.sendTracked(row, slot);
    }, false);
    this.#results = null;
    if (failure === null) return;
    await task.callAlone(() => {
      const { outbox } = task;
      const stream = Object.keys(this.context["stream->outputfields"])[0];
      const reject = outbox.clip(`closeWindow failed: ${reasonOf(failure.error)}`);
      task.send(outbox.printable(Object.values(read())), 0, slot, { stream, reject });
      this.#state.delete(slot);
    }, true);
  }
}

module.exports = { WindowBolt };
