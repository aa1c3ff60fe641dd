"use strict";
// A hook or a setting that is spelled as in the Python client would be ignored without a word.

/** @param {string} name */
const inSnakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/**
 * Ends the run if the component has one of these names in snake case only.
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

module.exports = { checkSpelling };
