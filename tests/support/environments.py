"""Virtual environments that contain only the given requirements, created without the network."""

import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def resolve_distributions(requirements):
    """Return the installed distributions of `requirements` and their dependencies, by name."""
    distributions, visited, queue = {}, set(), list(map(Requirement, requirements))
    while queue:
        requirement = queue.pop()
        name = canonicalize_name(requirement.name)
        distributions[name] = metadata.distribution(name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                for dependency in map(Requirement, distributions[name].requires or []):
                    if not dependency.marker or dependency.marker.evaluate({"extra": extra}):
                        queue.append(dependency)
    return distributions


def create_environment(directory, requirements, excluded_names=()):
    """Create an environment in `directory` from installed files, and return its `bin` directory.

    The distributions named in `excluded_names` are omitted, but their dependencies are included.
    """
    venv.create(directory, symlinks=True)
    prefix = Path(sysconfig.get_path("data"))
    for name, distribution in resolve_distributions(requirements).items():
        for file in distribution.files if name not in excluded_names else ():
            source = Path(file.locate()).resolve()
            target = directory / source.relative_to(prefix.resolve())
            if source.exists() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                if target.parent.name == "bin":
                    target.write_bytes(source.read_bytes().replace(bytes(prefix), bytes(directory)))
                    target.chmod(0o755)
                else:
                    link_or_copy_file(source, target)
    return directory / "bin"


def link_or_copy_file(source, target):
    try:
        target.hardlink_to(source)
    except OSError:  # `target` is on another file system.
        target.write_bytes(source.read_bytes())
