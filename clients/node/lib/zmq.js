"use strict";
// The link over a ZeroMQ DEALER socket.

const fs = require("node:fs");
const { setImmediate: nextTurn, setTimeout: sleep } = require("node:timers/promises");
const { findPackage } = require("./packages.js");

/** @import { Link } from "./wire" */

const LINGER_MS = 1000;
const QUEUED_MESSAGES = 16;
/** Queues are limited in messages, so this is what limits them in bytes. */
const MESSAGE_BYTES = 256 << 10;
const FIRST_BLOCK_MS = 500;
const KEY_LENGTH = 40;
const NEVER_SIGNALLED = new Int32Array(new SharedArrayBuffer(4));

/** @returns {typeof import("zeromq")} */
function loadZeromq() {
  return require(findPackage("zeromq", "ANYBOLT_ENDPOINT needs ZeroMQ: run `npm install zeromq`"));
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
  /** @type {Buffer} */
  #unsent = Buffer.alloc(0);
  #blockMs = FIRST_BLOCK_MS;
  #joined = false;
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
      sendTimeout: 0, // A send is then over when it returns.
    });
  }

  /** @type {Link["start"]} */
  start(onData, onEnd) {
    const { events } = this.#socket;
    this.#onEnd = (error) => {
      this.close();
      onEnd(error);
    };
    events.on("handshake", () => (this.#joined = true));
    events.on("disconnect", () => this.#onDisconnect());
    this.#socket.connect(this.#endpoint);
    this.write(Buffer.from("hello"));
    this.#read(onData, onEnd);
  }

  #onDisconnect() {
    const refusal = `${this.#endpoint} refused the connection; check the keys`;
    this.#onEnd(this.#joined ? undefined : new Error(refusal));
  }

  /**
   * A socket that was writable a moment ago has no room only if its connection has just ended.
   * @param {NodeJS.ErrnoException} error
   */
  #onSendFailed(error) {
    if (error.code === "EAGAIN") this.#onDisconnect();
    else this.#onEnd(error);
  }

  /**
   * @param {(chunk: Buffer) => void} onData
   * @param {() => void} onEnd
   */
  async #read(onData, onEnd) {
    for await (const [chunk] of this.#socket) {
      if (chunk.length === 0) return onEnd();
      onData(chunk);
      await nextTurn(); // Send this chunk's results first, so that the host works in parallel.
      if (this.#paused) await new Promise((resolve) => (this.#onResume = () => resolve(undefined)));
    }
  }

  /**
   * Blocks while the host is not reading, since nothing else holds back a timer or a callback.
   * @param {Buffer} bytes
   */
  write(bytes) {
    this.#unsent = this.#unsent.length > 0 ? Buffer.concat([this.#unsent, bytes]) : bytes;
    if (!this.#send()) this.backlog ??= this.#sendLater();
  }

  /**
   * Only the event loop can learn that the host is lost, so a long wait gives it a turn. User code
   * may emit more in each turn, so each wait is twice as long as the last.
   * @returns {boolean} Whether nothing is left to send.
   */
  #send() {
    const socket = this.#socket;
    const deadline = performance.now() + this.#blockMs;
    while (this.#unsent.length > 0 && !socket.closed) {
      if (socket.writable) {
        const message = this.#unsent.subarray(0, MESSAGE_BYTES);
        socket.send(message).catch((error) => this.#onSendFailed(error));
        this.#unsent = this.#unsent.subarray(MESSAGE_BYTES);
      } else if (performance.now() < deadline) {
        Atomics.wait(NEVER_SIGNALLED, 0, 0, 1);
      } else {
        this.#blockMs *= 2;
        return false;
      }
    }
    this.#unsent = Buffer.alloc(0);
    this.#blockMs = FIRST_BLOCK_MS;
    return true;
  }

  async #sendLater() {
    do await sleep(1);
    while (!this.#send());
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
