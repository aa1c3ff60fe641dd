// Adds up the partial counts of a request.
const { Bolt } = require("anybolt-client");

class Total extends Bolt {
  totals = new Map();

  process(tuple) {
    const request = tuple.get("request");
    this.totals.set(request, (this.totals.get(request) ?? 0) + tuple.get("count"));
  }

  finishRequest(request) {
    this.emit([request, this.totals.get(request) ?? 0]);
    this.totals.delete(request);
  }

  abortRequest(request) {
    this.totals.delete(request);
  }
}

Total.run();
