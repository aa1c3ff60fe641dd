"""The job on Quix Streams.

Arguments: brokers, source, target, count, guarantee, commit interval, commit every.
"""

import sys

from quixstreams import Application

brokers, source, target, count, guarantee, commit_interval, commit_every = sys.argv[1:]
app = Application(
    broker_address=brokers,
    consumer_group=target,
    auto_offset_reset="earliest",
    processing_guarantee=guarantee,
    commit_interval=float(commit_interval),
    commit_every=int(commit_every),
    auto_create_topics=False,
    loglevel="WARNING",
    consumer_poll_timeout=0.05,
    consumer_extra_config={
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 100,
        "enable.metrics.push": False,
    },
    producer_extra_config={"linger.ms": 100, "enable.metrics.push": False},
)
records = app.dataframe(app.topic(source, key_deserializer="str", value_deserializer="str"))
output = app.topic(target, key_serializer="str", value_serializer="str")
records.apply(str.upper).to_topic(output)
app.run(count=int(count), collect=False)
