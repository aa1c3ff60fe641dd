"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { Spout } = require("anybolt-client");
const { EXTENDED, Host, gate, turns } = require("./host.js");

const offer = { steps: true };
const typesOf = (host) => host.events.map((event) => event.type).slice(2);

function spoutOf(hooks) {
  return class extends Spout {
    keepsPosition = true;
    nextTuple() {}
    constructor() {
      super();
      Object.assign(this, hooks);
    }
  };
}

for (const dialect of EXTENDED) {
  describe(`a position spout in ${dialect}`, () => {
    test("ends no step inside a call, and ends one before it is done", async () => {
      const go = gate();
      async function nextTuple() {
        this.emit(["a"]);
        await go;
        this.state.set("at", 1);
        this.done();
      }
      const host = await Host.start(spoutOf({ nextTuple }), { dialect, offer });
      const answered = host.next();
      await host.until(() => host.rows.length).then(() => turns());
      go.open();
      await answered;
      assert.deepEqual(typesOf(host), ["emit", "state", "step", "done", "sync"]);
    });

    test("hears of each step that is saved, oldest first", async () => {
      const heard = [];
      let calls = 0;
      function nextTuple() {
        const call = ++calls;
        this.emit([call]);
        if (call !== 2) this.whenSaved(async () => heard.push(call));
      }
      const host = await Host.start(spoutOf({ nextTuple }), { dialect, offer });
      await Promise.all([host.next(), host.next(), host.next(), host.next()]);
      assert.deepEqual(heard, []);
      await host.command("saved", { count: 2 });
      assert.deepEqual(heard, [1, 3]);
    });
  });
}

test("a timer's emits are in one step with its position, however large they are", async () => {
  function activate() {
    setImmediate(() => {
      this.emit(["x".repeat(2 << 20)]);
      this.emit(["y"]);
      this.state.set("at", 2);
    });
  }
  const host = await Host.start(spoutOf({ activate }), { offer });
  await host.command("activate");
  await host.until(() => host.steps.length);
  assert.deepEqual([host.steps[0].rows.length, host.steps[0].state], [2, { at: 2 }]);
});

test("a timer whose position cannot be saved ends the process, and no step", async () => {
  function activate() {
    setImmediate(() => [this.emit(["a"]), this.state.set("at", new Set())]);
  }
  const host = await Host.start(spoutOf({ activate }), { offer });
  await host.command("activate");
  await host.until(() => host.of("exit").length).then(() => turns());
  assert.deepEqual([host.of("exit")[0].status, host.steps], [1, []]);
});

for (const [hooks, options, reason] of [
  [{}, {}, /cannot keep a position/],
  [{}, { dialect: "storm" }, /cannot keep a position/],
  [
    {
      keepsPosition: false,
      initialize() {
        this.keepsPosition = true;
      },
    },
    { offer },
    /too late/,
  ],
]) {
  test(`a position that cannot be kept ends the run: ${JSON.stringify(options)}`, async () => {
    const host = await Host.start(spoutOf(hooks), options);
    await host.until(() => host.of("exit").length);
    assert.equal(host.of("exit")[0].status, 78);
    assert.match(host.of("exit")[0].reason, reason);
  });
}

test("any other spout declines steps, and cannot ask to hear of them", async () => {
  function nextTuple() {
    this.whenSaved(() => {});
  }
  const host = await Host.start(spoutOf({ keepsPosition: false, nextTuple }), { offer });
  await host.next();
  assert.equal(host.reply.anybolt.steps, undefined);
  assert.match(host.of("exit")[0].reason, /whenSaved needs `keepsPosition = true`/);
});

test("the state directory is that of the offer, or null", async () => {
  const seen = [];
  function initialize() {
    seen.push(this.stateDirectory());
  }
  const directory = { id: "5f0c", fresh: true };
  await Host.start(spoutOf({ initialize }), { offer: { ...offer, directory } });
  await Host.start(spoutOf({ initialize }), { offer });
  assert.deepEqual(seen, [directory, null]);
});
