"use strict";
// The user's file of functions, be it CommonJS or an ES module.

const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { searchFrom } = require("./packages.js");

const CLIENT = "anybolt-client";
const NOT_FOUND = /^(ERR_)?MODULE_NOT_FOUND$/;
const USERS_FRAME = /^ +at (?!.*node:)/m;

/**
 * @param {string} name
 * @param {string} folder
 */
function tryResolve(name, folder) {
  try {
    return createRequire(folder + path.sep).resolve(name);
  } catch {
    return undefined;
  }
}

/** What is wrong with a function or with its place in the topology. A restart would not help. */
class Mistake extends Error {}

class FunctionFile {
  #path;

  /** @param {string} source A file, or a module's name. */
  constructor(source) {
    const cwd = process.cwd();
    this.source = source;
    this.#path = tryResolve(path.resolve(source), cwd) ?? tryResolve(source, cwd);
  }

  /**
   * This client matches the host, and the project's copy may not. So the file is given this one,
   * with its codecs and classes, and this one takes the packages that came with the other.
   */
  useItsPackages() {
    if (this.#path === undefined) return;
    const folders = [path.dirname(this.#path), process.cwd()];
    const installed = tryResolve(CLIENT, folders[0]);
    searchFrom(installed === undefined ? folders : [path.dirname(installed), ...folders]);
    if (installed === undefined) return;
    require("./index.js");
    require.cache[installed] = require.cache[require.resolve("./index.js")];
  }

  /** @returns {Promise<Record<string, unknown>>} What it exports, by name. */
  async load() {
    if (this.#path === undefined) {
      throw new Mistake(`there is no file or module \`${this.source}\` in ${process.cwd()}.`);
    }
    const module = await import(pathToFileURL(this.#path).href).catch(explain);
    // `import` gives all of a CommonJS file's exports only as its default.
    const inner = Object(module.default);
    return { ...inner, ...module, ...(Object.hasOwn(inner, "default") && inner) };
  }
}

/**
 * @param {any} error From loading a file.
 * @returns {Promise<never>}
 */
function explain(error) {
  // Node tells where an ES module's syntax is wrong only if nothing catches the error.
  if (error instanceof SyntaxError && !USERS_FRAME.test(error.stack ?? "")) {
    return new Promise(() => void Promise.reject(error));
  }
  if (!NOT_FOUND.test(error?.code) || !error.message.includes(`'${CLIENT}'`)) throw error;
  const folder = JSON.stringify(path.dirname(__dirname));
  throw new Mistake(`${CLIENT} is not installed. Run: npm install --install-links ${folder}`);
}

module.exports = { FunctionFile, Mistake };
