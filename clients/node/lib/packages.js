"use strict";
// Finds msgpackr and zeromq. The copy of this client that comes with anybolt has neither beside it.

const paths = [__dirname];

/** Its message is all that the user needs. */
class MissingPackage extends Error {}

/** @param {string[]} folders To look from before this client's own. */
function searchFrom(folders) {
  paths.unshift(...folders);
}

/**
 * @param {string} name
 * @param {string} advice The message of the MissingPackage, if it is not installed.
 */
function findPackage(name, advice) {
  try {
    return require.resolve(name, { paths });
  } catch {
    throw new MissingPackage(`anybolt-client: ${advice}`);
  }
}

/** @param {string} dialect The one that needs it. */
const findMsgpackr = (dialect) =>
  findPackage("msgpackr/index-no-eval", `the ${dialect} dialect needs \`npm install msgpackr\``);

module.exports = { MissingPackage, findMsgpackr, findPackage, searchFrom };
