"""Where fixed windows begin and end."""

import math

from anybolt_client.errors import NeverRetry

_MOST_WINDOWS = 2**53  # Past it, a float cannot tell one window from the next.
_LARGEST_DENOMINATOR = 10**6


class Grid:
    """Window number n covers n * slide up to, but not including, n * slide + size.

    Edges are worked out in fractions, so with a size of 0.1 the fourth window starts at 0.3.
    """

    def __init__(self, size: float, slide: float) -> None:
        self.size, self.slide = size, slide
        (size_over, size_under), (slide_over, slide_under) = _fraction(size), _fraction(slide)
        # In units of 1 / scale, both are whole numbers.
        self.scale = math.lcm(size_under, slide_under)
        self.scaled_size = size_over * self.scale // size_under
        self.scaled_slide = slide_over * self.scale // slide_under

    def start(self, number: int) -> float:
        scaled = number * self.scaled_slide
        return scaled if self.scale == 1 else scaled / self.scale

    def end(self, number: int) -> float:
        scaled = number * self.scaled_slide + self.scaled_size
        return scaled if self.scale == 1 else scaled / self.scale

    def bounds(self, number: int) -> tuple[float, float]:
        """Integers if `size` and `slide` are."""
        start, end = self.start(number), self.end(number)
        if type(self.slide) is not int:
            return float(start), float(end)
        return number * self.slide, end if type(self.size) is int else float(end)

    def covering(self, at: float) -> range:
        """The windows that hold this moment. All before them have ended by then."""
        if not abs(at / self.slide) < _MOST_WINDOWS:
            raise NeverRetry(f"the time {at} is out of range")
        last = math.floor(at / self.slide)
        while self.start(last) > at:
            last -= 1
        while self.start(last + 1) <= at:
            last += 1
        first = last - (self.scaled_size - 1) // self.scaled_slide
        return range(first if self.end(first) > at else first + 1, last + 1)

    def first_open_at(self, watermark: float) -> int:
        """The first window that has not ended by then."""
        reach = _MOST_WINDOWS / 2 * self.slide
        return self.covering(min(max(watermark, -reach), reach)).start

    def pane(self, numbers: range) -> tuple[float, float]:
        """From when and until when exactly these windows cover a moment."""
        first, stop = numbers.start, numbers.stop
        since = max(self.start(stop - 1), self.end(first - 1))
        return since, min(self.start(stop), self.end(first))


def _fraction(number: float) -> tuple[int, int]:
    """What was meant by it: a tenth by 0.1, and a third by 1 / 3."""
    if number == int(number):
        return int(number), 1
    from fractions import Fraction  # It is slow to import, and most sizes are whole.

    simple = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)
    return (simple if float(simple) == number else Fraction(repr(number))).as_integer_ratio()
