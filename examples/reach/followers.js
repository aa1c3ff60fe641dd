// Who follows a sharer.
const { Bolt } = require("anybolt-client");

const followers = new Map(Object.entries(require("./network.json").followers));

class Followers extends Bolt {
  process(tuple) {
    for (const follower of followers.get(tuple.get("sharer")) ?? []) {
      tuple.emit([tuple.get("request"), follower]);
    }
  }
}

Followers.run();
