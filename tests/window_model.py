"""The window rules stated as plainly as possible, one row at a time. Times are whole milliseconds."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    kind: str
    size: int
    every: int = 0
    offset: int = 0
    delay: int | None = 0
    strict: bool = False
    lateness: int = 0

    def windows_of(self, time):
        if self.kind == "session":
            return [(time, time + self.size)]
        step = self.every if self.kind == "sliding" else self.size
        latest = time - (time - self.offset) % step
        if self.kind == "cumulating":
            return [
                (latest, end) for end in range(latest + self.every, latest + self.size + 1, self.every) if end > time
            ]
        return [(start, start + self.size) for start in range(latest, time - self.size, -step)]


def run(rule, rows):
    """For rows of (time, key, value): the results as (moment, key, start, end, values), and the late rows' indexes.

    A moment is the number of rows read so far, or one more than all of them at the end of input.
    """
    panes, results, late, watermark = {}, [], [], -math.inf

    def advance(mark, moment):
        for pane in list(panes):
            if watermark < pane[2] - 1 <= mark:
                results.append((moment, *pane, sorted(panes[pane])))
            if pane[2] - 1 + rule.lateness <= mark:
                del panes[pane]
        return mark

    for index, (time, key, value) in enumerate(rows):
        taken = False
        for start, end in rule.windows_of(time):
            touching = [(key, start, end)] if (key, start, end) in panes else []
            if rule.kind == "session":
                touching = [pane for pane in panes if pane[0] == key and pane[1] <= end and start <= pane[2]]
                start, end = min([start, *(pane[1] for pane in touching)]), max([end, *(pane[2] for pane in touching)])
            if end - 1 + rule.lateness > watermark:
                taken = True
                panes[key, start, end] = [value, *(earlier for pane in touching for earlier in panes.pop(pane))]
                if end - 1 <= watermark:
                    results.append((index + 1, key, start, end, sorted(panes[key, start, end])))
        if not taken and time + rule.lateness <= watermark:
            late.append(index)
        if rule.delay is not None and (mark := time - rule.delay - (not rule.strict)) > watermark:
            watermark = advance(mark, index + 1)
    advance(math.inf, len(rows) + 1)
    return results, late
