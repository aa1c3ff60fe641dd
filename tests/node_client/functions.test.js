"use strict";
// Functions as bolts: their arguments, results, errors, state and set-up.

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { ExtType, NeverRetry, Unavailable, registerCodec } = require("anybolt-client");
const { parametersOf } = require("../../clients/node/lib/parameters.js");
const { placed, serveFunction } = require("./function-host.js");
const { DIALECTS, EXTENDED, Host, boltOf, random, range, turns } = require("./host.js");

const BY_VALUE = { by: ["value"] };

async function run(fn, values, options) {
  const host = await serveFunction(fn, options);
  await (options?.input ? host.sendRows(values) : host.send(values));
  await host.settled();
  return host;
}

function assertRefused(host, pattern) {
  const [{ status, reason }] = host.of("exit");
  assert.equal(status, 78);
  assert.match(reason, pattern);
}

const kinds = (host) => host.of("fail").map(({ kind }) => kind);

describe("results", () => {
  for (const dialect of DIALECTS) {
    test(`a call gives one tuple, none or many, anchored to its input, in ${dialect}`, async () => {
      const results = [[1, 2], null, undefined, 0, new Set(["a", null]).values()];
      const host = await run(({ value }) => results[value], range(5), { dialect });
      assert.deepEqual(host.rows, [[[1, 2]], [0], ["a"], [null]]);
      assert.deepEqual(
        host.of("emit").flatMap(({ anchors }) => anchors),
        [1, 4, 5, 5],
      );
      assert.deepEqual(host.acked, range(5, 1));
    });
  }

  test("several fields come as an array, an object or a Map, and nothing else", async () => {
    const output = ["a", "__proto__"];
    const good = [
      [1, 2],
      { ["__proto__"]: 2, a: 1, more: 3 },
      new Map(output.map((it, i) => [it, i + 1])),
    ];
    const results = [...good, [1], { a: 1 }, "ab", [1, undefined], [1, new Date()]];
    const host = await run(({ value }) => results[value], range(8), { output });
    assert.deepEqual(host.rows, Array(3).fill([1, 2]));
    assert.deepEqual(kinds(host), Array(5).fill("never"));
    assert.match(host.of("fail")[1].reason, /no value for the field "__proto__"/);
  });

  test("with no fields a generator still runs, and its results are ignored", async () => {
    const seen = [];
    function* note({ value }) {
      yield Symbol();
      seen.push(value);
    }
    const host = await run(note, ["a"], { output: null });
    assert.deepEqual([seen, host.rows, host.acked], [["a"], [], [1]]);
  });

  test("a value is copied when it is yielded", async () => {
    function* grow() {
      for (const list = []; list.push(0) < 3;) yield list;
    }
    assert.deepEqual((await run(grow, [0])).rows, [[[0]], [[0, 0]]]);
  });

  test("the rows of one call are split over frames that fit", async () => {
    const host = await run(({ value }) => range(value).values(), [3, 900, 2], { limit: 2000 });
    assert.deepEqual(host.rows.flat(), [...range(3), ...range(900), ...range(2)]);
  });

  test("a slow function's results are sent before its batch ends", async () => {
    const sent = [];
    const host = await serveFunction(({ value }) => {
      sent.push(host.rows.length);
      for (const end = performance.now() + 25; performance.now() < end;);
      return value;
    });
    await host.send(range(3));
    assert.deepEqual(sent, [0, 1, 2]);
  });
});

