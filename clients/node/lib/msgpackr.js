"use strict";
// msgpackr, set up to read and write plain msgpack.

const { findMsgpackr } = require("./packages.js");
const { ExtType } = require("./values.js");

/**
 * This entry point has a table of extensions apart from the one that user code gets, and loads no
 * native add-on. It makes a TextDecoder as it loads, which must not drop a leading U+FEFF.
 * @returns {typeof import("msgpackr")}
 */
function load() {
  const { TextDecoder } = globalThis;
  globalThis.TextDecoder = class extends TextDecoder {
    constructor() {
      super("utf-8", { ignoreBOM: true });
    }
  };
  try {
    return require(findMsgpackr("msgpack"));
  } finally {
    globalThis.TextDecoder = TextDecoder;
  }
}

/** A value that is encoded already, because msgpackr cannot encode it exactly. */
class Encoded {
  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }
}

const msgpackr = load();
/** @type {(extension: object) => void} */
const addExtension = msgpackr.addExtension;

addExtension({
  Class: Encoded,
  type: 1,
  /**
   * @param {Encoded} value
   * @param {(size: number) => {target: Buffer, position: number}} allocate
   */
  pack({ bytes }, allocate) {
    const { target, position } = allocate(bytes.length);
    target.set(bytes, position);
  },
});
for (let code = -128; code < 128; code++) {
  addExtension({
    type: code & 0xff,
    unpack: (/** @type {Buffer} */ data) => new ExtType(code, data),
  });
}

const packr = new msgpackr.Packr({
  useRecords: false,
  mapsAsObjects: false,
  variableMapSize: true,
});

module.exports = { Encoded, packr };
