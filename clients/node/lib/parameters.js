"use strict";
// Reads a function's parameters from its source. Whatever is in doubt counts as unknown.

/**
 * @typedef {object} Parameter
 * @property {boolean} isUnused Whether it is a name that the function has nowhere else.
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
 * @returns {string[] | undefined} The tokens of the parameter list, without its brackets.
 */
function tokensOfList(source) {
  const tokens = [];
  let depth = 0;
  for (const [, token] of source.matchAll(TOKEN)) {
    if (token === undefined) continue;
    if (DOUBTFUL.includes(token)) return undefined;
    if (depth > 0) {
      depth += Number(OPENING.includes(token)) - Number(CLOSING.includes(token));
      if (depth === 0) return tokens;
      tokens.push(token);
    } else if (token === "=>") {
      return tokens.slice(-1);
    } else if (token === "(") {
      [depth, tokens.length] = [1, 0];
    } else if (token === "*" || NAME.test(token)) {
      tokens.push(token);
    } else {
      return undefined;
    }
  }
  return undefined;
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
 * @returns {Parameter}
 */
function parameterIn(tokens, words) {
  const [target] = split(tokens, "=");
  const isUnused = words.filter((word) => word === target[0]).length === 1;
  if (target[0] !== "{") return { isUnused, keys: [], isClosed: false };
  const parts = split(target.slice(1, -1), ",");
  const keys = parts.flatMap((part) => {
    const name = keyIn(part[0]);
    return name === undefined ? [] : [{ name, hasDefault: split(part, "=").length > 1 }];
  });
  return { isUnused, keys, isClosed: keys.length === parts.length };
}

/**
 * @param {Function} fn
 * @returns {Parameter[] | undefined} Nothing if it may read arguments that it does not name.
 */
function parametersOf(fn) {
  const source = Function.prototype.toString.call(fn);
  const tokens = /\b(arguments|eval)\b|\[native code\]/.test(source)
    ? undefined
    : tokensOfList(source);
  const parts = tokens && split(tokens, ",");
  if (!parts || parts.some(([first]) => first === "...")) return undefined;
  const words = source.split(/[^\p{ID_Continue}$]+/u);
  return parts.map((part) => parameterIn(part, words));
}

module.exports = { parametersOf };
