"""The submitting process's side: answers a job's workers about the user's modules."""

import contextlib
import dataclasses
import functools
import tempfile
import threading
import types
from collections.abc import Hashable
from typing import IO

from apache_beam.portability.api import beam_runner_api_pb2

from fresnel_runner.workers.modules.assignments import Assignments
from fresnel_runner.workers.modules.comparison import Change, Comparison
from fresnel_runner.workers.modules.guard import MISSED, Guard
from fresnel_runner.workers.modules.outline import Node, Outline
from fresnel_runner.workers.modules.ownership import namespace, own_modules
from fresnel_runner.workers.modules.pickling import Copier, is_random
from fresnel_runner.workers.modules.snapshot import Snapshot
from fresnel_runner.workers.modules.usage import Usage


class NotCarried(Exception):
    """Its arguments are the name of the thing, and the cause."""

    def __str__(self) -> str:
        thing, cause = self.args
        return f"{thing} cannot be copied to it: {cause.rstrip('.')}."


@dataclasses.dataclass(frozen=True)
class Changes:
    file: IO[bytes]
    """Pickles, for `receiver`. A file keeps a large table out of memory."""
    modules_named: list[str]


class Sender:
    """Takes a snapshot when it is made, and does the rest only when a worker asks."""

    _last_job_was_small = False
    """Then this one may be too, as in a test suite, and skips what it does not name."""

    def __init__(self, pipeline: beam_runner_api_pb2.Pipeline, is_eager: bool) -> None:
        """`is_eager` says that the job's worker processes start with it."""
        self._pipeline = pipeline
        self._modules = own_modules()
        self.files: dict[str, str | None] = {
            name: namespace(module).get("__file__")
            for name, module in self._modules.items()
        }
        is_sparing = Sender._last_job_was_small and not is_eager
        self._snapshot = Snapshot(
            self._modules, lambda: self._usage.names(), is_sparing
        )
        self._was_asked = False
        self._lock = threading.Lock()
        self._outlines: dict[tuple[str, ...], Outline] = {}
        self._written: dict[Hashable, Changes] = {}
        """Most workers need the same changes, and these are then pickled once."""

    @functools.cached_property
    def _usage(self) -> Usage:
        return Usage(self._pipeline.SerializeToString(), self.files)

    def used_modules(self, loaded: list[str]) -> list[str]:
        with self._lock:
            self._was_asked = True
            return self._usage.modules(loaded)

    def changes(self, modules: list[str], theirs: list[Node]) -> Changes:
        """What makes a fresh import of `modules`, outlined in `theirs`, into ours."""
        with self._lock:
            ours = self._outline(tuple(modules))
            comparison = Comparison(ours, theirs)
            self._check_unseen(ours, comparison)
            changes = tuple(comparison.changes())
            options = list(comparison.options())
            key = (*modules, changes, tuple(comparison.pairs.items()), repr(options))
            if key not in self._written:
                self._written[key] = self._write(ours, comparison, changes)
            return self._written[key]

    def sharers(self, modules: list[str]) -> list[str]:
        """The other modules that hold, as a global, what `modules` cannot have copied.

        Their imports may make it afresh, and then it needs no copy.
        """
        with self._lock:
            ours = self._outline(tuple(modules))
        bound = {
            id(value)
            for value, node in zip(ours.objects, ours.nodes, strict=True)
            if node.digest and (node.digest.is_partial or node.digest.locks)
        }
        return [
            name
            for name, module in self._modules.items()
            if name not in modules
            and not bound.isdisjoint(map(id, namespace(module).copy().values()))
        ]

    def _outline(self, names: tuple[str, ...]) -> Outline:
        if names not in self._outlines:
            modules = {name: self._modules[name] for name in names}
            self._outlines[names] = Outline(modules, self._snapshot)
            self._outlines[names].note_results()
        return self._outlines[names]

    @functools.cached_property
    def _assignments(self) -> Assignments:
        return Assignments(filter(None, self.files.values()))

    def _check_unseen(self, ours: Outline, comparison: Comparison) -> None:
        for number in comparison.unseen():
            for holder, label in comparison.route(number):
                name = label[1] if isinstance(label, tuple) else label
                kind = type(ours.objects[holder])
                in_instance = not issubclass(kind, type | types.ModuleType)
                if isinstance(name, str) and self._assignments.has(name, in_instance):
                    raise NotCarried(
                        comparison.path(number),
                        f"it cannot be pickled, and the program assigns to {name}, so "
                        "a fresh import may not make the same.",
                    )

    def _check_missed(
        self,
        guard: Guard,
        ours: Outline,
        comparison: Comparison,
        changes: tuple[Change, ...],
    ) -> None:
        for change in changes:
            parts = [ours.objects[change.holder]]
            with contextlib.suppress(AttributeError):
                parts.append(namespace(parts[0]))
            if any(id(part) in guard.missed for part in parts):
                raise NotCarried(comparison.path(change.holder), MISSED)

    def _write(
        self, ours: Outline, comparison: Comparison, changes: tuple[Change, ...]
    ) -> Changes:
        guard = Guard(self._snapshot)
        self._check_missed(guard, ours, comparison, changes)
        file = tempfile.TemporaryFile()  # noqa: SIM115
        pairs = comparison.pairs
        copier = Copier(
            file,
            self._snapshot,
            guard,
            frozenset(ours.modules),
            numbers={id(ours.objects[n]): theirs for n, theirs in pairs.items()},
            locks=comparison.remade_locks,
            library_globals=ours.library_globals,
            results=ours.results,
            refused={
                id(value): "every copy would draw the same random numbers."
                for value in filter(is_random, ours.objects)
            },
        )
        try:
            copier.dump((list(comparison.options()), len(changes)))
            for change in changes:
                paths = {n: comparison.path(change.holder, n) for n in change.changed}
                copier.dump((pairs[change.holder], paths, list(change.removed)))
                for label, path in paths.items():
                    try:
                        copier.dump(ours.members[change.holder][label])
                        guard.confirm()
                    except Exception as error:
                        raise NotCarried(path, str(error)) from None
            file.flush()
        except BaseException:
            file.close()
            raise
        return Changes(file, [n for n in self._modules if n in copier.modules_named])

    def close(self) -> None:
        Sender._last_job_was_small = not self._was_asked
        for changes in list(self._written.values()):
            changes.file.close()