describe("arguments", () => {
  test("only the columns that a pattern or the key names are decoded", async () => {
    class Costly {}
    let decoded = 0;
    registerCodec("costly", { type: Costly, encode: () => Buffer.of(0), decode: () => ++decoded });
    const conf = { "topology.serializations": { costly: 40 } };
    const options = { input: ["a", "b", "c"], by: ["c"], conf };
    const rows = [[1, new ExtType(40, Buffer.of(0)), "k"]];

    const some = await run(({ a }, state) => (state.value = a), rows, options);
    assert.deepEqual([some.stored, decoded], [{ k: 1 }, 0]);
    const all = await run(({ a, ...rest }) => [a, rest], rows, options);
    assert.deepEqual(all.rows, [[[1, { b: 1, c: "k" }]]]);
  });

  test("any name of a field stays data", async () => {
    const input = ["__proto__", "two words", '"}; throw 1; //\n', "0", "constructor"];
    const values = input.map((_, i) => ({ i }));
    const host = await run(
      (row) => input.map((it) => Object.hasOwn(row, it) && row[it]),
      [values],
      {
        input,
      },
    );
    assert.deepEqual(host.rows, [[values]]);
  });

  test("a pattern is read from any form of function, or not at all", () => {
    const firstOf = (source) => {
      const first = parametersOf((0, eval)(`(${source})`)).list[0];
      return first?.isClosed ? first.keys.map((it) => it.name + (it.hasDefault ? "?" : "")) : null;
    };
    for (const [source, expected] of [
      ["async function* f /* ( */ ({ a, // b,\n é: c, }) {}", ["a", "é"]],
      ["{ async *m({ 'x y': a, b: { c = 1 }, d = [1, '},'] } = {}) {} }.m", ["x y", "b", "d?"]],
      ["async ({ a = (x, y) => x }, state) => a", ["a?"]],
      ["row => f({ a })", null],
      ["async row => ({ a })", null],
      ["({ a, [key]: b }) => 0", null],
      ["({ a, 1e3: b }) => 0", null],
      ["({ a = /}/, b }) => 0", null],
      ["({ a = `${0}}`, b }) => 0", null],
      ["({ \\u0061 }) => 0", null],
      ["({ '\\x61': a }) => 0", null],
      ["function ({ a }) { return arguments[0].b; }", null],
      ["(({ a }) => 0).bind()", null],
      ["(...all) => 0", null],
    ]) {
      assert.deepEqual(firstOf(source), expected, source);
    }
  });

  test("a name that nothing provides ends the run at the start, with the nearest", async () => {
    const options = { input: ["ip", "page"], settings: { options: { limit: 1 } } };
    for (const [fn, pattern] of [
      [({ ip, pgae }) => [ip, pgae], /file.js:fn: `pgae` names no field of `source`.*mean `page`/],
      [({ pages = 1 }) => pages, /mean `page`/],
      [({ toString, ...rest }) => [toString, rest], /Choose from `ip`, `page`/],
      [(row, _, { limt }) => limt, /`limt` .* names no option.*mean `limit`/],
      [(row, { limit }) => limit, /\(row, _, { limit }\)/],
      [class {}, /is a class/],
      [({ pgae }) => pgae ?? "takes no other arguments", /mean `page`/],
      [({ pgae, ip = /,/ }) => [pgae, ip], /mean `page`/],
      [(page) => page, /write `{ page }`/],
      [({ ip }) => ip, /nothing takes the option `limit`/],
      [(row, _, { most = 5 }) => most, /nothing takes the option `limit`/],
    ]) {
      assertRefused(await serveFunction(fn, options), pattern);
    }
    const settings = { setup: "pool", options: { url: "", lang: "" } };
    for (const [pool, pattern] of [
      [({ ulr }) => ulr, /`ulr` in its set-up names no option/],
      [({ url }) => url, /nothing takes the option `lang`/],
    ]) {
      assertRefused(await serveFunction(() => 0, { settings, others: { pool } }), pattern);
    }
    const others = { locate() {} };
    assertRefused(await serveFunction(null, { name: "locat", others }), /mean `locate`/);
    assert.deepEqual((await run(({ absent = 7 }) => absent, [0])).rows, [[7]]);
  });
});

