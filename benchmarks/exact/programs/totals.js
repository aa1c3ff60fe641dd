"use strict";
// Each key's running total, kept in state in three ways. The argument picks a class.

const NONE = { n: 0, sum: 0 };

function integer({ key, amount }, state) {
  state.value = (state.value ?? 0) + amount;
  return [key, state.value];
}

function inPlace({ key, amount }, state) {
  const seen = (state.value ??= { n: 0, sum: 0, last: 0 });
  seen.n += 1;
  seen.sum += amount;
  seen.last = amount;
  return [key, seen.sum];
}

function anew({ key, amount }, state) {
  const seen = state.value ?? NONE;
  const sum = seen.sum + amount;
  state.value = { n: seen.n + 1, sum, last: amount };
  return [key, sum];
}

module.exports = { integer, inPlace, anew };

if (require.main === module) {
  const { Bolt } = require("anybolt-client");

  class Integer extends Bolt {
    process(tuple) {
      const key = tuple.get(0);
      const sum = (this.state.get(key) ?? 0) + tuple.get(1);
      this.state.set(key, sum);
      tuple.emit([key, sum]);
    }
  }

  class InPlace extends Bolt {
    process(tuple) {
      const key = tuple.get(0);
      const amount = tuple.get(1);
      let seen = this.state.get(key);
      if (seen === undefined) this.state.set(key, (seen = { n: 0, sum: 0, last: 0 }));
      seen.n += 1;
      seen.sum += amount;
      seen.last = amount;
      tuple.emit([key, seen.sum]);
    }
  }

  class Anew extends Bolt {
    process(tuple) {
      const key = tuple.get(0);
      const amount = tuple.get(1);
      const seen = this.state.get(key) ?? NONE;
      const sum = seen.sum + amount;
      this.state.set(key, { n: seen.n + 1, sum, last: amount });
      tuple.emit([key, sum]);
    }
  }

  ({ Integer, InPlace, Anew })[process.argv[2]].run();
}
