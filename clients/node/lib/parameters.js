"use strict";
// Reads a function's parameters from its source. Whatever is in doubt counts as unknown.

/**
 * @typedef {object} Parameter
 * @property {string} name Or the bracket with which its pattern begins.
 * @property {boolean} isUnused Whether it is `_`, or a name that the function has nowhere else.
 * @property {{name: string, hasDefault: boolean}[]} keys Those that an object pattern names.
 * @property {boolean} isClosed Whether it can read no other key.
 */

const NAME = /^[\p{ID_Continue}$]+$/u;
const TOKEN =
  /\s+|\/\/.*|\/\*[^]*?\*\/|([\p{ID_Continue}$]+|"(?:\\[^]|[^"\\])*"|'(?:\\[^]|[^'\\])*'|\.\.\.|=>|[^])/gu;
/** These may start a template, a regular expression or an escape, which only a parser can follow. */
const DOUBTFUL = ["`", "/", "\\"];
const OPENING = ["(", "[", "{"];
const CLOSING = [")", "]", "}"];

/**
 * @param {string} source
 * @returns {[string[], boolean]} The tokens of the parameter list, without its brackets, as far as
 *   they can be read, and whether that is all of them.
 */
function tokensOfList(source) {
  const tokens = [];
  let depth = 0;
  for (const [, token] of source.matchAll(TOKEN)) {
    if (token === undefined) continue;
    if (DOUBTFUL.includes(token)) return [depth > 0 ? tokens : [], false];
    if (depth > 0) {
      depth += Number(OPENING.includes(token)) - Number(CLOSING.includes(token));
      if (depth === 0) return [tokens, true];
      tokens.push(token);
    } else if (token === "=>") {
      return [tokens.slice(-1), true];
    } else if (token === "(") {
      [depth, tokens.length] = [1, 0];
    } else if (token === "*" || NAME.test(token)) {
      tokens.push(token);
    } else {
      break;
    }
  }
  return [[], false];
}

/**
 * Splits tokens wherever a separator stands outside all brackets.
 * @param {string[]} tokens
 * @param {string} separator
 */
function split(tokens, separator) {
  const parts = [/** @type {string[]} */ ([])];
  let depth = 0;
  for (const token of tokens) {
    depth += Number(OPENING.includes(token)) - Number(CLOSING.includes(token));
    if (depth === 0 && token === separator) parts.push([]);
    else parts[parts.length - 1].push(token);
  }
  return parts.filter((part) => part.length > 0);
}

/**
 * @param {string} token
 * @returns {string | undefined} The key that it spells, if that is plain to see.
 */
function keyIn(token) {
  if (/^["'][^\\]*$/.test(token)) return token.slice(1, -1);
  return NAME.test(token) && !/^\d/.test(token) ? token : undefined;
}

/**
 * @param {string[]} tokens
 * @param {string[]} words All those in the function's source.
 * @param {boolean} isComplete
 * @returns {Parameter}
 */
function parameterIn(tokens, words, isComplete) {
  const [[first, ...rest]] = split(tokens, "=");
  const isUnused = first === "_" || words.filter((word) => word === first).length === 1;
  if (first !== "{") return { name: first, isUnused, keys: [], isClosed: false };
  const parts = split(rest.at(-1) === "}" ? rest.slice(0, -1) : rest, ",");
  const keys = parts.flatMap((part) => {
    const name = keyIn(part[0]);
    return name === undefined ? [] : [{ name, hasDefault: split(part, "=").length > 1 }];
  });
  return { name: first, isUnused, keys, isClosed: isComplete && keys.length === parts.length };
}

/**
 * @param {Function} fn
 * @returns {{list: Parameter[], isComplete: boolean}} Unless it is complete, the function may read
 *   more than the list names.
 */
function parametersOf(fn) {
  const source = Function.prototype.toString.call(fn);
  const [tokens, isWhole] = tokensOfList(source);
  const parts = split(tokens, ",");
  const named = parts.filter(([first]) => first !== "...");
  const readsMore = /\b(arguments|eval)\b|\[native code\]/.test(source);
  const isComplete = isWhole && !readsMore && named.length === parts.length;
  const words = source.split(/[^\p{ID_Continue}$]+/u);
  return { list: named.map((part) => parameterIn(part, words, isComplete)), isComplete };
}

module.exports = { parametersOf };
