require_relative "multilang"

class Split < Bolt
  def process(tuple) = tuple.values[0].split.each { |word| emit([word]) }
end

Split.new.run
