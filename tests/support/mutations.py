"""Reading a fuzzer's bytes as a list of edits to a sound input, so that most of it stays sound."""

import copy
import json

ODD_VALUES = [
    *(None, True, False, 0, -1, 1, 2, 0.5, -0.0, 2**31, 2**53, 2**64, 10**400, 1e308, -1e308),
    *(float("nan"), float("inf"), "", " ", "x", "0", "NaN", "1/0", "\x00", "\ud800", "é" * 300),
    *("../x", "x" * 70_000, [], [[]], [None], [1, "x"], [{}], {}, {"": None}, {"x": {"x": []}}),
]


class Choices:
    """Each choice takes bytes from the front, and is the first option once they have run out."""

    def __init__(self, data):
        self._data = data

    def __bool__(self):
        return bool(self._data)

    def take(self, length):
        taken, self._data = self._data[:length], self._data[length:]
        return taken

    def below(self, limit):
        return int.from_bytes(self.take((limit.bit_length() + 7) // 8), "little") % limit

    def one_of(self, options):
        return options[self.below(len(options))]


def edit_bytes(data, choices):
    start = choices.below(len(data) + 1)
    removed = choices.one_of([1, 1, 0, 2, 4, 40, len(data)])
    return data[:start] + choices.take(choices.one_of([1, 1, 0, 2, 4])) + data[start + removed :]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def edit_json(document, choices):
    """Replace, drop, repeat or rename one member, in place."""
    if not (places := list(_places(document))):
        return
    parent, key = choices.one_of(places)
    action = choices.one_of(["odd", "odd", "alike", "alike", "other", "drop", "repeat"])
    if action == "odd":
        parent[key] = copy.deepcopy(choices.one_of(ODD_VALUES))
    elif action == "alike":  # Of the same type, so that it gets past validation.
        values = [*ODD_VALUES, *(other[other_key] for other, other_key in places)]
        alike = [value for value in values if type(value) is type(parent[key])]
        parent[key] = copy.deepcopy(choices.one_of(alike))
    elif action == "other":
        other, other_key = choices.one_of(places)
        parent[key] = copy.deepcopy(other[other_key])
    elif action == "drop":
        del parent[key]
    elif isinstance(parent, list):
        parent.append(copy.deepcopy(parent[key]))
    else:
        parent[choices.one_of([v for v in ODD_VALUES if isinstance(v, str)])] = parent.pop(key)


def edit_file(data, choices):
    """Mostly as JSON or JSON lines, where it is either."""
    for parts in ([data], data.splitlines()) if choices.below(8) else ():
        try:
            documents = [json.loads(part) for part in parts]
        except ValueError:
            continue
        edit_json(documents, choices)
        return "".join(json.dumps(document) + "\n" for document in documents).encode()
    return edit_bytes(data, choices)
