"""The files that `ckt refine` writes: checked before the search, and written together after it."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import attrs

from ckt_adapters.cli.model_options import rule_from
from ckt_adapters.cli.refine_job import Job, with_mapping
from ckt_adapters.files import FilePath
from ckt_adapters.qmatrix import proposals_csv, q_csv
from ckt_adapters.qmatrix.datashop_import import Template
from ckt_adapters.tables.sources import STANDARD_INPUT
from ckt_engine import Model, model_to_json
from ckt_engine.display.progress import Progress
from ckt_engine.errors import InputError, listed
from ckt_engine.fit import fit
from ckt_engine.log import Log
from ckt_engine.remap import Remapping, StepMap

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

    @classmethod
    def of(cls, args: argparse.Namespace) -> Self:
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
        inputs = [*args.answers, args.q, args.model, args.template, args.apply, args.locks]
        if inputs.count(STANDARD_INPUT) > 1:
            raise InputError("standard input can stand for one file only; name the others")
        return cls(args, paths, _template(args))

    def rehearse(self, job: Job) -> None:
        """Raise now what writing would raise after a long search."""
        if "q" in self.paths:
            q_csv(job.mapping)
        if "model" in self.paths and self._refits(job):
            rule_from(self.args, job.model)
        if self.template:
            self.template.filled(job.mapping, self.args.name, self.args.kc_model)

    def render(
        self, job: Job, result: Remapping, progress: Progress
    ) -> tuple[dict[FilePath, Iterable[str]], list[str]]:
        """Each file's lines, and notes on them."""
        refined, paths = result.refined, self.paths
        files: dict[FilePath, Iterable[str]] = {}
        notes: list[str] = []
        if "q" in paths:
            files[paths["q"]] = q_csv(refined)
        if "model" in paths:
            model = self._model(job, refined, progress)
            files[paths["model"]] = [model_to_json(model)]
            notes += self._model_notes(job, refined, model)
        if self.template:
            made = self.template.filled(refined, self.args.name, self.args.kc_model)
            files[paths["datashop"]] = made.lines
            notes.append(f"The DataShop import file adds the KC model '{made.name}'.")
            if made.rows_without_kc:
                notes.append(f"Steps that it leaves without a KC: {made.rows_without_kc:,}.")
            if made.unmatched:
                notes.append(f"The export has no row for {listed(made.unmatched, 3)}.")
        if "proposals" in paths:
            files[paths["proposals"]] = proposals_csv(result.changes)
        return files, notes

    def _refits(self, job: Job) -> bool:
        return isinstance(job.answers, Log) and not self.args.keep_params

    def _model(self, job: Job, refined: StepMap, progress: Progress) -> Model:
        model = with_mapping(job.model, refined)
        if not isinstance(job.answers, Log) or not self._refits(job):
            return model
        layer = self.args.model is None or job.model.calibration is not None
        rule = rule_from(self.args, model)
        return fit(job.answers, rule, start=model, calibration=layer, progress=progress).model

    def _model_notes(self, job: Job, refined: StepMap, model: Model) -> Iterator[str]:
        if self._refits(job):
            yield "The model's parameters were refitted to all students, under the new mapping."
        elif (self.args.model, self.args.params) == (
            None,
            None,
        ) or model.default != job.model.default:
            yield (
                "KCs without parameters of their own got typical ones in the model, not estimates: "
                "run `ckt fit` on a log, or pass --params."
            )
        if job.model.calibration and not model.calibration:
            yield "The calibration layer belongs to the old mapping, and is left out of the model."
        if refined.unlisted:
            yield (
                f"The model leaves {len(refined.unlisted):,} unchanged steps to the log's own KCs, "
                "so that it audits as before; `ckt audit --save-model` lists them all."
            )
        if bare := [step.item for step, kcs in refined.needs.items() if not kcs]:
            yield f"Left out of the model, since they have no KC: {listed(bare, 40)}."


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
