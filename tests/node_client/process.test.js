"use strict";
// Real child processes, on pipes and on ZeroMQ.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { text } = require("node:stream/consumers");
const { test } = require("node:test");
const zmq = require("zeromq");
const { DIALECTS, Host, range } = require("./host.js");

const REPO = path.resolve(__dirname, "../..");
const ECHO = `
  const { Bolt } = require("anybolt-client");
  (class extends Bolt { process(tuple) { tuple.emit(tuple.values); } }).run();`;

function scratch(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "anybolt-"));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

/** Node gives a child sockets, and hosts give it pipes, so those come from `cat`. */
function launch(t, source, { pipes = true, env, cwd = REPO, flags = [] } = {}) {
  const node = [process.execPath, ...flags, "-e", source];
  const script = pipes ? 'exec "$@" < <(cat) > >(cat) 2> >(cat >&2)' : 'exec "$@"';
  const child = spawn("bash", ["-c", script, "-", ...node], {
    cwd,
    env: { ...process.env, ...env },
  });
  const ended = Promise.all([once(child, "exit"), text(child.stderr)]);
  child.on("exit", () => child.stdin.destroy());
  t.after(() => child.kill("SIGKILL"));
  return { child, ended: ended.then(([[status], stderr]) => ({ status, stderr })) };
}

async function overStdio(t, source, options = {}) {
  const host = new Host(options);
  const env = { ANYBOLT_DIALECT: host.dialect === "msgpack" ? "msgpack" : "", ...options.env };
  const { child, ended } = launch(t, source, { ...options, env });
  host.write = (bytes) => child.stdin.write(bytes);
  child.stdout.on("data", (bytes) => host.feed(bytes));
  await host.greet();
  return { host, child, ended, stop: () => (child.stdin.end(), ended) };
}

for (const dialect of DIALECTS) {
  test(`nothing that is printed reaches the wire in ${dialect}`, async (t) => {
    const source = `
      const { Bolt } = require("anybolt-client");
      console.log("early");
      (class extends Bolt {
        process(tuple) {
          console.log("console");
          process.stdout.write("stream\\n");
          require("fs").writeSync(1, "raw\\n");
          require("child_process").execSync("cat; echo child", { stdio: "inherit" });
          tuple.emit(tuple.values);
        }
      }).run();`;
    const pidDir = scratch(t);
    const { host, child, stop } = await overStdio(t, source, { dialect, pidDir });
    const large = "x".repeat(3 << 20);
    await host.send([large]);
    assert.ok(host.rows[0][0] === large);
    assert.deepEqual([host.reply.pid, fs.readdirSync(pidDir)], [child.pid, [`${child.pid}`]]);
    assert.deepEqual(await stop(), { status: 0, stderr: "early\nconsole\nstream\nraw\nchild\n" });
  });
}

test("an ES module works, on sockets too", async (t) => {
  const source = `
    import { Bolt } from "anybolt-client";
    console.log("early");
    (class extends Bolt { process(tuple) { console.log("hi"); tuple.emit(tuple.values); } }).run();`;
  const options = { pipes: false, flags: ["--input-type=module"], env: { ANYBOLT_STDIO: "1" } };
  const { host, stop } = await overStdio(t, source, options);
  await host.send(["x".repeat(3 << 20)]);
  assert.deepEqual([host.acked, await stop()], [[1], { status: 0, stderr: "early\nhi\n" }]);
});

test("with no offer, it needs no other package", async (t) => {
  const cwd = scratch(t);
  const copy = path.join(cwd, "node_modules/anybolt-client");
  fs.cpSync(path.join(REPO, "clients/node"), copy, { recursive: true });
  const { host, stop } = await overStdio(t, ECHO, {
    dialect: "storm",
    cwd,
    env: { NODE_PATH: "" },
  });
  await host.send([2n ** 70n]);
  assert.deepEqual([host.rows, await stop()], [[[2n ** 70n]], { status: 0, stderr: "" }]);
});

test("it exits when its input ends, though a call hangs and a timer runs", async (t) => {
  const source = `
    (class extends require("anybolt-client").Bolt {
      process(tuple) { tuple.emit(["in"]); return new Promise(() => setInterval(() => {}, 10)); }
    }).run();`;
  const { host, stop } = await overStdio(t, source);
  host.send(["a"]);
  await host.until(() => host.rows.length);
  assert.deepEqual([(await stop()).status, host.acked], [0, []]);
});

