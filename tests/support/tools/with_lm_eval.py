"""`SEED COUNT`: the harness's own metrics on made-up responses, with its files in `logs`."""

import sys
from random import Random

from answers import WORDS, answer_and_targets
from datasets import Dataset
from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

random, count = Random(int(sys.argv[1])), int(sys.argv[2])
FIRST = {"function": "take_first"}


class Made(LM):
    def generate_until(self, requests):
        return [random.choice(request.doc["replies"]) for request in requests]

    def loglikelihood(self, requests):
        return [(-random.choice([1, 2, 3, random.random() * 4]), False) for _ in requests]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError


def document(number):
    (reply, targets), (other, _) = answer_and_targets(random), answer_and_targets(random)
    options = random.sample([*WORDS, "0", "1", "2"], 4)
    gold = random.randrange(4)
    return {
        "q": f"Q{number}",
        "replies": [reply, reply, reply, other],
        "one": targets[0],
        "all": targets,
        "options": options,
        "gold": gold,
        "right": options[gold],
    }


def task(name, **members):
    rows = Dataset.from_list([document(number) for number in range(count)])
    shared = {"task": name, "test_split": "test", "doc_to_text": "q"}
    return shared | {"custom_dataset": lambda **_: {"test": rows}} | members


def regex(pattern, **options):
    return {"function": "regex", "regex_pattern": pattern, **options}


def texts(name, target, **options):
    filters = {
        "whole": [],
        "strict": [{"function": "regex"}],
        "last": [regex(r"(-?[$0-9.,]{2,})|(-?[0-9]+)", group_select=-1)],
        "word": [regex(r"(?i)is (\w+)", fallback="yes"), {"function": "lowercase"}],
        "vote": [{"function": "remove_whitespace"}, {"function": "majority_vote"}],
        "two": [{"function": "take_first_k", "k": 2}, {"function": "uppercase"}],
    }
    metric = {"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}
    return task(
        name,
        output_type="generate_until",
        doc_to_target=target,
        repeats=3,
        filter_list=[{"name": key, "filter": [*steps, FIRST]} for key, steps in filters.items()],
        metric_list=[metric | options],
    )


def choices(name, target):
    return task(
        name,
        output_type="multiple_choice",
        doc_to_choice="options",
        doc_to_target=target,
        metric_list=[{"metric": metric} for metric in ("acc", "acc_norm", "acc_bytes")],
    )


tasks = [
    texts("plain", "one"),
    texts("sums", "one", ignore_case=True, regexes_to_ignore=[",", r"\$", "(?s).*#### ", r"\.$"]),
    texts("loose", "all", ignore_punctuation=True, ignore_numbers=True),
    choices("by_index", "gold"),
    choices("by_text", "right"),
]
tracker = EvaluationTracker(output_path="logs")
results = simple_evaluate(
    Made(),
    tasks=tasks,
    task_manager=TaskManager(include_defaults=False),
    evaluation_tracker=tracker,
    bootstrap_iters=0,
    torch_random_seed=None,
)
samples = results.pop("samples")
tracker.general_config_tracker.log_experiment_args("made", "", None, None, False)
tracker.save_results_aggregated(results=results, samples=samples)
for name, rows in samples.items():
    tracker.save_results_samples(task_name=name, samples=rows)
