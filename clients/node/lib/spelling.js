"use strict";
// Names that are nearly right, and would be ignored without a word.

const LEAST_LIKENESS = 0.7;
const MOST_LISTED = 30;

/** @param {string} name */
const inSnakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/**
 * Ends the run if the component has one of these names only as the Python client spells it.
 * @param {any} component
 * @param {string[]} names
 * @param {any} defaults Has the library's own version of a hook, if there is one.
 */
function checkSpelling(component, names, defaults = {}) {
  for (const name of names) {
    const wrong = inSnakeCase(name);
    const [given, used] = [component[wrong], component[name]];
    if (given === undefined || given === used) continue;
    if (typeof given === "function" && used !== defaults[name]) continue; // It may be a helper.
    component.abortRun(`${component.constructor.name}.${wrong} would be ignored: name it ${name}`);
  }
}

/**
 * Twice the letters that two names have in the same order, as a share of all their letters.
 * @param {string} one
 * @param {string} other
 */
function likeness(one, other) {
  let shared = Array(other.length + 1).fill(0);
  for (const letter of one) {
    const next = [0];
    for (let i = 0; i < other.length; i++) {
      next.push(letter === other[i] ? shared[i] + 1 : Math.max(shared[i + 1], next[i]));
    }
    shared = next;
  }
  return (2 * shared[other.length]) / (one.length + other.length);
}

/**
 * @param {string} name
 * @param {string[]} choices
 * @returns {string | undefined} The one that was probably meant.
 */
function nearest(name, choices) {
  const scores = choices.map((choice) => likeness(name.toLowerCase(), choice.toLowerCase()));
  const best = Math.max(...scores);
  return best >= LEAST_LIKENESS ? choices[scores.indexOf(best)] : undefined;
}

/**
 * A sentence of advice on a name that is not among the choices, if there are any.
 * @param {string} name
 * @param {string[]} choices
 */
function suggest(name, choices) {
  const near = nearest(name, choices);
  if (near !== undefined) return `Did you mean \`${near}\`?`;
  const listed = choices.slice(0, MOST_LISTED).map((choice) => `\`${choice}\``);
  return listed.length > 0 ? `Choose from ${listed.join(", ")}.` : "";
}

module.exports = { checkSpelling, nearest, suggest };
