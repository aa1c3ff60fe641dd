"use strict";

const assert = require("node:assert/strict");
const { once } = require("node:events");
const net = require("node:net");
const { test } = require("node:test");
const { NeverRetry, Unavailable } = require("anybolt-client");
const { EXTENDED, Host, boltOf } = require("./host.js");

const coded = (code, keys) => Object.assign(new Error(code), { code }, keys);

async function verdictOn(process, options) {
  const host = await Host.start(boltOf({ process }), options);
  await host.send([0]);
  const [{ kind, inferred }] = host.of("fail");
  return inferred ? `${kind}?` : kind;
}

test("a failed connection is a guess at an outage, and nothing else is", async () => {
  const cycle = new Error("a");
  cycle.cause = new Error("b", { cause: cycle });
  const codes = ["ECONNREFUSED", "ECONNRESET", "ETIMEDOUT", "ENOTFOUND", "EAI_AGAIN"];
  for (const [error, expected] of [
    ...[...codes, "EHOSTUNREACH"].map((code) => [coded(code), "unavailable?"]),
    [new TypeError("fetch failed", { cause: coded("UND_ERR_CONNECT_TIMEOUT") }), "unavailable?"],
    [new AggregateError([new Error("a"), coded("ECONNREFUSED")]), "unavailable?"],
    [new DOMException("too slow", "TimeoutError"), "unavailable?"],
    [new Unavailable("down", { cause: coded("ECONNREFUSED") }), "unavailable"],
    [new NeverRetry("bad address", { cause: coded("ENOTFOUND") }), "never"],
    [coded("ETIMEDOUT", { syscall: "spawnSync convert" }), "retry"],
    [new DOMException("cancelled", "AbortError"), "retry"],
    [coded("57P03", { severity: "FATAL" }), "unavailable?"],
    [coded("23505", { severity: "ERROR" }), "retry"],
    [coded("ENOENT"), "retry"],
    [cycle, "retry"],
    ["ECONNREFUSED", "retry"],
  ]) {
    assert.equal(await verdictOn(() => Promise.reject(error)), expected, String(error));
  }
});

test("a kind that user code gives stands", async () => {
  const error = coded("ECONNRESET");
  assert.equal(await verdictOn((tuple) => tuple.fail(error)), "unavailable?");
  assert.equal(await verdictOn((tuple) => tuple.fail(error, { kind: "retry" })), "retry");
});

test("fetch from a server that hangs up is such a guess, in every dialect", async (t) => {
  const server = net.createServer((socket) => socket.once("data", () => socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const process = () => fetch(`http://127.0.0.1:${server.address().port}/`);
  for (const dialect of EXTENDED) {
    assert.equal(await verdictOn(process, { dialect }), "unavailable?");
  }
});
