"use strict";
// A function and its set-up, which all the tasks of a process share.

const { types } = require("node:util");
const { AsyncCalls } = require("./async-calls.js");
const { noCell } = require("./cell.js");
const { FunctionErrors, traceOf } = require("./function-errors.js");
const { Mistake } = require("./function-file.js");
const { Signature } = require("./signature.js");
const { suggest } = require("./spelling.js");
const { ABORT_STATUS, CRASH_STATUS } = require("./task.js");

/** @import { FunctionFile } from "./function-file.js" */
/** @import { Session } from "./session.js" */
/** @import { Reader } from "./signature.js" */

/**
 * @typedef {object} Settings As anybolt gives them. Storm gives none.
 * @property {Record<string, Record<string, string[]>>} [keys]
 * @property {string | null} [setup]
 * @property {number | null} [concurrency]
 * @property {number | null} [timeout]
 * @property {boolean} [ordered]
 * @property {Record<string, unknown>} [options]
 * @property {boolean} [stateless]
 *
 * @typedef {Pick<FunctionFile, "source" | "load">} File
 */

const CONCURRENCY = 10;
const TIMEOUT_SECS = 30;

class FunctionBolt {
  /** @type {Function} */
  fn = () => {};
  /** Also true once a plain function has returned a promise. */
  isAsync = false;
  hasCells = false;
  errors = new FunctionErrors();
  #session;
  #file;
  #name;
  /** @type {Settings} */
  #settings;
  #signature = new Signature(this.fn);
  /** @type {Map<string, Reader>} */
  #readers = new Map();
  /** @type {Record<string, unknown>} */
  #given;
  /** @type {Generator | AsyncGenerator | undefined} A set-up that has yielded. */
  #rest;

  /**
   * @param {Session} session
   * @param {File} file
   * @param {string} name
   */
  constructor(session, file, name) {
    const { conf, context, state } = session.terms;
    this.#session = session;
    this.#file = file;
    this.#name = name;
    const settings = (this.#settings = conf["anybolt.function"] ?? {});
    this.#given = { ...settings.options };
    this.fields = context["stream->outputfields"]?.default ?? [];
    const messageSecs = conf["topology.message.timeout.secs"] ?? TIMEOUT_SECS;
    const hangSecs = conf["topology.subprocess.timeout.secs"] ?? TIMEOUT_SECS;
    this.asyncCalls = new AsyncCalls(session, this, {
      concurrency: settings.concurrency ?? CONCURRENCY,
      timeoutSecs: settings.timeout ?? messageSecs,
      silenceSecs: Math.min(messageSecs, hangSecs),
      ordered: settings.ordered ?? true,
    });
    /** @type {string | undefined} */
    this.whyNoCells = undefined;
    if (Object.keys(settings.keys ?? {}).length === 0) {
      this.whyNoCells =
        "has no key. Give every input `grouping: fields`, by as many fields. " +
        "Options and the set-up are in the third argument.";
    } else if (settings.stateless && !state) {
      this.whyNoCells =
        "a restart would lose it in silence. " +
        "Add `state: DIRECTORY` to the topology, or set `stateless: false`.";
    }
    const why = this.whyNoCells ?? "`_` says that it has none. Name that parameter `state`.";
    this.noCell = noCell(() => this.refuse(`it uses its state, but ${why}`));
  }

  /** Loads the file, checks the function against its inputs, and runs the set-up. */
  async start() {
    const { setup, options } = this.#settings;
    const { context } = this.#session.terms;
    try {
      const exported = await this.#file.load();
      this.fn = this.#find(exported, this.#name);
      this.isAsync = types.isAsyncFunction(this.fn);
      this.#signature = new Signature(this.fn);
      this.hasCells = this.#signature.takesState && this.whyNoCells === undefined;
      this.#signature.check([...Object.keys(this.#given), ...(setup ? [setup] : []), "signal"]);
      for (const [source, streams] of Object.entries(context["source->stream->grouping"] ?? {})) {
        for (const stream of Object.keys(streams)) this.readerFor(source, stream);
      }
      const setUp = setup ? this.#find(exported, setup) : undefined;
      this.#signature.checkOptions(Object.keys(this.#given), setUp);
      if (setup && setUp) this.#given[setup] = await this.#setUp(setUp, options);
    } catch (error) {
      if (error instanceof Mistake) this.refuse(error.message);
      else this.#session.exit(CRASH_STATUS, traceOf(error));
    }
  }

  /** Runs the rest of the set-up. */
  async close() {
    if ((await this.#rest?.next())?.done === false) {
      throw new Error(`the set-up \`${this.#settings.setup}\` must yield only once`);
    }
  }

  /**
   * @param {string} source
   * @param {string} stream
   */
  readerFor(source, stream) {
    const id = `${source}\0${stream}`;
    let reader = this.#readers.get(id);
    if (reader === undefined) {
      const fields = this.#session.terms.context["source->stream->fields"]?.[source]?.[stream];
      const keyFields = this.hasCells ? this.#settings.keys?.[source]?.[stream] : undefined;
      reader = this.#signature.readerFor(source, fields ?? [], keyFields ?? []);
      this.#readers.set(id, reader);
    }
    return reader;
  }

  /**
   * The third argument. Its signal is made only when asked for, since that is slow.
   * @param {AbortController} controller
   */
  given(controller) {
    if (!this.#signature.takesGiven) return undefined;
    return {
      get signal() {
        return controller.signal;
      },
      ...this.#given,
    };
  }

  /** @param {string} mistake Ends the run. */
  refuse(mistake) {
    return this.#session.exit(ABORT_STATUS, `${this.#file.source}:${this.#name}: ${mistake}`);
  }

  /**
   * @param {Record<string, unknown>} exported
   * @param {string} name
   */
  #find(exported, name) {
    const found = Object.hasOwn(exported, name) ? exported[name] : undefined;
    if (typeof found !== "function") {
      const functions = Object.keys(exported).filter((it) => typeof exported[it] === "function");
      const how = `Write \`export function ${name}\`, or \`exports.${name} =\` in CommonJS.`;
      const fix = suggest(name, functions) || how;
      throw new Mistake(`the file exports no function \`${name}\`. ${fix}`);
    }
    if (/^class[\s{]/.test(Function.prototype.toString.call(found))) {
      throw new Mistake(`\`${name}\` is a class. Call its \`run()\`, and name only the file.`);
    }
    return found;
  }

  /**
   * @param {Function} setup
   * @param {Settings["options"]} options
   */
  async #setUp(setup, options) {
    const result = await setup({ ...options });
    if (!types.isGeneratorObject(result)) return result;
    const { value, done } = await (this.#rest = result).next();
    if (done) throw new Mistake(`the set-up \`${this.#settings.setup}\` must yield once.`);
    return value;
  }
}

module.exports = { FunctionBolt };
