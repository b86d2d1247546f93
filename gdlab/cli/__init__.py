"""The `gdlab` command. Subcommands use `lazy import`, so that `--help` does not load nbgrader."""

import sys

import click

from ..exceptions import CourseError
from ..filesystem.writing import describe_os_error
from . import course, grading, marking, platforms, reports, roster


class _CommandGroup(click.Group):
    """Lists commands in definition order, and reports expected errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        if sys.platform == "win32":
            raise click.ClickException(
                "The instructor's commands need Linux or macOS. On Windows, run them in WSL "
                "(`wsl --install`). Students can use any system."
            )
        # jsonschema imports this optional module, which takes 0.8 s, for a format that notebooks
        # do not use. A None entry makes the import fail immediately.
        sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
        try:
            return super().invoke(ctx)
        except CourseError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # For example `gdlab grade | head`. click exits without a message.
        except OSError as error:
            raise click.ClickException(describe_os_error(error)) from error


_COMMAND_MODULES = course, platforms, roster, grading, marking, reports
_COMMANDS = [command for module in _COMMAND_MODULES for command in module.COMMANDS]


@click.group(cls=_CommandGroup, commands=_COMMANDS)
@click.version_option(package_name="gdlab")
def main() -> None:
    """A lab course on gradient descent. Except for init and demo, run in a course directory."""
