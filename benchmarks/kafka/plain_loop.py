"""The job with no framework, as the limit. Arguments: brokers, source, target, count."""

import sys

from confluent_kafka import Consumer, Producer

brokers, source, target, count = sys.argv[1:]
errors = []
consumer = Consumer(
    {
        "bootstrap.servers": brokers,
        "group.id": target,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 100,
    }
)
producer = Producer(
    {
        "bootstrap.servers": brokers,
        "enable.idempotence": True,
        "linger.ms": 100,
        "delivery.report.only.error": True,
        "on_delivery": lambda error, record: errors.append(error),
    }
)
consumer.subscribe([source])
left = int(count)
while left > 0:
    if records := consumer.consume(min(left, 20_000), 0.1):
        for record in records:
            producer.produce(target, record.value().decode().upper(), record.key().decode())
        producer.flush()
        if errors:
            sys.exit(str(errors[0]))
        left -= len(records)
        consumer.commit(asynchronous=True)
consumer.close()  # waits for the commits
