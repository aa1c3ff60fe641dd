"use strict";
// Finds msgpackr and zeromq. The copy of this client that comes with anybolt has neither beside it.

const paths = [__dirname];

/** @param {string[]} folders To look from before this client's own. */
function searchFrom(folders) {
  paths.unshift(...folders);
}

/**
 * Throws if it is not installed.
 * @param {string} name
 */
function findPackage(name) {
  return require.resolve(name, { paths });
}

module.exports = { findPackage, searchFrom };
