"use strict";

const { inspect } = require("node:util");
const { BoltSteps } = require("./bolt-steps.js");
const {
  BadValue,
  OutOfOrder,
  checkOptions,
  isConnectionError,
  kindOf,
  reasonOf,
} = require("./errors.js");
const { isUnanchored } = require("./outbox.js");
const { ABORT_STATUS, CRASH_STATUS, NO_OPTIONS, Task, countRows, rowCursor } = require("./task.js");
const {
  ACKED,
  Arrival,
  Batch,
  FAILED,
  OPEN,
  Rows,
  Tuple,
  hasFailed,
  listRows,
} = require("./tuples.js");

/** @import * as api from "./api" */
/** @import { Call, Transaction } from "./calls.js" */
/** @import { Parents, Routing, SealedRow } from "./outbox.js" */
/** @import { Message } from "./wire" */

/** A method of the library's own bolts. It runs after each request, and before `cleanup`. */
const UPKEEP = Symbol("upkeep");
const WARN = 3;
const TRACE_MS = 1000;
const KINDS = ["retry", "never", "unavailable"];
const INFERRED = /** @type {const} */ ({ kind: "unavailable", inferred: true });
const UNDONE =
  "its changes to state were undone, because a tuple or a call that shared them failed";
const COORDINATION_HOOKS = new Map([
  ["__finish", "finishRequest"],
  ["__abort", "abortRequest"],
]);

/**
 * Gives this verdict to the rows that have none yet, and returns their serials.
 * @param {Rows[]} inputs
 */
function takeOpen(inputs, verdict = OPEN) {
  const serials = [];
  for (const { arrival, start, stop } of inputs) {
    if (arrival.first === 0) continue;
    for (let row = start; row < stop; row++) {
      if (arrival.verdicts[row] !== OPEN) continue;
      arrival.verdicts[row] = verdict;
      serials.push(arrival.first + row);
    }
  }
  return serials;
}

/**
 * @param {Rows} one
 * @param {Rows} other
 */
function overlap(one, other) {
  return one.arrival === other.arrival && one.start < other.stop && other.start < one.stop;
}

class BoltTask extends Task {
  #warnedOfLateAnchor = false;
  #nextTrace = 0;
  /** @type {Error | undefined} */
  #lastError;
  #steps = this.outbox.step && new BoltSteps(this, this.outbox.step);

  /** @param {Message} frame */
  async handle(frame) {
    if (frame.type === "cleanup") {
      this.component.inputEnded = Boolean(frame.finished);
      await this.component[UPKEEP]?.(frame);
    }
    await this.#serve(frame);
    if (frame.type !== "cleanup") await this.component[UPKEEP]?.(frame);
  }

