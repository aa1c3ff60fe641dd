"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { Spout } = require("anybolt-client");
const { DIALECTS, EXTENDED, Host, range } = require("./host.js");

class Replaying extends Spout {
  constructor(words, heard = []) {
    super();
    this.queue = words.map((word) => ({ word }));
    this.heard = heard;
  }

  nextTuple() {
    const id = this.queue.shift();
    if (id === undefined) this.done();
    else if (id.word === "reject") this.reject(["{", 12], { id, reason: "not JSON" });
    else this.emit([id.word], { id });
  }

  ack(id) {
    this.heard.push(["ack", id.word]);
  }

  async fail(id, reason) {
    await new Promise(setImmediate);
    this.heard.push(["fail", id.word, reason]);
    this.queue.push(id);
  }
}

const typesOf = (host) => host.events.map((event) => event.type).slice(2);

for (const dialect of DIALECTS) {
  describe(`a spout in ${dialect}`, () => {
    test("hears each verdict with its own id, and replays", async () => {
      const heard = [];
      const host = await Host.start(Replaying, { dialect }, ["a", "b"], heard);
      await Promise.all([host.command("activate"), host.next(), host.next()]);
      const [a, b] = host.of("emit");
      await Promise.all([host.verdict("fail", a.id), host.verdict("ack", b.id), host.next()]);
      assert.deepEqual(heard, [
        ["fail", "a", "why"],
        ["ack", "b"],
      ]);
      assert.deepEqual(host.rows, [["a"], ["b"], ["a"]]);
      assert.notEqual(host.of("emit")[2].id, a.id);
    });

    test("emits nothing while it is deactivated", async () => {
      const host = await Host.start(Replaying, { dialect }, ["a"]);
      await Promise.all([host.command("deactivate"), host.next()]);
      assert.deepEqual(host.rows, []);
      await Promise.all([host.command("activate"), host.next()]);
      assert.deepEqual(host.rows, [["a"]]);
    });
  });
}

for (const dialect of EXTENDED) {
  test(`each emit and done comes within its own turn in ${dialect}`, async () => {
    const host = await Host.start(Replaying, { dialect }, ["a"]);
    await Promise.all([host.command("activate"), host.next(), host.next()]);
    await Promise.all([host.verdict("fail", host.of("emit")[0].id), host.next(), host.next()]);
    const turns = ["sync", "emit", "sync", "done", "sync"];
    assert.deepEqual(typesOf(host), [...turns, ...turns]);
  });

  test(`a rejected row, or one that cannot be sent, is a dead letter in ${dialect}`, async () => {
    const heard = [];
    const host = await Host.start(Replaying, { dialect }, ["reject", new Set([1]), "a"], heard);
    await Promise.all(range(3).map(() => host.next()));
    const [rejected, bad, good] = host.of("emit");
    assert.deepEqual(host.rows, [["{", 12], ["Set(1) { 1 }"], ["a"]]);
    assert.deepEqual([rejected.reject, good.reject], ["not JSON", undefined]);
    assert.match(bad.reject, /field "word".*Set/);
    await host.verdict("ack", rejected.id);
    assert.deepEqual(heard, [["ack", "reject"]]);
  });
}

test("with no offer, a reject is an error report, and done is not said", async () => {
  const heard = [];
  const host = await Host.start(Replaying, { dialect: "storm" }, ["reject"], heard);
  await Promise.all([host.next(), host.next()]);
  assert.deepEqual(
    host.frames.map((frame) => frame.command),
    ["error", "sync", "sync"],
  );
  assert.deepEqual(heard, [["ack", "reject"]]);
});

test("a turn emits up to its count, in one series of serials for all tasks", async (t) => {
  t.mock.method(performance, "now", () => 0);
  const host = await Host.start(Replaying, { tasks: [3, 4] }, ["a", "b", "c"]);
  await Promise.all([host.next(2, 3), host.next(9, 4)]);
  assert.deepEqual(
    host.of("emit").map(({ task, id }) => [task, id]),
    [
      [3, 1],
      [3, 2],
      [4, 3],
      [4, 4],
      [4, 5],
    ],
  );
  assert.deepEqual(host.of("done"), [{ type: "done", task: 4 }]);
});

test("columns go out with ids, and acks come back together", async () => {
  const acked = [];
  class Numbers extends Spout {
    nextColumns(count) {
      this.emitColumns([range(count)], { ids: range(count, 100) });
    }
    ackMany(ids) {
      acked.push(ids);
      this.state.set("position", ids.at(-1));
    }
  }
  const host = await Host.start(Numbers);
  await host.next(4);
  await host.command("ack", { ranges: [1, 3, 4, 5] });
  assert.deepEqual([host.rows.flat(), acked], [range(4), [[100, 101, 103]]]);
  assert.deepEqual(host.stored, { position: 103 });
});

test("an error in a spout ends its process", async () => {
  class Broken extends Spout {
    async nextTuple() {
      throw new Error("no source");
    }
  }
  const host = await Host.start(Broken);
  await host.next();
  assert.match(host.of("exit")[0].reason, /no source/);
});

test("a bare id in place of options ends the spout, and no row leaves untracked", async () => {
  class Careless extends Spout {
    nextTuple() {
      this.emit(["a"], "id");
    }
  }
  const host = await Host.start(Careless);
  await host.command("activate");
  await host.next();
  assert.deepEqual(host.rows, []);
  assert.match(host.of("exit")[0].reason, /options go in an object/);
});
