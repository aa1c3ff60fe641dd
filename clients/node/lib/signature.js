"use strict";
// What a function asks for in its three arguments, and how each input stream provides it.

const { inspect } = require("node:util");
const { compileFunction } = require("node:vm");
const { BadValue } = require("./errors.js");
const { Mistake } = require("./function-file.js");
const { parametersOf } = require("./parameters.js");
const { nearest, suggest } = require("./spelling.js");
const { idOf } = require("./state-keys.js");

/** @import { Parameter } from "./parameters.js" */

/**
 * @param {Parameter | undefined} parameter
 * @param {string[]} known
 * @param {(name: string) => string} problem
 */
function checkKeys(parameter, known, problem) {
  const keys = parameter?.keys ?? [];
  const unused = known.filter((name) => !keys.some((key) => key.name === name));
  for (const { name, hasDefault } of keys) {
    // A default would hide a misspelling.
    const alike = unused.filter((other) => Math.abs(other.length - name.length) < 2);
    if (known.includes(name) || (hasDefault && nearest(name, alike) === undefined)) continue;
    throw new Mistake(`${problem(name)} ${suggest(name, known)}`.trim());
  }
}

/**
 * @param {unknown} key
 * @returns {boolean}
 */
const holdsNaN = (key) => Number.isNaN(key) || (Array.isArray(key) && key.some(holdsNaN));

/** Makes a function's first argument, and its key, from the columns of one stream. */
class Reader {
  #keyColumns;

  /**
   * @param {string[]} fields
   * @param {string[]} wanted
   * @param {string[]} keyFields
   */
  constructor(fields, wanted, keyFields) {
    this.#keyColumns = keyFields.map((field) => fields.indexOf(field));
    /** The columns to decode. */
    this.columns = [...new Set([...wanted, ...keyFields])].map((field) => fields.indexOf(field));
    // A literal is many times quicker than a loop. In brackets, `__proto__` is a key like any other.
    const entries = wanted.map((field) => {
      const key = field === "__proto__" ? '["__proto__"]' : JSON.stringify(field);
      return `${key}: columns[${fields.indexOf(field)}][row]`;
    });
    this.rowAt = /** @type {(columns: unknown[][], row: number) => object} */ (
      compileFunction(`return {${entries}};`, ["columns", "row"])
    );
  }

  /**
   * @param {unknown[][]} columns
   * @param {number} row
   */
  keyAt(columns, row) {
    const at = this.#keyColumns;
    const key = at.length === 1 ? columns[at[0]][row] : at.map((field) => columns[field][row]);
    if (typeof key !== "string" && holdsNaN(key)) {
      throw new BadValue(`${inspect(key)} cannot be a state key, since NaN equals nothing`);
    }
    return idOf(key);
  }
}

class Signature {
  #parameters;
  #source;

  /** @param {Function} fn */
  constructor(fn) {
    const { list, isComplete } = parametersOf(fn);
    this.#parameters = list;
    this.#source = Function.prototype.toString.call(fn);
    /** A second parameter may be there only so that there can be a third. */
    this.takesState = list[1]?.name !== "_" && (!isComplete || list[1]?.isUnused === false);
    this.takesGiven = !isComplete || list.length > 2;
  }

  /** @param {string[]} given The names in the third argument. */
  check(given) {
    const [, state, third] = this.#parameters;
    const misplaced = state?.keys.find(({ name }) => name !== "value");
    if (misplaced) {
      throw new Mistake(
        "its second parameter is the key's state, to be used as in `state.value`. Options and " +
          `the set-up come third, as in \`(row, _, { ${misplaced.name} })\`.`,
      );
    }
    checkKeys(third, given, (name) => `\`${name}\` in its third parameter names no option.`);
  }

  /**
   * @param {string[]} options
   * @param {Function | undefined} setup
   */
  checkOptions(options, setup) {
    const takers = this.takesGiven ? [this.#parameters[2]] : [];
    if (setup) {
      const { list, isComplete } = parametersOf(setup);
      checkKeys(list[0], options, (name) => `\`${name}\` in its set-up names no option.`);
      if (list.length > 0 || !isComplete) takers.push(list[0]);
    }
    if (!takers.every((taker) => taker?.isClosed)) return;
    const taken = takers.flatMap(({ keys }) => keys.map(({ name }) => name));
    const unused = options.find((option) => !taken.includes(option));
    if (unused !== undefined) {
      throw new Mistake(`nothing takes the option \`${unused}\`. Name it in the third parameter.`);
    }
  }

  /**
   * @param {string} source
   * @param {string[]} fields
   * @param {string[]} keyFields
   */
  readerFor(source, fields, keyFields) {
    const [first] = this.#parameters;
    if (fields.includes(first?.name) && !this.#source.includes(`${first.name}.${first.name}`)) {
      throw new Mistake(
        `its first parameter gets all the fields, as an object. For the field \`${first.name}\`, ` +
          `write \`{ ${first.name} }\`. For the object, give the parameter another name.`,
      );
    }
    checkKeys(first, fields, (name) => `\`${name}\` names no field of \`${source}\`.`);
    const isNamed = (/** @type {string} */ field) => first?.keys.some(({ name }) => name === field);
    return new Reader(fields, first?.isClosed ? fields.filter(isNamed) : fields, keyFields);
  }
}

module.exports = { Reader, Signature };
