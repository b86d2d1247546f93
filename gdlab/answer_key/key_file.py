"""Loads an exercise's key file, merged with the shared files that it uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..exceptions import CourseError
from .edits import SolutionEdit
from .schema import EdgeTable, KeyOptions, load_key_table

type MutationKind = Literal["variant", "mistake"]


@dataclass(frozen=True)
class SolutionMutation:
    """One implementation of a variant or of a mistake."""

    kind: MutationKind
    name: str
    message: str
    edit: SolutionEdit
    group: str  # Variants of the same group are mutually exclusive.
    path: Path  # The file that defines it.
    is_shared: bool  # Whether that is a shared file.


@dataclass(frozen=True)
class KeyFile:
    path: Path
    options: KeyOptions
    inputs: list[str]  # Python scripts that generate the arguments, in execution order.
    hints: dict[str, str]  # By diagnosis name. The key "" has the general hint.
    edges: dict[str, EdgeTable]
    variants: list[SolutionMutation]
    mistakes: list[SolutionMutation]  # Those of the exercise precede those of shared files.

    @property
    def mutations(self) -> list[SolutionMutation]:
        """All variants, followed by all mistakes."""
        return self.variants + self.mistakes


def load_key_file(directory: Path, exercise_name: str) -> KeyFile:
    """Load the key of `exercise_name` from `directory`. Raise `CourseError` if it is invalid."""
    path = directory / f"{exercise_name}.toml"
    main_table = load_key_table(path, f"It must define the `inputs` of `{exercise_name}`.")
    shared_paths = [directory / "shared" / f"{name}.toml" for name in main_table.use]
    tables = {file: load_key_table(file, f"{path.name} uses it.") for file in shared_paths}
    for shared_path, table in tables.items():
        if "use" in table.model_fields_set:
            raise CourseError(f"{shared_path}: a shared file cannot `use` another.")
    tables[path] = main_table
    options = KeyOptions()
    for table in tables.values():
        overrides = table.model_dump(include=set(KeyOptions.model_fields), exclude_unset=True)
        options = options.model_copy(update=overrides)
    hints = {name: hint for table in tables.values() for name, hint in table.hints.items()}

    def iter_mutations(kind: MutationKind) -> Iterator[SolutionMutation]:
        for file in path, *shared_paths:
            for name, entry in getattr(tables[file], kind).items():
                group = name if getattr(entry, "group", None) is None else entry.group
                edits = [SolutionEdit(replacements=tuple(pairs.items())) for pairs in entry.edit]
                for edit in edits + [SolutionEdit(body=body) for body in entry.body]:
                    yield SolutionMutation(
                        kind, name, entry.message, edit, group, file, file != path
                    )

    return KeyFile(
        path=path,
        options=options,
        inputs=[table.inputs for table in tables.values()],
        hints=hints | {"": options.hint},
        edges={name: edge for table in tables.values() for name, edge in table.edge.items()},
        variants=list(iter_mutations("variant")),
        mistakes=list(iter_mutations("mistake")),
    )
