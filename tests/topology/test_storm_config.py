"""A Storm setting that would change results is honoured or refused, however it is written."""

import json

import pytest

from anybolt import TopologyBuilder, TopologyError
from runtime.project import Project
from support import anybolt

SPOUT = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout"
BOLT = "org.apache.storm.flux.wrappers.bolts.FluxShellBolt"
# The keys of Storm 2.8.3 under `topology.` that tune, place, guard or watch a topology.
TUNING = """
    acker.cpu.pcore.percent acker.resources.offheap.memory.mb acker.resources.onheap.memory.mb
    auto-credentials backpressure.check.millis backpressure.enable backpressure.wait.park.microsec
    backpressure.wait.progressive.level1.count backpressure.wait.progressive.level2.count
    backpressure.wait.progressive.level3.sleep.millis backpressure.wait.strategy
    batch.flush.interval.millis bolt.wait.park.microsec bolt.wait.progressive.level1.count
    bolt.wait.progressive.level2.count bolt.wait.progressive.level3.sleep.millis bolt.wait.strategy
    builtin.metrics.bucket.size.secs classpath classpath.beginning component.cpu.pcore.percent
    component.resources.map component.resources.offheap.memory.mb
    component.resources.onheap.memory.mb debug disable.loadaware.messaging
    enable.send.iconnection.metrics enable.v2.metrics.tick error.throttle.interval.secs
    event.logger.register eventlogger.executors executor.overflow.limit executor.receive.buffer.size
    fall.back.on.java.serialization groups isolate.machines kryo.decorators kryo.factory
    kryo.register localityaware.higher.bound localityaware.lower.bound logging.config
    logging.sensitivity max.error.report.per.interval max.replication.wait.time.sec
    metrics.consumer.cpu.pcore.percent metrics.consumer.register
    metrics.consumer.resources.offheap.memory.mb metrics.consumer.resources.onheap.memory.mb
    metrics.reporters min.replication.count multilang.log.handler name priority producer.batch.size
    ras.acker.executors.per.worker ras.constraint.max.state.search ras.constraint.max.time.secs
    ras.constraints ras.one.component.per.worker ras.one.executor.per.worker
    ras.order.executors.by.proximity.needs readonly.groups readonly.users scheduler.favored.nodes
    scheduler.strategy scheduler.unfavored.nodes serialized.message.size.metrics
    shellbolt.max.pending skip.missing.kryo.registrations sleep.spout.wait.strategy.time.ms
    spout.recvq.skips spout.wait.park.microsec spout.wait.progressive.level1.count
    spout.wait.progressive.level2.count spout.wait.progressive.level3.sleep.millis
    spout.wait.strategy spread.components state.checkpoint.interval.ms state.kryo.register
    state.synchronization.timeout.secs stats.sample.rate submitter.principal submitter.user
    testing.always.try.serialize transactional.id transfer.batch.size transfer.buffer.size
    trident.batch.emit.interval.millis trident.windowing.cache.tuple.limit users
    v2.metrics.tick.interval.seconds version worker.childopts worker.gc.childopts
    worker.logwriter.childopts worker.max.heap.size.mb worker.metrics
    worker.nimbus.thrift.client.use.tls worker.shared.thread.pool.size worker.timeout.secs
"""


@pytest.fixture(params=["yaml", "flux", "builder"])
def make(request, load, folder):
    """The topology of one spout, `s`, with four executors."""

    def make(shared, own=None):
        own = own or {}
        if request.param == "builder":
            builder = TopologyBuilder("t", config=shared, directory=folder)
            builder.set_spout("s", command="cat", parallelism=4, config=own)
            return builder.build()
        spouts = {"s": {"command": "cat", "parallelism": 4, "config": own}}
        if request.param == "flux":
            calls = [{"name": "addComponentConfig", "args": item} for item in own.items()]
            vertex = {"id": "s", "className": SPOUT, "constructorArgs": [["cat"]]}
            spouts = [vertex | {"parallelism": 4, "configMethods": calls}]
        return load(json.dumps({"config": shared, "spouts": spouts}))

    return make


def test_the_cap_on_tasks(make):
    key = "topology.max.task.parallelism"
    for shared, own, tasks in [({key: 1}, {}, 1), ({key: 1}, {key: 3}, 3), ({key: 9}, {}, 4)]:
        spout = make(shared, own).components["s"]
        assert (spout.parallelism, spout.tasks) == (tasks, tasks)


