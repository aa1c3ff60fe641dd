"use strict";
// The link over a ZeroMQ DEALER socket.

const fs = require("node:fs");

/** @import { Link } from "./wire" */

const LINGER_MS = 1000;
const QUEUED_MESSAGES = 16;
const KEY_LENGTH = 40;

/** @returns {typeof import("zeromq")} */
function loadZeromq() {
  try {
    return require("zeromq");
  } catch (cause) {
    throw new Error("ANYBOLT_ENDPOINT needs ZeroMQ: run `npm install zeromq`", { cause });
  }
}

/**
 * @param {string} endpoint
 * @param {string | undefined} keyFile
 */
function curveOptions(endpoint, keyFile) {
  if (!keyFile) {
    if (endpoint.startsWith("ipc://")) return {};
    throw new Error(`${endpoint} needs CURVE: set ANYBOLT_KEY_FILE to a file from anybolt keygen`);
  }
  const text = new TextDecoder().decode(fs.readFileSync(keyFile));
  let keys;
  try {
    keys = JSON.parse(text);
  } catch {
    // The parser's own message would quote the secret.
  }
  if (![keys?.public, keys?.secret, keys?.server].every((key) => key?.length === KEY_LENGTH)) {
    throw new Error(`${keyFile} must be JSON with the Z85 keys public, secret and server`);
  }
  return { curvePublicKey: keys.public, curveSecretKey: keys.secret, curveServerKey: keys.server };
}

/** @implements {Link} */
class ZmqLink {
  /** @type {Promise<void> | undefined} */
  backlog;
  #endpoint;
  #socket;
  /** @type {Buffer[]} */
  #unsent = [];
  #paused = false;
  #onResume = () => {};
  /** @type {(error?: Error) => void} */
  #onEnd = () => {};

  /**
   * @param {string} endpoint
   * @param {string | undefined} keyFile
   */
  constructor(endpoint, keyFile) {
    const curve = curveOptions(endpoint, keyFile);
    this.#endpoint = endpoint;
    this.#socket = new (loadZeromq().Dealer)({
      ...curve,
      ipv6: endpoint.includes("["),
      linger: LINGER_MS,
      sendHighWaterMark: QUEUED_MESSAGES,
    });
  }

  /** @type {Link["start"]} */
  start(onData, onEnd) {
    const { events } = this.#socket;
    let joined = false;
    this.#onEnd = (error) => {
      this.close();
      onEnd(error);
    };
    events.on("handshake", () => (joined = true));
    events.on("disconnect", () => {
      const refusal = `${this.#endpoint} refused the connection; check the keys`;
      this.#onEnd(joined ? undefined : new Error(refusal));
    });
    this.#socket.connect(this.#endpoint);
    this.write(Buffer.from("hello"));
    this.#read(onData, onEnd);
  }

  /**
   * @param {(chunk: Buffer) => void} onData
   * @param {() => void} onEnd
   */
  async #read(onData, onEnd) {
    for await (const [chunk] of this.#socket) {
      if (chunk.length === 0) return onEnd();
      onData(chunk);
      if (this.#paused) await new Promise((resolve) => (this.#onResume = () => resolve(undefined)));
    }
  }

  /** @param {Buffer} bytes */
  write(bytes) {
    if (this.#socket.closed) return;
    this.#unsent.push(bytes);
    this.backlog ??= this.#send();
  }

  /** A socket takes one send at a time, and makes it wait at the high-water mark. */
  async #send() {
    try {
      for (let bytes; (bytes = this.#unsent.shift());) await this.#socket.send(bytes);
    } catch (error) {
      if (!this.#socket.closed) this.#onEnd(/** @type {Error} */ (error));
    }
    this.backlog = undefined;
  }

  pause() {
    this.#paused = true;
  }

  resume() {
    this.#paused = false;
    this.#onResume();
  }

  close() {
    if (!this.#socket.closed) this.#socket.close();
  }
}

module.exports = { ZmqLink };
