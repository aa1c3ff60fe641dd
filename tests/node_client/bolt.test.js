"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { Bolt, NeverRetry, Unavailable } = require("anybolt-client");
const { DIALECTS, EXTENDED, Host, boltOf, range } = require("./host.js");

const split = {
  process(tuple) {
    for (const word of tuple.get("value").split(" ")) tuple.emit([word]);
  },
};
const lineage = (host) => host.of("emit").map(({ values, anchors }) => [...values, anchors]);

for (const dialect of DIALECTS) {
  const start = (hooks) => Host.start(boltOf(hooks), { dialect });

  describe(`a bolt in ${dialect}`, () => {
    test("anchors, and acks after its emits", async () => {
      const host = await start(split);
      await host.send(["a b", "c"]);
      assert.deepEqual(lineage(host), [
        ["a", [1]],
        ["b", [1]],
        ["c", [2]],
      ]);
      assert.deepEqual(host.acked, [1, 2]);
      assert.ok(host.events.indexOf(host.of("emit")[2]) < host.events.indexOf(host.of("ack")[1]));
    });

    test("sees its tuple by name and by position", async () => {
      let seen;
      const host = await start({ process: (tuple) => (seen = tuple) });
      await host.send([[1]]);
      const { component, stream, task, values } = seen;
      assert.deepEqual([component, stream, task, values], ["source", "default", 2, [[1]]]);
      assert.deepEqual([seen.get(0), seen.toObject()], [[1], { value: [1] }]);
      assert.deepEqual(JSON.parse(JSON.stringify(seen)), { component, stream, values });
      assert.throws(() => seen.get("valeu"), /no field "valeu"; it has \["value"\]/);
    });

    test("fails only the input that threw, and reports why", async () => {
      const host = await start(split);
      await host.send(["a", 5, "b"]);
      assert.deepEqual([host.acked, host.failed], [[1, 3], [2]]);
      assert.match(host.of("error")[0].msg, /TypeError/);
    });

    test("keeps the first verdict", async () => {
      const host = await start({
        process(tuple) {
          for (const verdict of tuple.get(0)) tuple[verdict]();
        },
      });
      await host.send([["fail", "ack"], ["ack", "fail", "ack"], ["fail"], ["ack", "throws"]]);
      assert.deepEqual(
        [host.acked, host.failed],
        [
          [2, 4],
          [1, 3],
        ],
      );
      assert.equal(host.of("error").length, 1);
    });

    test("holds tuples until a tick, and anchors to them all", async () => {
      const held = [];
      const host = await start({
        autoAck: false,
        process: (tuple) => held.push(tuple),
        processTick(tick) {
          this.emit([tick.get(0)], { anchors: [...held, tick] });
          this.ack([...held, tick]);
        },
      });
      await host.send(["a"]);
      await host.send(["b", "c"]);
      assert.deepEqual(host.acked, []);
      await host.system("tick");
      assert.deepEqual([lineage(host), host.acked], [[[5, [1, 2, 3]]], [1, 2, 3]]);
      assert.equal(host.of("tick acked").length, dialect === "batch" ? 0 : 1);
    });

    test("never anchors to a settled tuple", async () => {
      const host = await start({ process: (tuple) => [tuple.ack(), tuple.emit(["late"])] });
      await host.send(["a", "b"]);
      assert.deepEqual(lineage(host), [
        ["late", []],
        ["late", []],
      ]);
      assert.equal(host.of("log").length, 1);
    });

    test("can emit unanchored", async () => {
      const host = await start({
        autoAnchor: false,
        process(tuple) {
          this.emit(["bolt"]);
          tuple.emit(["tuple"]);
          tuple.emit(["none"], { anchors: [] });
        },
      });
      await host.send(["a"]);
      assert.deepEqual(lineage(host), [
        ["bolt", []],
        ["tuple", [1]],
        ["none", []],
      ]);
    });

    test("keeps the order of streams that reach the same task", async () => {
      const host = await start({
        process(tuple) {
          tuple.emit([tuple.get(0)]);
          tuple.emit([tuple.get(0), 1], { stream: "pairs" });
        },
      });
      await host.send(["a", "b"]);
      assert.deepEqual(host.rows, [["a"], ["a", 1], ["b"], ["b", 1]]);
    });

    test("gets task ids, and keeps what came before them", async () => {
      const host = await start({
        async process(tuple) {
          if (tuple.get(0) !== "ask") return tuple.emit(["later"]);
          const direct = await tuple.emit(["direct"], { directTask: 7, needTaskIds: true });
          tuple.emit([[direct, await tuple.emit(["asked"], { needTaskIds: true })]]);
        },
      });
      host.send(["ask"]);
      await host.until(() => host.rows.length === 2);
      const sent = host.send(["other"]);
      host.taskIds([4, 5]);
      await sent;
      assert.deepEqual(host.rows, [["direct"], ["asked"], [[[7], [4, 5]]], ["later"]]);
      assert.deepEqual(
        host.of("emit").map((emit) => [emit.direct, Boolean(emit.need_task_ids)]),
        [
          [7, false],
          [undefined, true],
          [undefined, false],
          [undefined, false],
        ],
      );
    });

    test("sends a value as it was when emitted", async () => {
      const host = await start({
        process(tuple) {
          const row = [{ list: [1] }];
          tuple.emit(row);
          row[0].list.push(2);
          row[0] = null;
        },
      });
      await host.send(["a"]);
      assert.deepEqual(host.rows, [[{ list: [1] }]]);
    });

    test("logs, and reports metrics", async () => {
      const host = await start({
        initialize(conf, context) {
          this.conf = conf;
          this.logger.warn("%s of %s", this.taskId, context.componentid);
          this.log('"\nend\n\ud800');
          this.reportMetric("seen", { count: 2 });
        },
        process() {},
      });
      await host.system("heartbeat");
      const logs = host.of("log").map(({ msg, level }) => [msg, level]);
      assert.deepEqual(logs, [
        ["3 of subject", 3],
        ['"\nend\n\ufffd', 2],
      ]);
      assert.deepEqual(host.of("metrics")[0].params, { count: 2 });
    });

    test("anchors and acks for its coordination hooks, whatever its settings", async () => {
      const aborted = [];
      const host = await start({
        autoAck: false,
        autoAnchor: false,
        process() {},
        finishRequest(id) {
          this.emit([id]);
        },
        abortRequest: (id) => aborted.push(id),
      });
      await host.send(["one"], { comp: "__system", stream: "__finish" });
      await host.send(["two"], { comp: "__system", stream: "__abort" });
      assert.deepEqual([lineage(host), aborted, host.acked], [[["one", [1]]], ["two"], [1, 2]]);
    });

    test("exits when set-up fails", async () => {
      const host = await start({ ...split, initialize: () => Promise.reject(new Error("no db")) });
      await host.until(() => host.of("exit").length);
      assert.equal(host.of("exit")[0].status, 1);
      assert.match(host.of("exit")[0].reason, /no db/);
    });
  });
}