  /** @param {Message} frame */
  async #serve(frame) {
    if (frame.type === "tuples") return this.#receive(frame);
    if (frame.type === "tick") return this.#tick(frame.seconds);
    if (frame.type === "flush" || frame.type === "cleanup") await this.calls.fewerThan(1);
    if (frame.type === "flush") return this.callAlone(this.component.flush, false);
    await super.handle(frame);
    if (frame.type !== "start") return;
    const { concurrency } = this.component;
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      const problem = `concurrency must be a whole number from 1, not ${inspect(concurrency)}`;
      this.session.exit(ABORT_STATUS, problem);
    }
    this.calls.limit = concurrency;
  }

  /** @param {Message} frame */
  async #receive(frame) {
    const { comp, stream, count } = frame;
    const fields = this.context["source->stream->fields"]?.[comp]?.[stream];
    const arrival = new Arrival(this, frame, Array.isArray(fields) ? fields : []);
    let unreadable;
    try {
      unreadable = arrival.open(this.session.dialect, frame.columns);
    } catch (error) {
      this.#failFor(new Batch(arrival, 0, count), error);
      return;
    }
    let start = 0;
    for (const row of [...unreadable.keys()].sort((a, b) => a - b)) {
      await this.#process(new Batch(arrival, start, row));
      await this.session.pause();
      start = row + 1;
      this.#failFor(new Tuple(arrival, row, start), unreadable.get(row));
    }
    await this.#process(new Batch(arrival, start, count));
  }

  /** @param {Batch} batch */
  async #process(batch) {
    const { component } = this;
    const coordination = COORDINATION_HOOKS.get(batch.stream);
    if (coordination === undefined && component.processColumns) {
      if (batch.length > 0) this.calls.run(this, component.processColumns, batch, batch);
      return;
    }
    const hook = coordination
      ? (/** @type {Tuple} */ tuple) => component[coordination]?.(tuple.get(0), tuple)
      : component.process;
    for (let row = batch.start; (row = this.#processFrom(row, batch, hook)) < batch.stop;) {
      await this.session.pause();
    }
  }

  /**
   * Hands over rows until it is time to pause, and returns the next one.
   * @param {number} row
   * @param {Batch} batch
   * @param {(tuple: Tuple) => unknown} hook
   */
  #processFrom(row, { arrival, stop }, hook) {
    const { calls, session } = this;
    while (row < stop) {
      const tuple = new Tuple(arrival, row, ++row);
      calls.run(this, hook, tuple, tuple);
      if (session.mustPause()) break;
    }
    return row;
  }

  /** @param {number} seconds */
  async #tick(seconds) {
    if (!this.component.processTick) return;
    const frame = { comp: "__system", stream: "__tick", source: -1, first: 0, count: 1 };
    const arrival = new Arrival(this, frame, ["rate_secs"]);
    arrival.columns = [[seconds]];
    this.calls.run(this, this.component.processTick, new Tuple(arrival, 0, 1), null);
  }

  /** @type {Task["handleVerdict"]} */
  async handleVerdict({ type, reason }, ids) {
    await this.callForEach(type === "ack" ? "emitAcked" : "emitFailed", ids, reason);
  }

  /** What an emit through the bolt itself is anchored to. */
  get defaultAnchor() {
    const input = this.calls.current?.input ?? null;
    return this.component.autoAnchor || (input && COORDINATION_HOOKS.has(input.stream))
      ? input
      : null;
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
    if (tracked && !this.session.dialect.tracksBoltEmits) {
      this.session.exit(ABORT_STATUS, "a bolt's emit with an id needs the batch dialect");
    }
    try {
      const parents = tracked ? 0 : this.#parents(inputs);
      this.#noteAnchors(inputs);
      if (!this.#isForFailed(parents, inputs)) return this.send(values, parents, id, options);
      return options.needTaskIds ? Promise.resolve([]) : undefined;
    } catch (error) {
      return this.#refuse(error, inputs);
    }
  }

  /**
   * @param {readonly unknown[]} values
   * @param {Parents} parents
   * @param {unknown} id
   * @param {Routing} routing
   */
  send(values, parents, id, routing) {
    if (!this.#steps?.concerns(parents)) return super.send(values, parents, id, routing);
    return this.#steps.emit(this.outbox.seal(values, routing), parents, id);
  }

  /**
   * Emits a root, in the step of the current call.
   * @param {SealedRow} row
   * @param {unknown} id
   */
  sendTracked(row, id) {
    if (this.#steps === null) this.sendSealed(row, 0, id);
    else this.#steps.emit(row, 0, id);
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
        this.send(cursor.values, group, null, cursor.routing);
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
      if (this.#steps !== null && arrival.verdicts[start + index] === FAILED) continue;
      moveTo(row);
      try {
        this.send(values, this.#serialOf(arrival, start + index), null, routing);
      } catch (error) {
        this.#failFor(batch.at(index), error);
        this.calls.currentFor(this).failedTuple = true;
      }
    }
  }

  /**
   * An anchored emit leaves at once, so only a fail of its anchors can undo it with its call.
   * @param {Rows | Rows[] | null} inputs
   */
  #noteAnchors(inputs) {
    if (this.#steps === null || inputs === null || inputs === this.calls.current?.input) return;
    const call = this.calls.currentFor(this);
    for (const rows of listRows(inputs)) (call.anchors ??= new Set()).add(rows);
  }

  /**
   * Whether an emit has no anchor because its input has failed. The retry will make it again.
   * @param {Parents} parents
   * @param {Rows | Rows[] | null} inputs
   */
  #isForFailed(parents, inputs) {
    if (this.#steps === null || inputs === null || !isUnanchored(parents)) return false;
    return listRows(inputs).some(hasFailed);
  }

  /**
   * Fails what a bad emit came from, whether or not user code catches the error.
   * @param {unknown} error
   * @param {Rows | Rows[] | null} inputs
   * @returns {undefined}
   */
  #refuse(error, inputs) {
    const call = this.calls.current;
    const sources = inputs ?? call?.input;
    if (sources) {
      this.#failFor(sources, error);
      this.calls.currentFor(this).failedTuple = true;
    }
    if (call?.input) call.fail(error);
    // Outside a call, as in a timer, a throw would end the process. The fail is enough there.
    if (call || !sources) throw error;
  }

  /**
   * Fails inputs for an error. If the fail carries the reason, stack traces are rate-limited.
   * @param {Rows | Rows[]} inputs
   * @param {unknown} error
   */
  #failFor(inputs, error) {
    const told = this.fail(inputs, error ?? `${error} was thrown`) && this.session.terms.accepted;
    if (error instanceof OutOfOrder) return; // It is no fault of the program's.
    const now = performance.now();
    if (error !== this.#lastError && (!told || now >= this.#nextTrace)) {
      this.#nextTrace = now + TRACE_MS;
      this.report(error);
    }
    this.#lastError = error instanceof Error ? error : undefined;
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
      this.log(
        "an emit lost its anchor, which was already acked: " +
          "await the work in process(), or set autoAck = false and ack after the emit",
        WARN,
      );
    }
    return 0;
  }

  /** @param {unknown} inputs */
  ack(inputs) {
    const list = listRows(inputs);
    const serials = takeOpen(list, ACKED);
    if (!this.session.terms.state && this.#steps === null) {
      for (const serial of serials) this.outbox.ack(serial);
      return;
    }
    // The acks wait for this call's changes, and for those of the calls that got these tuples.
    const call = this.calls.currentFor(this);
    for (const other of this.calls.unfinished) {
      const { input } = other;
      if (other !== call && other.task === this && input && list.some((x) => overlap(x, input))) {
        other.begin().absorb(call.begin());
      }
    }
    call.failedTuple ||= list.some(hasFailed);
    call.acks ??= [];
    for (const serial of serials) call.acks.push(serial);
  }

  /**
   * @param {unknown} inputs
   * @param {unknown} [reason] Text, or an error.
   * @param {api.FailOptions} [options]
   * @returns {boolean} False if all had a verdict already.
   */
  fail(inputs, reason = "the bolt failed it", options = NO_OPTIONS) {
    checkOptions(options);
    const { kind = kindOf(reason) } = options;
    if (!KINDS.includes(kind)) throw new TypeError(`kind must be one of ${KINDS.join(", ")}`);
    const inferred = options.kind === undefined && isConnectionError(reason);
    const list = listRows(inputs);
    const isOne = list.length === 1 && list[0].stop - list[0].start === 1;
    const alone = options.alone ?? (isOne && !(reason instanceof OutOfOrder));
    const serials = takeOpen(list, FAILED);
    this.#sendFail(serials, reasonOf(reason), inferred ? INFERRED : { kind }, Boolean(alone));
    return serials.length > 0;
  }

  /**
   * @param {number[]} serials
   * @param {string} reason
   * @param {{kind: api.FailKind, inferred?: boolean}} why
   * @param {boolean} alone
   */
  #sendFail(serials, reason, { kind, inferred }, alone) {
    reason = this.outbox.clip(reason);
    this.outbox.verdict({ type: "fail", reason, kind, alone, inferred }, serials);
  }

  /**
   * A fail by user code. The changes of its call may be that tuple's, so they are undone.
   * @param {unknown} inputs
   * @param {unknown} [reason]
   * @param {api.FailOptions} [options]
   */
  failInCall(inputs, reason, options) {
    if (!this.fail(inputs, reason, options)) return;
    const call = this.calls.currentFor(this);
    const { input } = call;
    call.failedTuple = true;
    if (input === null || input.stop - input.start > 1) return;
    const isFinal = (options?.kind ?? kindOf(reason)) === "never";
    call.gaveUp ||= isFinal && listRows(inputs).some((rows) => overlap(rows, input));
  }

  /** @param {unknown} inputs */
  extend(inputs) {
    this.outbox.verdict({ type: "extend" }, takeOpen(listRows(inputs)));
  }

  /** @param {Rows} input Whether it is acked when its call ends well. */
  acksItself(input) {
    return this.component.autoAck || COORDINATION_HOOKS.has(input.stream);
  }

  /** @param {Transaction} transaction */
  settle(transaction) {
    const steps = this.#steps;
    steps?.prepare(transaction.calls);
    const kept = this.store.settle(transaction, this.#mustUndo(transaction));
    if (kept) {
      steps?.keep(transaction);
    } else if (steps?.drop(transaction) === false) {
      const cause = transaction.calls.find((call) => call.failure)?.failure?.error ?? UNDONE;
      const problem = "a call with no input was undone after some of its emits had left";
      this.session.exit(CRASH_STATUS, `${problem}: ${inspect(cause)}`);
    }
    return kept;
  }

  /**
   * Work cannot be undone for one tuple, so all of it is, and the other tuples go again.
   * @param {Transaction} transaction
   */
  #mustUndo(transaction) {
    const { calls, entries } = transaction;
    for (const call of calls) {
      const threw = call.failure !== null;
      if (!threw && !call.failedTuple && !call.hasFailedInput) continue;
      if (threw ? entries.length > 0 : this.store.differsFrom(transaction)) return true;
      // Emits are dropped only if a retry or a restart will make them again.
      const repeats = threw
        ? call.input !== null || call.fatal
        : call.hasFailedInput && !call.gaveUp;
      if (repeats && calls.some(({ heldEmits }) => heldEmits)) return true;
    }
    return false;
  }

  /**
   * @param {Call} call
   * @param {boolean} undone
   */
  conclude(call, undone) {
    const { input, failure, acks } = call;
    if (call.transaction === null) this.#steps?.keepIdle(call);
    // An exact sink that threw has rolled back what it acked.
    if (acks !== null && (undone || (failure !== null && this.session.terms.sinks !== null))) {
      const reason = failure ? reasonOf(failure.error) : UNDONE;
      const alone = failure !== null && acks.length === 1 && !(input instanceof Batch);
      this.#sendFail(acks, reason, { kind: "retry" }, alone);
    } else if (acks !== null) {
      for (const serial of acks) this.outbox.ack(serial);
    }
    if (undone && call.anchors !== null) {
      const held = [...call.anchors].filter((rows) => input === null || !overlap(rows, input));
      this.fail(held, UNDONE, { alone: false });
    }
    if (failure !== null) {
      call.fatal ||= !this.component.autoFail;
      if (input !== null && !call.fatal) this.#failFor(input, failure.error);
      else super.conclude(call, undone);
    } else if (input === null) {
      return;
    } else if (undone) {
      this.fail(input, UNDONE, { alone: false });
    } else if (this.acksItself(input)) {
      const { arrival, start, stop } = input;
      for (let row = start; row < stop; row++) {
        if (arrival.verdicts[row] !== OPEN) continue;
        arrival.verdicts[row] = ACKED;
        this.outbox.ack(arrival.first + row);
      }
    }
  }
}

module.exports = { BoltTask, UPKEEP };