test("abortRun exits with status 78 and its reason", async (t) => {
  const source = ECHO.replace("tuple.emit(tuple.values)", 'this.abortRun("bad option")');
  const { host, ended } = await overStdio(t, source);
  host.send(["a"]);
  assert.deepEqual(await ended, { status: 78, stderr: "bad option\n" });
});

async function overZmq(t, router, env, options) {
  t.after(() => router.closed || router.close());
  const { ended } = launch(t, ECHO, { env: { ...env, ANYBOLT_ENDPOINT: router.lastEndpoint } });
  const [peer, hello] = await router.receive();
  assert.equal(`${hello}`, "hello");
  const host = new Host(options);
  let sending = Promise.resolve();
  host.write = (bytes) => (sending = sending.then(() => router.send([peer, bytes])));
  (async () => {
    for await (const [, bytes] of router) host.feed(bytes);
  })();
  await host.greet();
  return { host, ended };
}

async function curveRouter(t, serverKeyForClient) {
  const [server, client] = [zmq.curveKeyPair(), zmq.curveKeyPair()];
  const router = new zmq.Router({ curveServer: true, curveSecretKey: server.secretKey, linger: 0 });
  await router.bind("tcp://127.0.0.1:*");
  const file = path.join(scratch(t), "key.json");
  const keys = { public: client.publicKey, secret: client.secretKey };
  fs.writeFileSync(
    file,
    JSON.stringify({ ...keys, server: serverKeyForClient ?? server.publicKey }),
  );
  return { router, env: { ANYBOLT_KEY_FILE: file } };
}

for (const dialect of ["batch", "storm"]) {
  test(`ZeroMQ carries ${dialect} whole, until an empty message`, async (t) => {
    const router = new zmq.Router({ linger: 0, receiveHighWaterMark: 1, sendHighWaterMark: 0 });
    await router.bind(`ipc://${scratch(t)}/socket`);
    const { host, ended } = await overZmq(t, router, {}, { dialect });
    const values = range(40).map((i) => `${i}`.padEnd(200_000));
    await Promise.all(values.map((value) => host.send([value])));
    assert.ok(values.every((value, i) => host.rows[i][0] === value));
    host.write(Buffer.alloc(0));
    assert.deepEqual(await ended, { status: 0, stderr: "" });
  });
}

test("a host that does not read holds back a timer, and losing it ends the process", async (t) => {
  const router = new zmq.Router({ linger: 0, receiveHighWaterMark: 1 });
  t.after(() => router.closed || router.close());
  await router.bind(`ipc://${scratch(t)}/socket`);
  // Says, once the queues are full, whether the write went to sleep.
  const source = `
    const { ZmqLink } = require(${JSON.stringify(`${REPO}/clients/node/lib/zmq.js`)});
    const link = new ZmqLink(process.env.ANYBOLT_ENDPOINT);
    link.start(() => {}, () => process.exit(0));
    const { wait } = Atomics;
    let blocked = false;
    Atomics.wait = (...given) => ((blocked = true), wait(...given));
    setInterval(() => {
      link.write(Buffer.alloc(1 << 20));
      if (link.backlog) console.log(blocked);
    });`;
  const { child, ended } = launch(t, source, { env: { ANYBOLT_ENDPOINT: router.lastEndpoint } });
  assert.match(`${await once(child.stdout, "data")}`, /^true/);
  router.close();
  assert.deepEqual(await ended, { status: 0, stderr: "" });
});

test("TCP works with CURVE, and losing the connection ends the process", async (t) => {
  const { router, env } = await curveRouter(t);
  const { host, ended } = await overZmq(t, router, env);
  await host.send(["a"]);
  router.close();
  assert.deepEqual([host.rows, await ended], [[["a"]], { status: 0, stderr: "" }]);
});

test("TCP is refused with no key, and with the wrong one", async (t) => {
  const { router, env } = await curveRouter(t, zmq.curveKeyPair().publicKey);
  t.after(() => router.close());
  const ANYBOLT_ENDPOINT = router.lastEndpoint;
  const keyless = await launch(t, ECHO, { env: { ANYBOLT_ENDPOINT } }).ended;
  const wrong = await launch(t, ECHO, { env: { ANYBOLT_ENDPOINT, ...env } }).ended;
  assert.deepEqual([keyless.status, wrong.status], [1, 1]);
  assert.match(keyless.stderr, /needs CURVE/);
  assert.match(wrong.stderr, /check the keys/);
});
