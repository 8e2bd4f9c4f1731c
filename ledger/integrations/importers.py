"""The importers, by tool. Each file is offered to them in this order."""

from collections.abc import Iterable
from pathlib import Path

from evalledger.importing.base import Context, ImportedRun, Importer, SourceFile
from evalledger.integrations.deepeval.importer import read_deepeval
from evalledger.integrations.inspect.importer import read_inspect
from evalledger.integrations.lm_eval.importer import read_lm_eval
from evalledger.integrations.promptfoo.importer import read_promptfoo
from evalledger.integrations.pydantic_evals.importer import read_pydantic_evals
from evalledger.integrations.skillmux.importer import read_skillmux


def _read_depverdict(source: SourceFile, context: Context) -> Iterable[ImportedRun] | None:
    if not source.first.keys() & {"qualification", "qualification_id"}:
        return None
    # Late, because it loads the migration suites.
    from evalledger.integrations.depverdict.importer import read_depverdict

    return read_depverdict(source, context)


def table_importer(mapping: Path) -> Importer:
    from evalledger.integrations.table.importer import TableImporter
    from evalledger.integrations.table.mapping import read_mapping

    return TableImporter(read_mapping(mapping))


IMPORTERS: dict[str, Importer] = {
    "Inspect": read_inspect,
    "promptfoo": read_promptfoo,
    "lm-evaluation-harness": read_lm_eval,
    "pydantic-evals": read_pydantic_evals,
    "DeepEval": read_deepeval,
    "Skillmux": read_skillmux,
    "DepVerdict": _read_depverdict,
}
