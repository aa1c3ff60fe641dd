"""The job in transactions, with no framework, as the limit.

Arguments: brokers, source, target, count.
"""

import sys

from confluent_kafka import Consumer, Producer

brokers, source, target, count = sys.argv[1:]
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
        "transactional.id": target,
        "linger.ms": 100,
        "delivery.report.only.error": True,
    }
)
producer.init_transactions()
consumer.subscribe([source])
left = int(count)
while left > 0:
    if records := consumer.consume(min(left, 50_000), 0.1):
        producer.begin_transaction()
        for record in records:
            producer.produce(target, record.value().decode().upper(), record.key().decode())
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()  # raises if any record has failed
        left -= len(records)
consumer.close()