def test_serializers_environment_and_the_supervisors_time_out(make):
    key = "topology.multilang.serializer"
    pyleus = {key: "com.yelp.pyleus.serializer.MessagePackSerializer"}
    storms = {key: "org.apache.storm.multilang.JsonSerializer"}
    assert make(pyleus).components["s"].dialect == "msgpack"
    assert make(pyleus, storms).components["s"].dialect is None
    assert make({"topology.environment": {"TZ": "UTC"}}).components["s"].env == {"TZ": "UTC"}
    assert make({"supervisor.worker.timeout.secs": 7}).settings().subprocess_timeout_secs == 7


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("topology.multilang.serializer", "com.example.ProtoSerializer", "cannot speak"),
        ("topology.tuple.serializer", "com.example.Lossy", "Java class"),
        ("topology.auto.task.hooks", ["com.example.Hook"], "Java classes"),
        ("topology.blobstore.map", {"model": {}}, "blob store"),
        ("topology.bolts.window.length.count", 10, "`window`"),
        ("topology.state.provider", "com.example.Redis", "`state: DIR`"),
        ("topology.max.task.parallelism", "few", "whole number"),
        ("topology.max.task.parallelism", 0, "at least 1"),
        ("topology.max.task.paralellism", 1, "`topology.max.task.parallelism`?"),
        ("topology.maxTaskParallelism", 1, "`topology.max.task.parallelism`?"),
        ("Config.TOPOLOGY_MAX_TASK_PARALLELISM", 1, "`topology.max.task.parallelism`?"),
        ("topology.task.max.parallelism", 1, "`topology.max.task.parallelism`?"),
        ("max.task.parallelism", 1, "`topology.max.task.parallelism`?"),
        ("topology.enable.message.timeout", False, "`topology.enable.message.timeouts`?"),
        ("topology.message.timeouts.enable", False, "`topology.enable.message.timeouts`?"),
        ("topology.multilang.serialiser", "x", "`topology.multilang.serializer`?"),
        ("topology.enviroment", {}, "`topology.environment`?"),
        ("topology.task", 2, "`numTasks`"),
    ],
)
def test_refusals_and_near_misses(make, key, value, words):
    for shared, own in [({key: value}, {}), ({}, {key: value})]:
        with pytest.raises(TopologyError) as caught:
            make(shared, own)
        [problem] = caught.value.problems
        assert words in problem.message and problem.keys[-1] == key


def test_tuning_keys_and_storms_defaults_pass(make):
    config = {f"topology.{key}": 1 for key in TUNING.split()} | {
        "topology.tuple.serializer": "org.apache.storm.serialization.types.ListDelegateSerializer",
        "topology.enable.message.timeouts": True,
        "topology.auto.task.hooks": [],
        "topology.max.task.parallelism": None,
        "topology.environment": None,
        "max.retries": 1,
    }
    topology = make(config)
    assert topology.config == config and topology.settings().message_timeout_secs == 30


def test_tuples_do_not_time_out_if_that_is_turned_off(tmp_path):
    project = Project(tmp_path)
    project.configure(message_timeout_secs=0.1, enable_message_timeouts=False)
    project.numbers(1)
    late = """
        class Late(Bolt):
            auto_ack, held, ticks = False, None, 0
            def process(self, tup):
                self.held = tup
            def process_tick(self, tick):
                self.ticks += self.held is not None
                if self.ticks == 4:
                    self.ack(self.held)
        Late().run()
    """
    project.bolt("late", late, config={"topology.tick.tuple.freq.secs": 0.2})
    project.run()
    assert project.verdicts() == {0: "ack"}


def test_what_flux_passes_over_gets_a_warning(load, folder):
    load(f"""
        config: {{url: "${{DB_URL}}", escaped: "\\x24{{FINE}}", home: "${{ENV-PATH}}"}}
        spouts:
          - id: s
            className: {SPOUT}
            constructorArgs: [[sh, -c, "exit 78"]]
            configMethods: [{{name: addComponentConfig, args: [topology.workers, 2]}}]
        bolts: [{{id: unused, className: {BOLT}}}]
    """)
    text, workers, unused = anybolt("validate", "t.yaml", cwd=folder).stderr.splitlines()
    assert text.startswith("warning: t.yaml:1: config.url: Flux leaves ${DB_URL} as text")
    assert "${ENV-DB_URL}" in text and "topology.workers" in workers and "left out" in unused
    log = anybolt("run", "t.yaml", "--log-format", "json", cwd=folder, status=1).stderr
    assert "${ENV-DB_URL}" in json.loads(log.splitlines()[0])["event"]


def test_advice_on_a_flux_file_is_in_its_own_terms(load, problems):
    text = f"""
        spouts: [{{id: s, className: {SPOUT}, constructorArgs: [[cat]%s]}}]
        bolts: [{{id: b, className: {BOLT}, constructorArgs: [[cat]]}}]
        streams: [{{from: s, to: b, grouping: {{type: FIELDS%s}}}}]
    """
    found = " ".join(problems(text % ("", "")))
    assert "second of `constructorArgs`" in found and "`args: [FIELD]`" in found
    assert load(text % (", [word]", ", args: [word]")).components["b"].inputs[0].by == ("word",)
