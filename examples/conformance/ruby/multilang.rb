require "json"

module Wire
  OUTPUT = STDOUT.dup.binmode
  STDOUT.reopen(STDERR) # F1: from here on, whatever is printed goes to the log
  STDIN.binmode

  def self.read
    text = STDIN.gets("\nend\n", chomp: true) or exit # F5
    JSON.parse(text.force_encoding("UTF-8"), max_nesting: false)
  end

  def self.write(message)
    OUTPUT.write(JSON.generate(checked(message.compact), max_nesting: false), "\nend\n")
    OUTPUT.flush # F4
  end

  # V2: JSON.generate would turn any other object into text. It refuses NaN by itself.
  def self.checked(value)
    case value
    when Array then value.each { |item| checked(item) }
    when Hash then value.each { |key, item| key.respond_to?(:to_sym) ? checked(item) : refuse(key) }
    when nil, true, false, Integer, Float, String, Symbol then value
    else refuse(value)
    end
  end

  def self.refuse(value) = raise(TypeError, "JSON cannot carry this #{value.class}")
end

class Component
  def run
    handshake = Wire.read
    File.write(File.join(handshake["pidDir"], Process.pid.to_s), "")
    Wire.write(pid: Process.pid)
    @waiting = []
    prepare(handshake["conf"], handshake["context"])
    loop { handle(@waiting.shift || Wire.read) }
  end

  def prepare(conf, context) = nil
  def log(text, level = 2) = Wire.write(command: "log", msg: text.to_s, level:)
  def metric(name, params) = Wire.write(command: "metrics", name:, params:)

  private

  def send_emit(values, stream: nil, task: nil, task_ids: false, **keys)
    Wire.write(command: "emit", tuple: values, stream:, task:, need_task_ids: task_ids, **keys)
    return unless task_ids
    return [task] if task

    until (message = Wire.read).is_a?(Array)
      @waiting << message
    end
    message
  end
end

Tuple = Struct.new(:id, :component, :stream, :task, :values, :settled)

class Bolt < Component
  def auto_ack? = true
  def tick = nil
  def ack(tuple) = settle("ack", tuple)
  def fail(tuple) = settle("fail", tuple)

  def emit(values, anchors: [@input], **options)
    send_emit(values, anchors: anchors.reject(&:settled).map(&:id), **options) # B5, B8
  end

  private

  def handle(message)
    @input = Tuple.new(*message.values_at("id", "comp", "stream", "task", "tuple"))
    return Wire.write(command: "sync") if @input.stream == "__heartbeat"

    is_tick = @input.stream == "__tick"
    is_tick ? tick : process(@input)
    ack(@input) if is_tick || auto_ack?
  rescue StandardError => error
    Wire.write(command: "error", msg: error.full_message(highlight: false).scrub)
    fail(@input)
  end

  def settle(command, tuple)
    Wire.write(command:, id: tuple.id) unless tuple.settled
    tuple.settled = true
  end
end

class Spout < Component
  def emit(values, id: nil, **options) = send_emit(values, id:, **options)
  def ack(id) = nil
  def fail(id) = nil

  private

  def handle(message)
    case message["command"]
    when "next" then next_tuple
    when "ack" then ack(message["id"]) # S2
    when "fail" then fail(message["id"])
    end
    Wire.write(command: "sync")
  end
end
