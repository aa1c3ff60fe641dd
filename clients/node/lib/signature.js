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

  /** @param {Function} fn */
  constructor(fn) {
    const parameters = (this.#parameters = parametersOf(fn));
    /** A second parameter may be there only so that there can be a third. */
    this.takesState = !parameters || (parameters.length > 1 && !parameters[1].isUnused);
    this.takesGiven = !parameters || parameters.length > 2;
  }

  /** @param {string[]} given The names in the third argument. */
  check(given) {
    const [, state, third] = this.#parameters ?? [];
    const misplaced = state?.keys.find(({ name }) => name !== "value");
    if (misplaced) {
      throw new Mistake(
        "its second parameter is the key's state, to be used as in `state.value`. Options and " +
          `the set-up come third, as in \`(row, _, { ${misplaced.name} })\`.`,
      );
    }
    checkKeys(third, given, (name) => `\`${name}\` in its third parameter names no option.`);
  }

  /** @param {string[]} options */
  checkTaken(options) {
    const third = this.#parameters?.[2];
    if (this.takesGiven && !third?.isClosed) return;
    const unused = options.find((option) => !third?.keys.some(({ name }) => name === option));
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
    const first = this.#parameters?.[0];
    checkKeys(first, fields, (name) => `\`${name}\` names no field of \`${source}\`.`);
    const isNamed = (/** @type {string} */ field) => first?.keys.some(({ name }) => name === field);
    return new Reader(fields, first?.isClosed ? fields.filter(isNamed) : fields, keyFields);
  }
}

module.exports = { Reader, Signature };
