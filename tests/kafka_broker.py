"""A real Apache Kafka broker, from Maven Central, that listens on loopback alone.

Tests that use it are `external`. Run this file to install it into .cache/.
"""

import socket
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
)

from anybolt_bridge.guardian import Guardian
from support import start_server, wait_until
from third_party import _installed, _run

KAFKA_VERSION = "4.1.2"
SASL_USER, SASL_PASSWORD = "tester", "open-sesame-4711"

_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>anybolt</groupId><artifactId>broker</artifactId><version>0</version>
<dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
<version>{KAFKA_VERSION}</version></dependency>
</dependencies></project>
"""
_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"


def kafka_jars():
    def install(folder):
        (folder / "pom.xml").write_text(_POM)
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=."]
        _run("mvn", "--batch-mode", "--quiet", *copy, cwd=folder)

    return _installed(f"kafka-{KAFKA_VERSION}", install)


def _free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def make_certificate(folder):
    """A self-signed certificate for 127.0.0.1, and a file with both it and its key."""
    key, certificate, both = (folder / f"{name}.pem" for name in ("key", "certificate", "both"))
    _run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    )
    both.write_text(key.read_text() + certificate.read_text())
    return certificate, both


class Broker:
    """`with Broker(folder) as broker:` runs one node in KRaft mode, with its data in `folder`.

    `address` takes plain connections, and `sasl_address` wants SASL PLAIN over TLS, signed by
    `certificate`. `quick_start` turns off Java's optimising compiler, which a benchmark wants on.
    With `authorizes`, `deny` can take rights from the SASL user.
    """

    def __init__(self, folder, quick_start=True, authorizes=False):
        self._folder, self._authorizes = Path(folder), authorizes
        self._java = ["java", "-Xmx512m", "-XX:+UseSerialGC"]
        self._java += ["-XX:TieredStopAtLevel=1"] if quick_start else []
        self._java += ["-Djava.net.preferIPv4Stack=true", "-cp", f"{kafka_jars()}/*"]
        addresses = [f"127.0.0.1:{port}" for port in _free_ports(3)]
        self.address, self.sasl_address, self._controller = addresses
        self._process = None

    def __enter__(self):
        self.certificate, key_store = make_certificate(self._folder)
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.sasl_address}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key_store,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{_LOGIN} user_{SASL_USER}="{SASL_PASSWORD}";'
            ),
            "log.dirs": self._folder / "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.cleaner.backoff.ms": 250,
        }
        if self._authorizes:
            properties |= {
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "allow.everyone.if.no.acl.found": "true",
                "super.users": "User:ANONYMOUS",
            }
        self._properties = self._folder / "server.properties"
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        format_storage = ["format", "--cluster-id", "YW55Ym9sdC10ZXN0cy0wMQ", "--config"]
        _run(*self._java, "kafka.tools.StorageTool", *format_storage, self._properties)
        self._guardian = Guardian()
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop(kill=True)
        self._guardian.close()

    def start(self):
        """Return once it serves. After `stop`, it has the same ports and data."""
        log = self._folder / "broker.log"
        command = [*self._java, "kafka.Kafka", self._properties]
        self._process = start_server(command, log, self._guardian)
        admin = self._admin()

        def serves():
            assert self._process.poll() is None, log.read_text()
            try:
                return admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        wait_until(serves, timeout=120)

    def stop(self, kill=False):
        if process := self._process:
            self._process = None
            process.kill() if kill else process.terminate()
            process.wait()
            self._guardian.release(process.pid)

    def settings(self, **more):
        """For a librdkafka client. Underscores in the names stand for dots."""
        given = {name.replace("_", "."): value for name, value in more.items()}
        quiet = {"log_level": 0, "reconnect.backoff.max.ms": 250}
        return {"bootstrap.servers": self.address, **quiet, **given}

    def _admin(self):
        return AdminClient(self.settings())

    def create_topic(self, name, partitions=1, config=None):
        admin = self._admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result(60)

        def has_leaders():
            found = admin.list_topics(name, timeout=30).topics[name].partitions.values()
            return len(found) == partitions and all(each.leader > 0 for each in found)

        wait_until(has_leaders)
        return name

    def delete_topic(self, name):
        admin = self._admin()
        admin.delete_topics([name])[name].result(60)

    def add_partitions(self, topic, total):
        admin = self._admin()
        admin.create_partitions([NewPartitions(topic, total)])[topic].result(60)
        wait_until(lambda: len(admin.list_topics(topic, 30).topics[topic].partitions) == total)

    def delete_records(self, topic, partition, before):
        """As retention would."""
        admin = self._admin()
        (future,) = admin.delete_records([TopicPartition(topic, partition, before)]).values()
        future.result(60)

    def delete_group(self, group):
        """As if its offsets had expired."""
        admin = self._admin()
        admin.delete_consumer_groups([group])[group].result(60)

    def deny(self, operation, resource_type, prefix):
        """The SASL user may do all else to the resources whose names begin with `prefix`."""
        admin = self._admin()
        where = (resource_type, prefix, ResourcePatternType.PREFIXED, f"User:{SASL_USER}", "*")
        rules = [
            AclBinding(*where, operation, AclPermissionType.DENY),
            AclBinding(*where, AclOperation.ALL, AclPermissionType.ALLOW),
        ]
        for future in admin.create_acls(rules).values():
            future.result(60)

    def sasl_settings(self):
        """The `settings` of a built-in that connects to `sasl_address`."""
        return {
            "security.protocol": "sasl_ssl",
            "ssl.ca.location": str(self.certificate),
            "sasl.mechanism": "PLAIN",
            "sasl.username": SASL_USER,
            "sasl.password": SASL_PASSWORD,
        }

    def fill(self, topic, records):
        """Records are (key, value) or (key, value, partition)."""
        errors = []
        settings = self.settings(enable_idempotence=True, delivery_report_only_error=True)
        producer = Producer(settings | {"on_delivery": lambda error, _: errors.append(error)})
        for count, (key, value, *partition) in enumerate(records, 1):
            producer.produce(topic, value, key, *partition)
            if count % 50_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0 and not errors, errors[:1]

    def _consumer(self, topic, group="reader", **more):
        consumer = Consumer(self.settings(group_id=group, enable_auto_commit=False, **more))
        partitions = sorted(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
        return consumer, [TopicPartition(topic, number, 0) for number in partitions]

    def read(self, topic):
        """Every committed message that the topic holds now."""
        more = {"auto_offset_reset": "earliest", "fetch_queue_backoff_ms": 10}
        more["isolation_level"] = "read_committed"
        consumer, partitions = self._consumer(
            topic, enable_partition_eof=True, fetch_wait_max_ms=10, **more
        )
        consumer.assign(partitions)
        messages, unfinished = [], {each.partition for each in partitions}

        def reached_the_end():
            while fetched := consumer.consume(10_000, 0):
                for message in fetched:
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                if not unfinished:
                    return True
            return False

        wait_until(reached_the_end)
        consumer.close()
        return messages

    def committed(self, group, topic):
        """The group's offset in each partition, or None."""
        return [each.offset if each.offset >= 0 else None for each in self.commits(group, topic)]

    def commits(self, group, topic):
        consumer, partitions = self._consumer(topic, group)

        def ask():
            try:
                found = consumer.committed(partitions, timeout=60)
            except KafkaException:  # the coordinator is still loading
                return None
            return not any(each.error for each in found) and found

        found = wait_until(ask)
        consumer.close()
        return found

    def members(self, group):
        """The partitions of each member of the group, by member id."""
        admin = self._admin()
        try:
            members = admin.describe_consumer_groups([group])[group].result(60).members
        except KafkaException:
            return {}
        return {
            member.member_id: sorted(each.partition for each in member.assignment.topic_partitions)
            for member in members
        }


if __name__ == "__main__":
    print(kafka_jars())
