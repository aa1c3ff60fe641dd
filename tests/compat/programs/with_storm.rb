require "./storm"

class Lines < Storm::Spout
  def open(_conf, _context)
    @lines = File.readlines("lines.txt", chomp: true, encoding: "utf-8")
    @todo = @lines.each_index.to_a
  end

  def nextTuple
    number = @todo.pop
    emit([@lines[number]], id: number) if number
  end

  def ack(number) = record("ack", number)

  def fail(number)
    record("fail", number)
    @todo << number
  end

  def record(*verdict) = File.write("verdicts", "#{verdict.to_json}\n", mode: "a")
end

class Split < Storm::Bolt
  def prepare(_conf, _context) = @doomed = ["doomed line"]

  def process(tuple)
    return fail(tuple) if @doomed.delete(tuple.values[0])

    tuple.values[0].split.each { |word| emit([word], anchor: tuple) }
    ack(tuple)
  end
end

class Count < Storm::Bolt
  def prepare(_conf, _context) = @totals = Hash.new(0)

  def process(tuple)
    word = tuple.values[0]
    emit([word, @totals[word] += 1], anchor: tuple)
    ack(tuple)
  end
end

class Direct < Storm::Bolt
  def process(tuple)
    emit(tuple.values, anchor: tuple, direct_task: 3)
    ack(tuple)
  end
end

Object.const_get(ENV.fetch("ROLE")).new.run
