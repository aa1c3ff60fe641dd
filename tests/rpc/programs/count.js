// As count.py.
const { Bolt } = require("anybolt-client");

class Count extends Bolt {
  counts = new Map();

  process({ values: [request, order] }) {
    if (order === "crash") process.kill(process.pid, "SIGKILL");
    if (order === "fail") throw new Error("told to fail");
    const count = order === "census" ? this.counts.size : (this.counts.get(request) ?? 0) + 1;
    this.counts.set(request, count);
  }

  finishRequest(request) {
    this.emit([request, this.counts.get(request) ?? 0]);
    this.counts.delete(request);
  }

  abortRequest(request) {
    this.counts.delete(request);
  }
}

Count.run();