for (const dialect of EXTENDED) {
  test(`a fail has its kind and reason in ${dialect}`, async () => {
    const errors = [new Error("a"), new NeverRetry("b"), new Unavailable("c"), undefined];
    const process = (tuple) => Promise.reject(errors[tuple.get(0)]);
    const host = await Host.start(boltOf({ process }), { dialect });
    await host.send(range(4));
    assert.deepEqual(
      host.of("fail").map(({ kind, reason, alone }) => [kind, reason, alone]),
      [
        ["retry", "Error: a", true],
        ["never", "NeverRetry: b", true],
        ["unavailable", "Unavailable: c", true],
        ["retry", "undefined was thrown", true],
      ],
    );
  });

  test(`flush and cleanup are awaited before their syncs in ${dialect}`, async () => {
    async function emitLater(word) {
      await new Promise(setImmediate);
      this.emit([word]);
    }
    const hooks = {
      autoAck: false,
      process: (tuple) => tuple.extend(),
      flush() {
        return emitLater.call(this, "flush");
      },
      cleanup() {
        return emitLater.call(this, "cleanup");
      },
    };
    const host = await Host.start(boltOf(hooks), { dialect });
    await host.send(["a"]);
    await host.system("flush");
    await host.system("cleanup");
    const types = host.events.slice(2).map((event) => event.type);
    assert.deepEqual(types, ["extend", "sync", "emit", "sync", "emit", "sync"]);
  });
}