describe("errors", () => {
  test("a value that a generator returns is not dropped in silence", async () => {
    function* plain({ value }) {
      yield value;
      return value || undefined;
    }
    async function* later(row) {
      return yield* plain(row);
    }
    for (const fn of [plain, later]) {
      const host = await run(fn, [0, 1]);
      assert.deepEqual([host.rows, kinds(host)], [[[0]], ["never"]]);
    }
  });

  test("each has the kind that a class's would, whichever copy of the class it is of", async () => {
    const Copy = class NeverRetry extends Error {};
    const refused = Object.assign(new Error(), { code: "ECONNREFUSED" });
    const errors = [
      new Error(),
      new NeverRetry(),
      new (class extends Copy {})(),
      new Unavailable(),
    ];
    errors.push(refused, undefined, "text", Object.create(null));
    const host = await run(({ value }) => raise(errors[value]), range(8));
    const expected = ["retry", "never", "never", "unavailable", "unavailable"];
    assert.deepEqual(kinds(host), [...expected, "retry", "retry", "retry"]);
    assert.deepEqual(
      host
        .of("fail")
        .filter((it) => it.inferred)
        .map((it) => it.serial),
      [5],
    );
    assert.ok(host.of("fail").every(({ alone }) => alone));
  });

  test("the log has the user's frames and the input, once for each type", async (t) => {
    t.mock.method(performance, "now", () => 1);
    const parse = ({ value }) => (value ? JSON.parse(value) : value.length);
    const host = await run(parse, ["x".repeat(5000), "y", null]);
    const logged = host.of("error").map(({ msg }) => msg);
    assert.equal(logged.length, 2);
    assert.match(
      logged[0],
      /^SyntaxError.*at parse \(.*functions.test.js:\d+.*input { value: 'xxx/s,
    );
    assert.doesNotMatch(logged[0], /clients.node.lib|node:|x{600}/);
  });
});

function raise(error) {
  throw error;
}

describe("state", () => {
  const count = (row, state) => (state.value = (state.value ?? 0) + 1);

  for (const dialect of EXTENDED) {
    test(`a cell goes on from what a class stored under its key, in ${dialect}`, async () => {
      const restored = [{ keys: [["b", 1]], values: [10] }];
      const options = { dialect, input: ["n", "k"], by: ["k", "n"], restored };
      const host = await run(
        count,
        [
          [1, "b"],
          [2, "b"],
          [{}, "b"],
          [1, "b"],
        ],
        options,
      );
      assert.deepEqual(host.rows.flat(), [11, 1, 12]);
      assert.deepEqual([host.stored, kinds(host)], [{ "b,1": 12, "b,2": 1 }, ["never"]]);
      assert.deepEqual(
        host.steps.flatMap(({ inputs }) => inputs),
        [1, 2, 4],
      );
    });
  }

  test("NaN is no key", async () => {
    assert.deepEqual(kinds(await run(count, [NaN, [NaN], null], BY_VALUE)), ["never", "never"]);
  });

  test("a change in place is saved, unless the call, its result or its value fails", async () => {
    function collect({ n }, state) {
      (state.value ??= []).push(n === 3 ? new Date() : n);
      if (n === 1) throw new Error();
      if (n === 5) state.total = 1;
      return n === 2 ? new Date() : n === 3 ? 0 : state.value;
    }
    const rows = range(6).map((n) => ["k", n]);
    const host = await run(collect, rows, { input: ["k", "n"], by: ["k"] });
    assert.deepEqual([host.rows, host.stored], [[[[0]], [[0, 4]]], { k: [0, 4] }]);
    assert.deepEqual(kinds(host), ["retry", "never", "never", "retry"]);
  });

  test("an expiry holds through later values, until it is changed or the cell cleared", async (t) => {
    let secs = 1000;
    t.mock.method(Date, "now", () => 1000 * secs);
    let act;
    const host = await serveFunction((row, state) => (act(state), state.value ?? "none"), BY_VALUE);
    async function after(wait, action = () => {}) {
      [secs, act] = [secs + wait, action];
      await host.send(["k"]);
      return [host.rows.at(-1)[0], host.of("state").at(-1).expires?.[0]];
    }
    assert.deepEqual(await after(0, (it) => (it.expire(10), (it.value = 1))), [1, 1010]);
    assert.deepEqual(await after(9, (it) => it.value++), [2, 1010]);
    assert.equal((await after(1))[0], "none");
    assert.deepEqual(await after(0, (it) => (it.value = 3)), [3, undefined]);
    assert.deepEqual(await after(0, (it) => it.expire(5)), [3, 1015]);
    assert.deepEqual(await after(0, (it) => it.expire(null)), [3, undefined]);
    await after(0, (it) => it.expire(5));
    assert.deepEqual(await after(0, (it) => (it.clear(), (it.value = 4))), [4, undefined]);
    await after(0, (it) => (it.value = null));
    assert.deepEqual(host.stored, {});
    await after(0, (it) => ((it.value = 5), it.expire(-1)));
    assert.equal((await after(0))[0], "none");
    await after(0, (it) => it.expire(NaN));
    assert.match(host.of("fail")[0].reason, /finite number of seconds/);
  });

  test("without `state:` cells are in memory, unless a restart would lose them unseen", async () => {
    const options = { ...BY_VALUE, state: false };
    const host = await run(count, ["a", "a"], options);
    assert.deepEqual([host.rows.flat(), host.of("state")], [[1, 2], []]);
    const stateless = await run(count, ["a"], { ...options, settings: { stateless: true } });
    assertRefused(stateless, /Add `state: DIRECTORY`.*`stateless: false`/);
  });

  test("state with no key, or after its call, ends the run", async () => {
    assertRefused(await run(count, ["a"]), /`grouping: fields`/);
    let kept;
    const host = await run((row, state) => void (kept = state), ["a"], BY_VALUE);
    kept.value = 1;
    assertRefused(host, /after its call had ended/);
  });
});

describe("set-up", () => {
  const log = [];
  const setups = {
    plain: ({ size }) => (log.push("open"), size + 1),
    promised: async (options) => setups.plain(options),
    *yielding(options) {
      yield setups.plain(options);
      log.push("close");
    },
    async *both(options) {
      yield* setups.yielding(options);
    },
  };

  for (const [form, pool] of Object.entries(setups)) {
    test(`a ${form} one runs once for all tasks`, async () => {
      log.length = 0;
      const settings = { setup: "pool", options: { size: 1 } };
      const fn = (row, _, { pool, size, signal }) => [pool, size, signal.aborted];
      const host = await run(fn, [0], { settings, others: { pool }, tasks: [3, 4] });
      assert.deepEqual([host.rows, log], [[[[2, 1, false]]], ["open"]]);
      await host.system("cleanup");
      assert.deepEqual(log.slice(1), ["yielding", "both"].includes(form) ? ["close"] : []);
    });
  }

  test("an error in it ends the process, and a missing one the run", async () => {
    const others = { pool: () => raise(new Error("no database")) };
    const host = await serveFunction(() => 0, { settings: { setup: "pool" }, others });
    assert.equal(host.of("exit")[0].status, 1);
    assert.match(host.of("exit")[0].reason, /no database/);
    assertRefused(await serveFunction(() => 0, { settings: { setup: "pol" }, others }), /`pool`/);
  });
});

describe("a function and the equal class", () => {
  /** Changes a key's list, and gives rows. `fault` says where it goes wrong. */
  function* work({ key, n, fault }, cell) {
    if (fault === 1) throw new Error("early");
    if (n % 7 === 0) cell.clear();
    else if (n % 3 === 0) cell.value = [n];
    else if (n % 5 > 0) (cell.value ??= []).push(n);
    for (let i = 0; i < n % 4; i++) yield [key, cell.value ?? null];
    if (fault === 2) throw new NeverRetry("late");
    if (fault === 3) yield [key, Symbol()];
    if (fault === 4) throw new Unavailable("down");
  }
  const last = (rows) => [...rows].at(-1);
  /** Each has the function, and what its class emits of the rows. */
  const forms = (below) => ({
    plain: [(row, cell) => last(work(row, cell)), (rows) => [last(rows)].filter(Boolean)],
    generator: [work],
    "async generator": [
      async function* (row, cell) {
        for (const each of work(row, cell)) {
          yield each;
          await turns(below(3));
        }
      },
    ],
    "sometimes a promise": [
      (row, cell) => (below(9) ? work(row, cell) : turns(below(4)).then(() => work(row, cell))),
    ],
  });
  const classOf = (pick = (rows) => rows) =>
    boltOf({
      process(tuple) {
        const [{ state }, row] = [this, tuple.toObject()];
        const cell = {
          clear: () => state.delete(row.key),
          get value() {
            return state.get(row.key);
          },
          set value(value) {
            state.set(row.key, value);
          },
        };
        for (const each of pick(work(row, cell))) tuple.emit(each);
      },
    });

  /** What a host would make of it all, once the rules for steps are checked. */
  function outcome(host) {
    const failed = new Set(host.failed);
    const [named, acked] = [new Set(), new Set()];
    for (const { type, inputs, serial, anchors } of host.events) {
      if (type === "ack") acked.add(serial);
      for (const input of (type === "step" ? inputs : anchors) ?? []) {
        assert.ok(!acked.has(input));
        if (type === "step") named.add(input);
      }
    }
    assert.ok(![...failed].some((serial) => named.has(serial)));
    return {
      rows: host
        .of("emit")
        .filter((it) => !failed.has(it.anchors[0]))
        .map((it) => [it.anchors, it.values]),
      stored: host.stored,
      fails: Object.fromEntries(
        host.of("fail").map((it) => [it.serial, [it.kind, it.alone, it.reason]]),
      ),
      acked,
    };
  }

  for (const form of Object.keys(forms())) {
    test(`agree on output, state and fails: ${form}`, async () => {
      for (let seed = 1; seed <= 12; seed++) {
        const below = random(seed);
        const [fn, pick] = forms(below)[form];
        const options = { input: ["key", "n", "fault"], output: ["key", "list"], by: ["key"] };
        Object.assign(options, { dialect: EXTENDED[seed % 3], settings: { concurrency: seed } });
        const hosts = [
          await serveFunction(fn, options),
          await Host.start(classOf(pick), placed(options)),
        ];
        for (let batch = 0; batch < 6; batch++) {
          const rows = range(1 + below(30)).map(() => [`k${below(6)}`, below(100), below(16)]);
          for (const host of hosts) await host.sendRows(rows);
        }
        for (const host of hosts) await host.settled();
        const [own] = hosts;
        assert.deepEqual(outcome(own), outcome(hosts[1]), `seed ${seed}`);
        assert.equal(outcome(own).rows.length, own.rows.length);
        assert.deepEqual(
          own.steps.flatMap((step) => step.inputs),
          own.acked,
        );
      }
    });
  }
});
