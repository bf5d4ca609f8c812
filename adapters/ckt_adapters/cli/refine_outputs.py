"""The files that `ckt refine` writes: checked before the search, and written together after it."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import attrs

from ckt_adapters.files import FilePath
from ckt_adapters.qmatrix import proposals_csv, q_csv
from ckt_adapters.qmatrix.datashop_import import Template
from ckt_adapters.qmatrix.inputs import Inputs
from ckt_adapters.readers.tables.sources import STANDARD_INPUT
from ckt_engine import Model, Rule, model_to_json
from ckt_engine.declarations import rule_for
from ckt_engine.errors import InputError, listed
from ckt_engine.log import Log
from ckt_engine.mapping import MapChange, Refinement
from ckt_engine.progress import Progress
from ckt_engine.remap import refined_model

KINDS = {
    "q": "the Q-matrix",
    "model": "the model",
    "datashop": "the DataShop import file",
    "proposals": "the proposals",
    "page": "the page",
}
_BY_SUFFIX = {".csv": "q", ".json": "model"}


@attrs.frozen(eq=False)
class Outputs:
    """`paths` has a file for each of `KINDS` that was asked for."""

    args: argparse.Namespace
    paths: dict[str, str]
    template: Template | None
    start: Model
    rule: Rule | None

    @classmethod
    def of(cls, args: argparse.Namespace, start: Model, rule: Rule | None) -> Self:
        page = args.html and str(args.html)
        named = (args.out_q, args.out_model, args.out_datashop, args.proposals, page)
        paths = {kind: path for kind, path in zip(KINDS, named, strict=True) if path is not None}
        if args.out is not None:
            kind = _BY_SUFFIX.get(Path(args.out).suffix.lower(), "q" if args.q else "model")
            if kind in paths:
                raise InputError(f"--out and --out-{kind} both name {KINDS[kind]}; give one")
            paths[kind] = args.out
        if not {"", STANDARD_INPUT}.isdisjoint(paths.values()):
            raise InputError("an output needs a file's name; --json prints the result")
        inputs = [
            *args.logs,
            args.factors,
            args.q,
            args.model,
            args.template,
            args.apply,
            args.locks,
        ]
        if inputs.count(STANDARD_INPUT) > 1:
            raise InputError("standard input can stand for one file only; name the others")
        return cls(args, paths, _template(args), start, rule)

    def rehearse(self, given: Inputs) -> None:
        """Raise now what writing would raise after a long search."""
        if "q" in self.paths:
            q_csv(given.mapping)
        if "model" in self.paths and self._log_to_fit(given):
            rule_for(self.start, self.rule)
        if self.template:
            self.template.filled(given.mapping, self.args.name, self.args.kc_model)

    def render(
        self, given: Inputs, result: Refinement, declined: Iterable[MapChange], progress: Progress
    ) -> tuple[dict[FilePath, Iterable[str]], list[str]]:
        """Each file's lines, and notes on them."""
        refined, paths = result.refined, self.paths
        files: dict[FilePath, Iterable[str]] = {}
        notes: list[str] = []
        if "q" in paths:
            files[paths["q"]] = q_csv(refined)
        if "model" in paths:
            log = self._log_to_fit(given)
            model, notes = refined_model(refined, self.start, log, self.rule, progress=progress)
            files[paths["model"]] = [model_to_json(model)]
        if self.template:
            made = self.template.filled(refined, self.args.name, self.args.kc_model)
            files[paths["datashop"]] = made.lines
            notes.append(f"The DataShop import file adds the KC model '{made.name}'.")
            if made.rows_without_kc:
                notes.append(f"Steps that it leaves without a KC: {made.rows_without_kc:,}.")
            if made.unmatched:
                notes.append(f"The export has no row for {listed(made.unmatched, 3)}.")
        if "proposals" in paths:
            files[paths["proposals"]] = proposals_csv(result.changes, declined)
        return files, notes

    def _log_to_fit(self, given: Inputs) -> Log | None:
        answers = None if self.args.keep_params else given.answers
        return answers if isinstance(answers, Log) else None


def _template(args: argparse.Namespace) -> Template | None:
    if args.out_datashop is None:
        if (args.template, args.name) != (None, None):
            raise InputError("--template and --name are for --out-datashop FILE; add that")
        return None
    if args.template is None and args.q in (None, STANDARD_INPUT):
        raise InputError(
            "--out-datashop needs --template FILE, your export of a KC model from DataShop: "
            "only that has the Step IDs that an import goes by"
        )
    template = Template.read(args.template or args.q, args.encoding)
    template.model_name(args.name)
    return template
