"""`SEED COUNT`: Inspect's own scorers on its mock model, with a log for each task in `logs`."""

import sys
from random import Random

import inspect_ai
from answers import answer_and_targets, chosen
from inspect_ai import scorer as scorers
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import multiple_choice

random, count, replies = Random(int(sys.argv[1])), int(sys.argv[2]), {}


def sample(output, target, **members):
    replies[question := f"Q{len(replies)}?"] = output
    return Sample(input=question, target=target, **members)


def reply(messages, *_):
    asked = next(word for word in messages[-1].text.split() if word in replies)
    output = ModelOutput.from_content("mockllm/model", replies[asked])
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


def texts():
    return [sample(*answer_and_targets(random)) for _ in range(count)]


def choices(*targets):
    return [
        sample(chosen(random), random.choice(targets), choices=list("wxyz")) for _ in range(count)
    ]


@scorers.scorer(metrics=[scorers.accuracy(), scorers.stderr()], name="includes")
def namesake():
    async def score(state, target):
        output = state.output.completion
        return scorers.Score(value="CI"[len(output) % 2], answer=output)

    return score


places = ("begin", "end", "any", "exact")
every = [
    *(scorers.match(place, numeric=numeric) for place in places for numeric in (False, True)),
    scorers.match(ignore_case=False),
    scorers.includes(),
    scorers.includes(ignore_case=False),
    scorers.exact(),
    scorers.pattern(r"(?:ANSWER:|is)\s*(\S+?)\.?$"),
    scorers.pattern(r"-?\d+", ignore_case=False),
    scorers.pattern(r"\b(\w+)-(\w+)|(\d+)", match_all=True),
]
tasks = {
    "texts": {"dataset": texts(), "scorer": every},
    "namesake": {"dataset": texts()[:10], "scorer": namesake()},
    "one": {"dataset": choices("A", "B"), "solver": multiple_choice(), "scorer": scorers.choice()},
    "several": {
        "dataset": choices("A", ["A", "B"], "B,A"),
        "solver": multiple_choice(multiple_correct=True),
        "scorer": scorers.choice(),
    },
}
logs = inspect_ai.eval(
    [inspect_ai.Task(name=name, **members) for name, members in tasks.items()],
    model=get_model("mockllm/model", custom_outputs=reply),
    log_dir="logs",
    log_format="json",
    log_realtime=False,
    display="none",
)
assert [log.status for log in logs] == ["success"] * len(tasks)
