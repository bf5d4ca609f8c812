"""The commands that act on an audit's advice."""

import argparse
from collections.abc import Sequence
from typing import Self

import attrs

from ckt_adapters.cli.spelling import command, free_name, options, path, reading
from ckt_engine.audit import Audit
from ckt_engine.audit.findings import Records, ranked
from ckt_engine.audit.judges import TOO_LITTLE_DATA
from ckt_engine.audit.problems import LESSON_PROBLEMS, MOST_AFFECTED

_CLASS = "--students", "100"  # With under 73, no simulation can show that a policy is safe.


@attrs.frozen
class Rerun:
    """The words by which another command gets an audit's input.

    Attributes:
        log: The files and how to read them. Empty if they cannot be read a second time.
        parameters, settings: Any `--model` or `--params`; and the options that change the model.
        saved: The file that `--save-model` wrote.
        first: A command that has to make the files.
    """

    log: Sequence[str]
    parameters: Sequence[str]
    settings: Sequence[str] = ()
    held_out: Sequence[str] = ()
    saved: str | None = None
    first: str | None = None

    @classmethod
    def of(cls, args: argparse.Namespace) -> Self:
        piped = any(log == "-" or log.startswith("/dev/") for log in args.logs)
        return cls(
            log=[] if piped else reading(args),
            parameters=["--model", path(args.model)] if args.model else [*options(args, "params")],
            settings=[*options(args, "threshold", "min_success", "textbook")],
            held_out=[*options(args, "held_out")],
            saved=args.save_model and path(args.save_model),
        )

    def commands(
        self, found: Audit, *, pages: bool = False, show_ids: bool = True
    ) -> dict[str, list[str]]:
        """For each advice's action, and for `policies` and `simulate`. They may write `pages`."""

        def page(name: str) -> list[str]:
            return ["--html", free_name(name)] if pages else []

        def look_at(students: Records) -> list[str]:
            labels = {} if show_ids else {one: label for label, one in found.labels.items()}
            worst = [labels.get(row["student"], row["student"]) for row in students[:1]]
            return self._audit(f"--student={worst[0]}") if worst else []

        simulation = self._simulation(found, page("simulation.html"))
        # The findings are the conjunctive rule's, whatever the model was fitted under.
        rule = [] if found.basis.model.rule in (None, "conjunctive") else ["--rule", "conjunctive"]
        fitting = self._on_log("fit", *self.settings, *rule, "--out", free_name("fitted.json"))
        commands = {
            "blame": fitting + simulation,
            "cut": fitting,
            "repair": self._on_log("refine", *rule, *page("refinement.html")),
            "help": look_at(found.stuck_pairs),
            "extend": look_at(ranked(found.by_student, "under_practised")),
        }
        # Unless it is known to be held out, a fitted model may have seen these students.
        refit = ["--refit"] * (found.basis.model.rule is not None and not self.held_out)
        policies = self._on_log("policies", *self.settings, *rule, *refit, *page("policies.html"))
        chosen = {"policies": [] if found.unconfirmed == TOO_LITTLE_DATA else policies}
        chosen |= {one.action: commands.get(one.action, []) for one in found.advice}
        chosen["simulate"] = [] if "blame" in chosen else simulation
        if self.first is not None:
            next(filter(None, chosen.values())).insert(0, self.first)
        return chosen

    def _simulation(self, found: Audit, page: list[str]) -> list[str]:
        """One command if a model file can be simulated; else first one that saves such a file."""

        def simulate(*words: str) -> list[str]:
            return [command("simulate", *words, *_CLASS, *page)]

        model, lesson = found.basis.model, ("--lesson", MOST_AFFECTED)
        if self.saved is not None:
            return simulate("--model", self.saved, *lesson)
        if MOST_AFFECTED in model.lessons:
            return simulate(*self.parameters, *self.settings, *lesson)
        if 0 < len(model.problems) <= LESSON_PROBLEMS:
            return simulate(*self.parameters, *self.settings)
        saved = free_name("for-simulation.json")
        saving = self._audit("--save-model", saved)
        return saving and [*saving, *simulate("--model", saved, *lesson)]

    def _audit(self, *words: str) -> list[str]:
        return self._on_log("audit", *self.settings, *self.held_out, *words)

    def _on_log(self, name: str, *words: str) -> list[str]:
        return [command(name, *self.log, *self.parameters, *words)] if self.log else []
