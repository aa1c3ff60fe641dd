# The test program of protocol_spec/TEST_PROGRAM.md, for the client of docs/write-a-client.md.
require_relative "multilang"

class ObedientBolt < Bolt
  def process(tuple)
    case tuple.values
    in ["echo", value] then emit([value])
    in ["describe", _] then emit([[tuple.component, tuple.stream, tuple.task]])
    in ["stream", name] then emit([name], stream: name)
    in ["direct", task] then emit([task], stream: "direct", task:)
    in ["ack", _] then ack(tuple)
    in ["fail", _] then fail(tuple)
    in ["raise", message] then raise message
    in ["print", text] then puts text
    in ["log", text] then log(text, 3)
    in ["task-ids", value] then emit([emit([value], task_ids: true)], stream: "other")
    in ["metric", value] then metric("seen", value)
    in ["unencodable", _] then emit([-> {}])
    in ["nan", _] then emit([Float::NAN])
    else emit([tuple.stream])
    end
  end
end

class ManualBolt < Bolt
  def auto_ack? = false
  def prepare(_conf, _context) = @held = []

  def process(tuple)
    @held << tuple
    case tuple.values
    in ["join", value]
      emit([value], anchors: @held)
      @held.each { |held| ack(held) }.clear
    in ["drop", _] then @held.each { |held| fail(held) }.clear
    in ["hold", _] then nil
    end
  end
end

class BareSpout < Spout
  def prepare(conf, _context) = @steps = conf["test.steps"]

  def next_tuple
    case @steps.shift
    in ["emit", value, id] then emit([value], id:)
    in ["direct", task, _] then emit([task], stream: "direct", task:)
    in ["print", text, _] then puts text
    in ["task-ids", value, _] then emit([emit([value], task_ids: true)], stream: "other")
    in nil then nil
    end
  end
end

class ReportingSpout < BareSpout
  def ack(id) = @steps << ["emit", ["ack", id], nil]
  def fail(id) = @steps << ["emit", ["fail", id], id]
end

{
  "bolt" => ObedientBolt,
  "manual-bolt" => ManualBolt,
  "spout" => ReportingSpout,
  "bare-spout" => BareSpout,
}.fetch(ENV["ANYBOLT_TEST_ROLE"]).new.run
