"""Scores, classes and budgets: their values, their verdicts, and their evidence."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn
from statsmodels.stats.proportion import proportion_confint

from evalledger import InputError
from evalledger.domain.metrics.classes import counts_by_class, macro_f1
from evalledger.scaffold import EXAMPLES
from support.cli import fails, ok, text
from support.provider import Provider, Reply, completion
from support.simulator import rewriting, stored_bytes
from support.suites import answers, run_of, yes_suite

LABEL = {"name": "label", "kind": "class", "expected": "{{ label }}"}
OWN = {"name": "own", "kind": "external", "version": "1"}
PRICES = {"input": 2, "output": 10}
DOWN = ("TIMEOUT",)
INSUFFICIENT = "INSUFFICIENT_EVIDENCE"


def limit(metric, **limits):
    return {"threshold": [{"metric": metric, **limits}], "max_error_rate": 0.6}


def classifier(labels, check=LABEL, **members):
    cases = [{"question": "q", "label": each} for each in labels]
    return yes_suite(cases, **{"check": [check], "threshold": [], **members})


def scored(*scores):
    return [
        {"case": number, "error": score[0]}
        if isinstance(score, tuple)
        else {"case": number, "output": "x", "checks": {"own": {"passed": True, "score": score}}}
        for number, score in enumerate(scores, 1)
    ]


def spent(*amounts):
    """Each is a latency, and also the tokens that went each way. None is an answer with neither."""
    lines = answers(*(each if isinstance(each, tuple) else "yes" for each in amounts))
    for line, amount in zip(lines, amounts, strict=True):
        if isinstance(amount, int):
            line |= {
                "latency_ms": amount,
                "usage": {"input_tokens": amount, "output_tokens": amount},
            }
    return lines


def wilson(count, total):
    return pytest.approx(list(proportion_confint(count, total, method="wilson")))


@pytest.mark.parametrize("seed", range(3))
def test_classes_agree_with_scikit_learn(ledger, seed):
    chance, names = random.Random(seed), ["a", "b", "c", "d"]
    truth = chance.choices(names, [8, 4, 2, 1], k=150)
    said = [each if chance.random() < 0.6 else chance.choice([*names, "?"]) for each in truth]
    run = ledger.run(classifier(truth), responses=answers(*said), model="m")
    found, grid = run.metrics, sklearn.confusion_matrix(truth, said, labels=[*names, "?"])
    assert found["label"].value == pytest.approx(sklearn.accuracy_score(truth, said))
    macro = sklearn.f1_score(truth, said, labels=names, average="macro")
    assert found["label.macroF1"].value == pytest.approx(macro)
    wanted = sklearn.precision_recall_fscore_support(truth, said, labels=names)
    for at, name in enumerate(names):
        own = [found[f"label.{each}[class={name}]"] for each in ("precision", "recall", "f1")]
        assert [each.value for each in own] == pytest.approx([each[at] for each in wanted[:3]])
        right, column, row = grid[at, at], grid[:, at].sum(), grid[at].sum()
        assert (own[0].interval, own[1].interval) == (wilson(right, column), wilson(right, row))
        assert [end / (2 - end) for end in own[2].interval] == wilson(right, column + row - right)
        confusion = run.confusion["label"]
        counts = [confusion.counts[name].get(each, 0) for each in names]
        assert [*counts, confusion.no_class.get(name, 0)] == list(grid[at])


@pytest.mark.parametrize(("shares", "size"), [([1, 1], 40), ([30, 1], 200), ([4, 3, 2, 1], 100)])
def test_the_interval_of_macro_f1_covers_and_is_near_the_bootstrap(shares, size):
    count, chance = len(shares), np.random.default_rng(1)
    cells = np.array(shares)[:, None] * (np.eye(count) * 0.75 + 0.25 / count) / sum(shares)
    pairs = list(itertools.product(map(str, range(count)), repeat=2))
    true = sklearn.f1_score(*zip(*pairs, strict=True), sample_weight=cells.ravel(), average="macro")
    found = [
        macro_f1(
            [c for c in counts_by_class(dict(zip(pairs, draw, strict=True))).values() if sum(c)]
        )
        for draw in chance.multinomial(size, cells.ravel(), 500).tolist()
    ]
    assert np.mean([each.interval[0] <= true <= each.interval[1] for each in found]) >= 0.94
    spread = np.ptp(np.percentile([each.value for each in found], [2.5, 97.5]))
    assert np.mean([np.ptp(each.interval) for each in found]) < 1.5 * spread


def test_means_agree_with_scipy_in_every_slice(ledger):
    chance = random.Random(1)
    scores = [chance.uniform(0, 10) for _ in range(300)]
    cases = [{"question": "q", "half": number % 2} for number in range(300)]
    suite = yes_suite(cases, check=[OWN | {"scale": [0, 10]}], slices=["half"], threshold=[])
    found = ledger.run(suite, responses=scored(*scores), model="m").metrics
    for name, values in (("own.mean", scores), ("own.mean[half=1]", scores[1::2])):
        assert found[name].value == pytest.approx(np.mean(values))
        ends = stats.ttest_1samp(values, 0).confidence_interval()
        assert found[name].interval == pytest.approx(list(ends))


def test_token_f1_agrees_with_scikit_learn(ledger):
    chance, words = random.Random(1), ["one", "two", "three", "four", "five", "six"]
    pairs = [[chance.sample(words, chance.randint(1, 5)) for _ in "ab"] for _ in range(30)]
    suite = classifier([" ".join(gold) for gold, _ in pairs], LABEL | {"kind": "token_f1"})
    run = ledger.run(suite, responses=answers(*(" ".join(s) for _, s in pairs)), model="m")
    each = [sklearn.f1_score(*([w in side for w in words] for side in pair)) for pair in pairs]
    assert run.metrics["label.mean"].value == pytest.approx(np.mean(each))


def test_chances_over_repeats_agree_with_scipy(ledger):
    chance = random.Random(1)
    passes = [chance.randint(0, 5) for _ in range(40)]
    lines = [
        {"case": case, "repeat": repeat, "output": "yes" if repeat < count else "no"}
        for case, count in enumerate(passes, 1)
        for repeat in range(5)
    ]
    limits = [{"metric": f"correct.pass{sign}3", "min": 0.1} for sign in "@^"]
    found = ledger.run(
        yes_suite(40, threshold=limits), responses=lines, model="m", repeat=5
    ).metrics
    for name, least in (("correct.pass@3", 1), ("correct.pass^3", 3)):
        assert found[name].value == pytest.approx(
            stats.hypergeom.sf(least - 1, 5, passes, 3).mean()
        )


def test_budgets_agree_with_scipy(ledger):
    amounts = random.Random(1).sample(range(100, 5000), 120)
    names = ["latencyP50Ms", "latencyP95Ms", "meanTokens", "meanCost", "totalCost"]
    suite = yes_suite(120, prices=PRICES, threshold=[{"metric": n, "max": 1} for n in names])
    found = ledger.run(suite, responses=spent(*amounts), model="m").metrics
    for name, share in zip(names, (0.5, 0.95), strict=False):
        assert found[name].value == np.quantile(amounts, share, method="inverted_cdf")
        assert found[name].interval == list(
            stats.quantile_test(amounts, p=share).confidence_interval()
        )
    ends = np.array(stats.ttest_1samp(amounts, 0).confidence_interval())
    for name, factor in zip(names[2:], (2, 12e-6, 120 * 12e-6), strict=True):
        assert found[name].value == pytest.approx(np.mean(amounts) * factor)
        assert found[name].interval == pytest.approx(list(ends * factor))


UNIT = {"check": [OWN | {"scale": [0, 1]}]}
LIMITED = "QUALIFIED_WITH_LIMITATIONS"


@pytest.mark.parametrize(
    ("members", "lines", "verdict"),
    [
        (limit("own.mean", min=0.5) | {"check": [OWN]}, scored(*[0.1] * 30), "NOT_QUALIFIED"),
        (limit("own.mean", min=0.7, max=0.7) | UNIT, scored(0.7, 0.7, 0.7), "QUALIFIED"),
        (limit("own.mean", min=0.7, on="bound") | UNIT, scored(0.8, 0.8), "NOT_QUALIFIED"),
        (limit("own.mean", min=0.7, on="bound") | UNIT, scored(*[0.8] * 60), "QUALIFIED"),
        (limit("own.mean", min=0.4) | UNIT, scored(0.8, DOWN), LIMITED),
        (limit("own.mean", min=0.9) | UNIT, scored(0.8, DOWN), INSUFFICIENT),
        (limit("own.mean", min=0.91) | UNIT, scored(0.8, DOWN), "NOT_QUALIFIED"),
        (limit("own.mean", min=0.6, max=0.7) | UNIT, scored(0.8, DOWN), INSUFFICIENT),
        (limit("own.mean", min=0.9) | UNIT, scored(0.8, ("CONTENT_REFUSED",)), "NOT_QUALIFIED"),
        (limit("own.mean", max=0.2) | UNIT, scored(0.3, DOWN), INSUFFICIENT),
        (limit("own.mean", max=0.2) | UNIT, scored(0.3, ("OUTPUT_TRUNCATED",)), INSUFFICIENT),
        (limit("own.mean", min=5) | {"check": [OWN]}, scored(7, DOWN), INSUFFICIENT),
        (limit("own.mean", min=5) | {"check": [OWN]}, scored(1, DOWN), INSUFFICIENT),
        (limit("correct.pass@1", min=1), answers("yes", DOWN), INSUFFICIENT),
        (limit("correct.pass^1", min=1), answers("no", DOWN), "NOT_QUALIFIED"),
        (limit("latencyP50Ms", max=10), spent(10, 99), "QUALIFIED"),
        (limit("latencyP95Ms", max=10), spent(10, 99), "NOT_QUALIFIED"),
        (limit("latencyP95Ms", max=10), spent(None, None), "NOT_QUALIFIED"),
        (limit("latencyP50Ms", max=10), spent(1, 1, None), "NOT_QUALIFIED"),
        (limit("latencyP50Ms", max=10), spent(1, 1, DOWN), LIMITED),
        (limit("latencyP95Ms", max=10), spent(1, 1, DOWN), INSUFFICIENT),
        (limit("latencyP50Ms", max=10), spent(99, DOWN), INSUFFICIENT),
        (limit("latencyP95Ms", max=10), spent(99, DOWN), "NOT_QUALIFIED"),
        (limit("meanTokens", max=10), spent(1, None), "NOT_QUALIFIED"),
        (limit("meanTokens", max=10), spent(DOWN, DOWN), INSUFFICIENT),
        (limit("meanTokens", max=10), spent(6, DOWN), INSUFFICIENT),
        (limit("meanTokens", max=10), spent(11, DOWN), "NOT_QUALIFIED"),
        (limit("totalCost", max=0.0036) | {"prices": PRICES}, spent(100, 200), "QUALIFIED"),
        (limit("totalCost", max=0.002) | {"prices": PRICES}, spent(100, DOWN), INSUFFICIENT),
        (limit("totalCost", max=0.003) | {"prices": PRICES}, spent(100, DOWN), LIMITED),
        (limit("totalCost", max=1) | {"prices": PRICES}, spent(100, None), "NOT_QUALIFIED"),
    ],
)
def test_verdicts(ledger, members, lines, verdict):
    assert (
        ledger.run(yes_suite(len(lines), **members), responses=lines, model="m").verdict == verdict
    )


@pytest.mark.parametrize(
    ("members", "said", "verdict"),
    [
        (limit("label.precision[class=x]", min=0.6), "xxxx", "NOT_QUALIFIED"),
        (limit("label.precision[class=x]", min=0.6), "yyyy", "NOT_QUALIFIED"),
        (limit("label.precision[class=x]", min=0.9), ["x", "x", "y", DOWN], INSUFFICIENT),
        (limit("label.precision[class=x]", min=0.6), ["x", DOWN, "x", "y"], INSUFFICIENT),
        (limit("label.precision[class=x]", min=0.9), ["x", DOWN, "y", "y"], LIMITED),
        (limit("label.recall[class=x]", min=1), ["x", DOWN, "y", "y"], INSUFFICIENT),
        (limit("label.recall[class=x]", min=1), ["x", "y", DOWN, "y"], "NOT_QUALIFIED"),
        (limit("label.f1[class=x]", min=1), ["x", DOWN, "y", "y"], INSUFFICIENT),
        (limit("label.macroF1", min=0.9), ["x", DOWN, "y", "y"], INSUFFICIENT),
        (limit("label.macroF1", min=0.8), ["x", DOWN, "y", "y"], INSUFFICIENT),
        (limit("label.macroF1", min=0.7), ["x", DOWN, "y", "y"], LIMITED),
    ],
)
def test_verdicts_on_classes(ledger, members, said, verdict):
    run = ledger.run(classifier("xxyy", **members), responses=answers(*said), model="m")
    assert run.verdict == verdict


def test_an_unknown_class_stays_out_of_a_default_bundle(ledger):
    suite = classifier(["Spam", "spam", "<b>ham|", 1.0], LABEL | {"ignore_case": True})
    run = ledger.run(suite, responses=answers("SPAM", "my own words", DOWN, "1"), model="m")
    assert run.confusion["label"].model_dump() == {
        "classes": ["1", "<b>ham|", "spam"],
        "counts": {"1": {"1": 1}, "spam": {"spam": 1}},
        "no_class": {"spam": 1},
        "no_answer": {"<b>ham|": 1},
    }
    assert "class names" in ok("export", "latest", "--out", "a.zip")["always_discloses"]
    assert b"my own words" not in stored_bytes("a.zip")
    assert "spam 0 0 1 1 0" in " ".join(text("show", "latest").stdout.split())
    ledger.report("r.md", "latest"), ledger.report("r.html", "latest")
    assert "| &lt;b&gt;ham\\| | 0 | 0 | 0 | 0 | 1 |" in Path("r.md").read_text()
    assert '<th scope="col">&lt;b&gt;ham|</th>' in Path("r.html").read_text()


def test_many_classes_are_shown_as_their_commonest_mistakes(ledger):
    names = [f"c{number}" for number in range(30)]
    ledger.run(classifier(names), responses=answers("c7", *names[1:]), model="m")
    assert "expected said trials c0 c7 1" in " ".join(text("show", "latest").stdout.split())


def test_a_classifier_resumes_and_rescores_with_its_classes(ledger):
    with pytest.raises(KeyError), ledger.record(classifier("xy"), model="m") as run:
        run.add(1, output="y")
        raise KeyError
    counts = ledger.resume("latest", responses=answers("y", "Y")).confusion["label"].counts
    assert counts == {"x": {"y": 1}}
    for suite, right in ((classifier("xy"), 0), (classifier("xy", LABEL | {"normalize": True}), 1)):
        assert ledger.rescore(run.run_id, suite, record=True).metrics["label"].numerator == right
    assert [each.level for each in ledger.replay_all().runs] == ["rederived"] * 3


@pytest.mark.parametrize(
    ("suite", "said"),
    [
        (classifier("xy", **limit("label.recall[class=z]", min=1)), "names no class"),
        (classifier("xy", **limit("label.macrof1", min=1)), "Did you mean 'label.macroF1'"),
        (classifier("xy", **limit("label.f1", min=1)), "for one class, or label.macroF1"),
        (classifier("xy", **limit("label.macroF1", min=90)), "Write 90% as 0.9"),
        (classifier("xy", LABEL | {"classes": ["x"]}), "not among `classes`"),
        (classifier("xy", LABEL | {"classes": ["x", "y", "x"]}), "twice"),
        (classifier(["x", ""]), "case 2: `expected` is not one line"),
        (classifier(["x", "y" * 65]), "1 to 64 characters"),
        (classifier(["x", "ann@example.com"]), "email address"),
        (classifier(["x", "sk-" + "a1" * 12]), "a class of the check label looks like a secret"),
        (classifier(range(1001)), "over 1,000 classes"),
        (classifier([f"{number:060}" for number in range(900)]), "40,000 bytes"),
        (yes_suite(2, **limit("correct.macroF1", min=1)), "no metric"),
        (yes_suite(2, **limit("correct.pass@2", min=1)), "--repeat 2"),
        (yes_suite(2, **limit("correct.pass@0", min=1)), "no metric"),
        (yes_suite(2, **limit("correct.mean[lang=fr]", min=1)), "no slice 'lang'"),
        (yes_suite(2, slices=["question"], **limit("meanTokens[question=x]", max=1)), "no live"),
        (yes_suite(2, **limit("totalCost", max=1)), "Add [prices]"),
        (yes_suite(2, **limit("meanTokens", max=-1)), "below 0"),
        (yes_suite(2, prices={"input": 1}), "prices.output: is missing"),
        (yes_suite(2, prices={"input": -1, "output": 1}), "prices.input"),
        (yes_suite(2, check=[OWN | {"scale": [5, 1]}]), "`scale` does not rise"),
        (yes_suite(2, **UNIT, **limit("own.mean", min=4)), "not from 0 to 1"),
    ],
)
def test_a_bad_setting_is_refused_with_nothing_written(ledger, suite, said):
    before = len(list(ledger.log()))
    with pytest.raises(InputError) as caught:
        ledger.run(suite, responses=answers("x", "y"), model="m")
    assert said in f"{caught.value} {caught.value.hint}"
    assert len(list(ledger.log())) == before


def test_a_score_off_its_scale_is_refused(ledger):
    with pytest.raises(InputError, match="outside its `scale`"):
        ledger.run(yes_suite(1, threshold=[], **UNIT), responses=scored(7), model="m")
    assert ledger.runs() == []


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        ({"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}, 3, 22),
        ({"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 7}, 7, 62),
        ({"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 4}, 7, 30),
        ({"total_tokens": 3}, 3, None),
        ({"prompt_tokens": 3}, None, None),
    ],
)
def test_each_way_of_naming_usage(ledger, usage, tokens, cost):
    suite = yes_suite(1, prices=PRICES, **limit("meanTokens", max=9))
    run = ledger.run(suite, responses=[{"case": 1, "output": "yes", "usage": usage}], model="m")
    assert run.metrics["meanTokens"].value == tokens
    assert run.metrics["totalCost"].value == (cost and cost / 1e6)


def test_tokens_include_failed_attempts_and_leave_out_the_judge(ledger):
    replies = iter([completion("", finish="error"), "yes"])
    verdict = '{"reason": "Yes.", "verdict": "pass"}'
    with Provider(lambda seen: next(replies)) as model, Provider(lambda seen: verdict) as judge:
        suite = yes_suite(
            1, judge={"endpoint": judge.url, "model": "m"}, **limit("meanTokens", max=9)
        )
        suite["check"].append({"name": "kind", "kind": "judge", "rubric": "It is kind."})
        run = ledger.run(suite, endpoint=model.url, model="m", retries=1)
    assert run.counts.usage == {"completion_tokens": 4, "prompt_tokens": 14}
    assert run.counts.judge_usage == {"completion_tokens": 2, "prompt_tokens": 7}
    assert run.metrics["meanTokens"].value == 18
    for rules in (suite, suite | {"prices": PRICES}):
        assert ledger.rescore(run.run_id, rules).metrics["meanTokens"].value == 18


def test_diff_tests_scores_and_budgets(ledger):
    suite = yes_suite(20, check=[OWN], **limit("latencyP50Ms", max=500))
    for score, latency in ((0.9, 100), (0.6, 200)):
        lines = [line | {"latency_ms": latency} for line in scored(*[score] * 20)]
        ledger.run(suite, responses=lines, model="m", label=str(latency))
    found = ledger.diff("100", "200").metrics
    assert found["own.mean"].difference == pytest.approx(-0.3)
    assert [found[name].regression for name in ("own", "own.mean", "latencyP50Ms")] == [0, 1, 1]


@pytest.mark.parametrize("metric", ["macroF1", "precision[class=x]", "f1[class=x]"])
def test_diff_tests_the_figures_of_classes_as_a_permutation_test_would(ledger, metric):
    chance, truth = random.Random(3), "x" * 20 + "y" * 40 + "z" * 40
    sides = [
        [each if chance.random() < right else chance.choice("xxyz") for each in truth]
        for right in (0.85, 0.7)
    ]
    runs = [ledger.run(classifier(truth), responses=answers(*s), model="m").run_id for s in sides]
    wanted, classes = np.array(list(truth)), np.array(list("xyz"))[:, None]

    def figure(said):
        said = classes.ravel()[said.astype(int)] == classes
        found, own = (said & (wanted == classes)).sum(1), (wanted == classes).sum(1)
        f1 = 2 * found / (said.sum(1) + own)
        return {"m": f1.mean(), "f": f1[0], "p": found[0] / said[0].sum()}[metric[0]]

    test = stats.permutation_test(
        [["xyz".index(each) for each in side] for side in sides],
        lambda before, after: figure(after) - figure(before),
        permutation_type="samples",
        n_resamples=3000,
        rng=1,
    )
    found = ledger.diff(*runs)
    assert found.metrics[f"label.{metric}"].paired.p_value == pytest.approx(test.pvalue, abs=0.02)
    assert found.cannot_tell is None


def test_the_gate_weighs_a_classifier_by_its_first_answers(ledger):
    suite = classifier("xxyy", threshold=[{"metric": "label.precision[class=x]", "min": 0.9}])
    for said in (["x", DOWN, "y", "y"], "xxyy"):
        ledger.run(suite, responses=answers(*said), model="honest")
    for said in (["x", DOWN, "x", DOWN], "xxyy"):
        ledger.run(suite, responses=answers(*said), model="retried")
    found = [ledger.check(suite, model=model).passed for model in ("honest", "retried")]
    assert found == [True, False]


def every_figure(ledger):
    cases = [{"question": "q", "label": each} for each in "xy"]
    names = ["words.mean", "words.pass@2", "words.pass^2", "latencyP95Ms", "meanTokens"]
    suite = yes_suite(
        cases,
        check=[LABEL, LABEL | {"name": "words", "kind": "token_f1"}],
        prices=PRICES,
        threshold=[{"metric": name, "min": 0.1} for name in names],
    )
    usage = {"prompt_tokens": 11, "completion_tokens": 22}
    lines = [
        {"case": case, "output": output, "latency_ms": 33, "usage": usage}
        for case, output in ((1, "x"), (1, "y"), (2, "y z z z"), (2, "y"))
    ]
    return ledger.run(suite, responses=lines, model="m", repeat=2)


def test_every_figure_recomputes_from_any_bundle(ledger):
    run = every_figure(ledger).model_dump(mode="json")
    for flags, level in (([], "recomputed"), (["--with-content"], "rederived")):
        ok("export", "latest", "--out", f"{level}.zip", *flags)
        [found] = ok("verify", f"{level}.zip")["runs"]
        assert (found["metrics"], found["confusion"]) == (run["metrics"], run["confusion"])
        assert found["level"] == level


@pytest.mark.parametrize(
    "metric",
    [
        *("words.mean", "words.pass@2", "words.pass^2", "latencyP95Ms", "meanTokens", "totalCost"),
        *("label.macroF1", *(f"label.{each}[class=y]" for each in ("precision", "recall", "f1"))),
    ],
)
def test_a_validly_signed_wrong_figure_is_caught(ledger, metric):
    run = every_figure(ledger)
    wrong = run.metrics[metric].model_copy(update={"value": 0.99, "numerator": 99})
    forged = run.model_copy(update={"metrics": run.metrics | {metric: wrong}})
    with rewriting(ledger) as intruder:
        digests = (each.conclusion().metrics_digest.encode() for each in (run, forged))
        intruder.edit(intruder.find("RunConcluded"), *digests)
    ok("export", "latest", "--out", "plain.zip")
    fails(3, "REPLAY_DIFFERS", "verify", "plain.zip")


@pytest.mark.parametrize(
    ("event", "old", "new", "code"),
    [
        ("ComparatorJudged", b'"score":0.4', b'"score":0.45', "REPLAY_DIFFERS"),
        ("ComparatorJudged", b'"score":0.4', b'"score":4', "IMPOSSIBLE_RUN"),
        ("ComparatorJudged", b'"predicted_class":"x"', b'"predicted_class":"y"', "IMPOSSIBLE_RUN"),
        ("ProviderCalled", b'"latency_ms":33', b'"latency_ms":333', "REPLAY_DIFFERS"),
        ("ProviderCalled", b'"prompt_tokens":11', b'"prompt_tokens":1', "REPLAY_DIFFERS"),
        ("RunStarted", b'["x","y"]', b'["x","y","y z z z"]', "IMPOSSIBLE_RUN"),
        ("RunStarted", b'["x","y"]', b'["x"]', "BAD_CONTENT"),
    ],
)
def test_a_validly_signed_wrong_trial_is_caught(ledger, event, old, new, code):
    every_figure(ledger)
    with rewriting(ledger) as intruder:
        intruder.edit(intruder.find(event, old), old, new)
    assert fails(3, code, "replay", "latest")


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_qualifies_and_rederives(ledger, example):
    ok("new", "mine", "--example", example)
    assert ok(*run_of(Path("mine")))["verdict"] == "QUALIFIED"
    assert ok("replay", "latest")["level"] == "rederived"


def test_the_starter_suits_a_reasoning_model(ledger):
    def reason(seen):
        if seen.body.keys() & {"temperature", "max_tokens"}:
            return Reply(400, {"error": {"code": "unsupported_value"}})
        return "<think>Hm.</think>\npositive"

    ok("new", "mine")
    with Provider(reason) as model:
        run = ledger.run("mine", endpoint=model.url, model="m")
    assert (run.counts.errors, str(run.metrics["well_formed"])) == ({}, "6/6")
    assert "maths" in fails(2, "BAD_USAGE", "new", "other", "--example", "math")["hint"]
