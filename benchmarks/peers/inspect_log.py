"""Inspect on its mock model. `write FOLDER SAMPLES`, or `read LOG`, which prints its time."""

import random
import sys
import time

from inspect_ai.log import read_eval_log


def write(folder: str, count: int) -> None:
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import match

    sums = [(random.randrange(10**4), random.randrange(10**4)) for _ in range(count)]
    samples = [Sample(input=f"What is {a} + {b}?", target=str(a + b)) for a, b in sums]
    answers = {sample.input: sample.target for sample in samples}

    def reply(messages: list, *_: object) -> ModelOutput:
        answer = answers[messages[-1].text] if random.random() < 0.8 else "unknown"
        output = ModelOutput.from_content("mockllm/model", f"Adding them, the sum is {answer}")
        output.usage = ModelUsage(input_tokens=12, output_tokens=8, total_tokens=20)
        return output

    model = get_model("mockllm/model", custom_outputs=reply)
    task = inspect_ai.Task(dataset=samples, scorer=match(), name="sums")
    inspect_ai.eval(task, model=model, log_dir=folder, display="none")


if sys.argv[1] == "write":
    write(sys.argv[2], int(sys.argv[3]))
else:
    began = time.perf_counter()
    assert read_eval_log(sys.argv[2]).samples
    print(time.perf_counter() - began)
