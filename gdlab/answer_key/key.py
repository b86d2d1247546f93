"""An assignment's answer key: evaluates observations, and generates the checks' reference data."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from threading import RLock
from typing import Any

from gdlab_runtime.checks import ExerciseReference, evaluate_observation
from gdlab_runtime.checks.result import CheckResult
from gdlab_runtime.exceptions import TimeLimitError
from gdlab_runtime.execution.timeout import TimeLimit

from ..cache import NO_CACHE, DiskCache, format_json, load_cache_keys
from ..course.discovery import ADVANCED_ASSIGNMENT, BUNDLED_COURSE
from ..course.source import AssignmentSource
from ..course.source_files import find_referenced_data_files, list_data_files
from ..digest import compute_digest, compute_file_digest
from ..exceptions import CourseError
from .edits import SolutionSource
from .key_file import MutationKind, load_key_file
from .sampled_exercise import SampledExercise
from .validation import validate_mutations

_EXERCISE_TIMEOUT_SECONDS = 30
_CACHE_KEYS_FILENAME = "keys.json"  # In the reference data: the cache key of each exercise.
_USE_PATTERN = re.compile(r"""(?m)^\s*["']?use["']?\s*=\s*\[([^]]*)]""")
_STRING_PATTERN = re.compile(r"""["']([^"'\n]+)["']""")


class AnswerKey:
    """The key files in `directory`, applied to the solutions of `source`. It is thread-safe.

    Args:
        seed: The course's secret seed, which determines the hidden inputs.
        external_exercises: The names of the other assignments' exercises, whose key files are
            in `directory` too.
        cache: Stores expected values, so it is as confidential as the key files.
    """

    def __init__(
        self,
        directory: Path,
        source: AssignmentSource,
        seed: int,
        external_exercises: Iterable[str] = (),
        cache: DiskCache = NO_CACHE,
    ) -> None:
        self.directory, self._source, self._seed, self._cache = directory, source, seed, cache
        self._exercises = {
            name: exercise for name, exercise in source.exercises.items() if not exercise.is_written
        }
        self._external_exercises = set(external_exercises)
        self._namespaces: dict[str, dict[str, Any]] = {}  # By notebook name.
        self._samples: dict[tuple[str, bool], SampledExercise] = {}
        self._hidden_references: dict[str, ExerciseReference] = {}
        self._lock = RLock()

    @cached_property
    def digest(self) -> str:
        """A digest of the key files, solutions and setup cells, and of the files that they use."""
        solutions = {name: exercise.solution for name, exercise in self._exercises.items()}
        setup_code = []
        for notebook in self._source.notebooks.values():
            setup_code += [notebook.setup_cell["source"], *notebook.module_sources]
        code = "\n".join([*self._key_texts.values(), *solutions.values(), *setup_code])
        file_digests = _hash_files(find_referenced_data_files(self._source.directory, code))
        return compute_digest(self._key_texts, solutions, setup_code, *file_digests)

    @cached_property
    def data_file_digests(self) -> list[tuple[str, str]]:
        """The name and the digest of each of the instructor's files in the source directory."""
        return _hash_files(list_data_files(self._source.directory))

    def get_hidden_cases(self, name: str) -> list[dict[str, Any]]:
        """Return the hidden test cases of the exercise `name`. They contain no expected values."""
        return self._get_hidden_reference(name).cases

    def evaluate_observation(self, name: str, observation: Any) -> CheckResult:
        """Evaluate the untrusted `observation` of an answer on the hidden cases of `name`."""
        return evaluate_observation(self._get_hidden_reference(name), observation)

    def list_examples(self, name: str) -> list[tuple[MutationKind, str, str]]:
        """Return the kind, name and source code of each variant and mistake of exercise `name`."""
        sample = self.sample_exercise(name, hidden=False)
        return [
            (mutation.kind, mutation.name, sample.solution.format_source(body))
            for mutation, body in validate_mutations(sample, sample.key.mutations).items()
        ]

    def write_reference_data(self, directory: Path, bundled_directory: Path | None = None) -> None:
        """Validate every key file, then write the public checks' reference data to `directory`.

        Args:
            bundled_directory: ExerciseReference data to copy for the exercises that are unchanged.

        Raises:
            CourseError: A key file is invalid. Nothing is written in that case.
        """
        cache_keys = {name: self._compute_cache_key(name) for name in self._exercises}
        bundled_keys = {}
        if bundled_directory:
            bundled_keys = load_cache_keys(bundled_directory / _CACHE_KEYS_FILENAME)
        files = {_CACHE_KEYS_FILENAME: format_json(cache_keys).encode()}
        for name, cache_key in cache_keys.items():
            paths = f"checks/{name}.json", f"further/{name}.json"
            try:
                with TimeLimit(_EXERCISE_TIMEOUT_SECONDS):
                    if bundled_directory and bundled_keys.get(name) == cache_key:
                        files |= {path: (bundled_directory / path).read_bytes() for path in paths}
                    else:
                        files |= zip(paths, map(_encode_json, self._get_public_data(name)))
                    self._get_hidden_data(name, "validated", _validate_own_mutations)
                    self._get_hidden_reference(name)  # Warm the cache for `gdlab grade`.
            except TimeLimitError:
                raise CourseError(
                    f"{self.directory / name}.toml: the edited solutions did not finish within "
                    f"{_EXERCISE_TIMEOUT_SECONDS} s. One of them may have an infinite loop."
                ) from None
        for path, content in files.items():
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_bytes(content)

    def sample_exercise(self, name: str, *, hidden: bool) -> SampledExercise:
        """Return the exercise `name` with the grader's `hidden` inputs, or with the public ones."""
        with self._lock:
            if (name, hidden) not in self._samples:
                exercise, key = self._exercises[name], load_key_file(self.directory, name)
                notebook = self._source.notebooks[exercise.notebook_name]
                if notebook.name not in self._namespaces:
                    self._namespaces[notebook.name] = notebook.build_namespace()
                solution = SolutionSource(name, exercise.solution, self._namespaces[notebook.name])
                seed = self._seed if hidden else None
                self._samples[name, hidden] = SampledExercise(key, solution, seed)
            return self._samples[name, hidden]

    def _get_public_data(self, name: str) -> list[dict[str, Any]]:
        """Return the content of checks/<name>.json and of further/<name>.json."""

        def compute_public_data() -> list[dict[str, Any]]:
            sample = self.sample_exercise(name, hidden=False)
            _validate_own_mutations(sample)
            return [
                sample.reference_data | {"mistakes": sample.mistakes},
                sample.supplementary_data,
            ]

        cache_key = self._compute_cache_key(name)
        return self._cache.get_or_compute(f"{name}.public", cache_key, compute_public_data)

    def _get_hidden_reference(self, name: str) -> ExerciseReference:
        with self._lock:
            if name not in self._hidden_references:
                self._hidden_references[name] = ExerciseReference.from_json(
                    self._get_hidden_data(name, "numbers", lambda sample: sample.reference_data),
                    cache(lambda: self._get_hidden_mistakes(name)),
                    lambda: self._get_hidden_data(
                        name, "further", lambda sample: sample.supplementary_data
                    ),
                )
            return self._hidden_references[name]

    def _get_hidden_mistakes(self, name: str) -> list[dict[str, Any]]:
        with self._lock:
            mistakes = self._get_hidden_data(name, "mistakes", lambda sample: sample.mistakes)
            self._samples.pop((name, True), None)  # Free the runs of the mistakes, which are large.
            return mistakes

    def _get_hidden_data[T](
        self, name: str, suffix: str, extract: Callable[[SampledExercise], T]
    ) -> T:
        """Return `extract` of the hidden sample of `name`, cached as `<name>.<suffix>`."""
        with self._lock:
            return self._cache.get_or_compute(
                f"{name}.{suffix}",
                [self._compute_cache_key(name), self._seed],
                lambda: extract(self.sample_exercise(name, hidden=True)),
            )

    def _compute_cache_key(self, name: str) -> str:
        """Return a digest of the inputs of the reference data of `name`, except for the seed."""
        notebook = self._source.notebooks[self._exercises[name].notebook_name]
        return compute_digest(
            name,
            self._key_texts.get(f"{name}.toml"),
            [text for path, text in sorted(self._key_texts.items()) if path.startswith("shared/")],
            notebook.setup_cell["source"],
            [each.solution for each in notebook.exercises.values() if not each.is_written],
            self.data_file_digests,
        )

    @cached_property
    def _key_texts(self) -> dict[str, str]:
        """The text of each key file by relative path, except for other assignments' files.

        The files of the bundled advanced assignment are excluded even if the course does not have
        it, so that adding or deleting that assignment does not invalidate grades.
        """
        texts = {
            path.relative_to(self.directory).as_posix(): path.read_text("utf-8-sig", "replace")
            for pattern in ("[!.]*.toml", "shared/[!.]*.toml")
            for path in self.directory.glob(pattern)
        }
        own_names = self._source.exercises.keys()
        advanced_paths = {f"{name}.toml" for name in _load_advanced_exercise_names() - own_names}
        excluded = advanced_paths | {
            f"{name}.toml" for name in self._external_exercises - own_names
        }
        excluded |= _find_shared_paths(texts[path] for path in texts.keys() & advanced_paths)
        excluded -= _find_shared_paths(texts[path] for path in texts.keys() - advanced_paths)
        return {path: text for path, text in texts.items() if path not in excluded}


@cache
def _load_advanced_exercise_names() -> set[str]:
    return set(AssignmentSource(BUNDLED_COURSE / "source" / ADVANCED_ASSIGNMENT).exercises)


def _find_shared_paths(key_texts: Iterable[str]) -> set[str]:
    """Return the paths in the `use` lists of `key_texts`. Parsing TOML would slow every command."""
    use_lists = (names for text in key_texts for names in _USE_PATTERN.findall(text))
    return {f"shared/{name}.toml" for names in use_lists for name in _STRING_PATTERN.findall(names)}


def _validate_own_mutations(sample: SampledExercise) -> None:
    """Validate the variants and mistakes of `sample` that are not from a shared file."""
    validate_mutations(
        sample, [mutation for mutation in sample.key.mutations if not mutation.is_shared]
    )


def _hash_files(paths: list[Path]) -> list[tuple[str, str]]:
    return [(path.name, compute_file_digest(path)) for path in paths]


def _encode_json(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode() + b"\n"