test("with no offer, nothing of the extensions is sent", async () => {
  const process = (tuple) => [tuple.extend(), tuple.fail("why", { kind: "never" })];
  const host = await Host.start(boltOf({ process }), { dialect: "storm" });
  await host.send(["a"]);
  assert.deepEqual(host.reply, { pid: globalThis.process.pid });
  assert.deepEqual(host.frames, [{ command: "fail", id: "t1" }, { command: "sync" }]);
});

test("without autoFail, an error ends the process", async () => {
  const host = await Host.start(boltOf({ ...split, autoFail: false }));
  await host.send([5]);
  assert.deepEqual([host.of("exit")[0].status, host.acked], [1, []]);
});

test("a class that could only ack and drop its input is refused", async () => {
  await assert.rejects(Host.start(boltOf({})), /needs a method process or processColumns/);
  await assert.rejects(Host.start(boltOf({ *process() {} })), /generator/);
});

describe("the batch dialect", () => {
  test("gives each task its own instance", async () => {
    class Count extends Bolt {
      #total;
      constructor(from) {
        super();
        this.#total = from;
      }
      process() {
        this.emit([this.taskId, ++this.#total], { stream: "pairs" });
      }
    }
    const host = await Host.start(Count, { tasks: [3, 4] }, 10);
    await Promise.all([3, 4, 3].map((task) => host.send(["a"], { task })));
    assert.deepEqual(
      host.of("emit").map(({ task, values }) => [task, ...values]),
      [
        [3, 3, 11],
        [4, 4, 11],
        [3, 3, 12],
      ],
    );
  });

  test("gathers rows by stream, and verdicts in ranges", async (t) => {
    t.mock.method(performance, "now", () => 0);
    const host = await Host.start(
      boltOf({
        process(tuple) {
          split.process(tuple);
          tuple.emit(["x"], { stream: "side" });
        },
      }),
    );
    const [writes, frames] = [host.writes, host.frames.length];
    await Promise.all([host.send(["a b", "c d e"]), host.send(["f"])]);
    const [words, side, ack, sync, ...rest] = host.frames.slice(frames);
    assert.deepEqual([words.count, words.parents, words.sizes], [6, undefined, undefined]);
    assert.deepEqual([side.count, side.repeats], [3, undefined]);
    assert.deepEqual([ack.ranges, sync.count, rest], [[1, 4], 2, []]);
    assert.equal(host.writes, writes + 1);
  });

  test("sends results as it goes when a batch is slow", async (t) => {
    let now = 0;
    t.mock.method(performance, "now", () => now);
    const ackedBefore = [];
    const process = () => [ackedBefore.push(host.acked.length), (now += 50)];
    const host = await Host.start(boltOf({ process }));
    await host.send(range(4));
    assert.deepEqual(ackedBefore, [0, 1, 2, 3]);
  });

  test("lets a bolt emit roots, and hear of them", async () => {
    const heard = [];
    const host = await Host.start(
      boltOf({
        process: (tuple) => tuple.emit(tuple.values, { id: { key: tuple.get(0) } }),
        emitAcked: (id) => heard.push(id),
        emitFailed: (id, reason) => heard.push([id, reason]),
      }),
    );
    await host.send(["a", "b"]);
    assert.deepEqual(lineage(host), [
      ["a", []],
      ["b", []],
    ]);
    await host.verdict("ack", 2);
    await host.verdict("fail", 1);
    assert.deepEqual(heard, [{ key: "b" }, [{ key: "a" }, "why"]]);
  });
});
