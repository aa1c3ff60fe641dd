// Passes on where each record came from. A few take long, so acks come far out of order.
const { setTimeout: sleep } = require("node:timers/promises");
const { Bolt } = require("anybolt-client");

class Relay extends Bolt {
  autoAck = false;

  process(tuple) {
    const pass = () => {
      tuple.emit([`${tuple.get("partition")}:${tuple.get("offset")}`, tuple.get("value")]);
      tuple.ack();
    };
    if (tuple.get("offset") % 2500 === 2000) sleep(2000).then(pass);
    else pass();
  }
}

Relay.run();
