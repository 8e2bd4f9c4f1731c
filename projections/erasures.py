"""Which erased cases may not come back, and the traces that they are known by."""

from collections import defaultdict
from collections.abc import Iterator

from evalledger.domain import streams
from evalledger.domain.events import ContentErased, Readmitted
from evalledger.domain.evidence import Evidence
from evalledger.domain.traces import Trace


class ErasedCases:
    """`barred` and `readmitted` hold positions by pin stream. The later event decides which."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.barred: dict[str, set[int]] = defaultdict(set)
        self.readmitted: dict[str, set[int]] = defaultdict(set)
        for entry in evidence.read(streams.ERASURES):
            event = entry.event()
            if isinstance(event, ContentErased) and event.stream.startswith(streams.PINS):
                self.barred[event.stream].update(event.positions)
                self.readmitted[event.stream].difference_update(event.positions)
            elif isinstance(event, Readmitted):
                self.barred[event.stream].difference_update(event.positions)
                self.readmitted[event.stream].update(event.positions)

    def traces(self) -> Iterator[Trace]:
        """Those of the cases that are barred."""
        for entry in self._evidence.read(streams.TRACES) if any(self.barred.values()) else ():
            if entry.salted is None:
                self._evidence.excuse(entry)
            for trace in map(Trace.model_validate, entry.content() or ()):
                places = trace.places.items()
                if any(not self.barred[stream].isdisjoint(each) for stream, each in places):
                    yield trace
