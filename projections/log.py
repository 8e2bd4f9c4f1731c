"""Events as people and scripts read them."""

from typing import Any

from evalledger.domain.entries import Entry
from evalledger.domain.model import Model
from evalledger.domain.proofs.merkle import leaf_hash

_TELLING_FIELDS = (
    "suite",
    "case",
    "label",
    "judge",
    "error",
    "code",
    "gate",
    "verdict",
)


class LoggedEvent(Model):
    """`index` is the event's place in the tree, which `prove` takes. `content` is a commitment."""

    index: int
    stream: str
    position: int
    name: str
    time: str
    hash: str
    content: str | None
    data: dict[str, Any]

    @classmethod
    def of(cls, index: int, entry: Entry) -> "LoggedEvent":
        return cls(
            index=index,
            stream=entry.stream,
            position=entry.position,
            name=entry.name,
            hash=leaf_hash(entry.state).hex(),
            **{member: entry.member(member) for member in ("time", "content", "data")},
        )

    def gist(self) -> str:
        """The few fields that tell one event from its neighbours."""
        words = [self.data.get(name) for name in _TELLING_FIELDS]
        if pin := self.data.get("pin"):
            words += [pin["kind"], pin["name"]]
        if "accepted" in self.data:
            words.append("accepted" if self.data["accepted"] else "rejected")
        for each in (self.data, *self.data.get("results", [])):
            if "passed" in each:
                words.append({True: "passed", False: "failed", None: "unknown"}[each["passed"]])
        return " ".join(filter(None, words))
