"use strict";
// Sends, passes on or judges awkward values, as ROLE says. awkward.py has the same values.

const assert = require("node:assert");
const fs = require("node:fs");
const { isDeepStrictEqual } = require("node:util");
const { Bolt, registerCodec } = require("anybolt-client");

class Point {
  constructor(x, y) {
    this.x = x;
    this.y = y;
  }
}

const VALUES = {
  emoji: '👩‍👩‍👧 é\nend\n"\x00\u2028',
  surrogate: "\ud83d",
  bytes: Buffer.from([0, 255, 10]),
  nan: NaN,
  infinity: -Infinity,
  big: [2n ** 70n, -(2n ** 70n), 2n ** 64n - 1n, 2n ** 53n + 1n, -(2n ** 63n)],
  floats: [0.1, 1e-300, 0.30000000000000004],
  nested: { a: { b: [{ ["__proto__"]: null, "": true }, [], {}] } },
  "number keys": new Map([[1, "one"]]),
  point: new Point(3, -4),
  buried: { in: [new Point(1, 2), Buffer.from("x")] },
};

class Sender extends Bolt {
  process(tuple) {
    const { name, receiver } = tuple.toObject();
    tuple.emit([name, VALUES[name]], { stream: receiver });
  }
}

class Relay extends Bolt {
  process(tuple) {
    assert(!(tuple.get("payload") instanceof Point));
    tuple.emit(tuple.values);
  }
}

class Judge extends Bolt {
  process(tuple) {
    const { name, payload } = tuple.toObject();
    const same = isDeepStrictEqual(payload, VALUES[name]);
    const arrival = [tuple.component, this.componentName, name, same];
    fs.appendFileSync("arrivals", `${JSON.stringify(arrival)}\n`);
  }
}

if (process.env.ROLE !== "Relay") {
  registerCodec("point", {
    type: Point,
    encode: ({ x, y }) => Buffer.from([x >> 8, x, y >> 8, y]),
    decode: (bytes) => new Point(...[0, 2].map((at) => Buffer.from(bytes).readInt16BE(at))),
  });
}
({ Sender, Relay, Judge })[process.env.ROLE].run();
