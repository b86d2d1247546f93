"""The marking page: a Jupyter Server extension that writes manual grades to the gradebook."""


def _jupyter_server_extension_points() -> list[dict[str, object]]:
    from .server import MarkingApp

    return [{"module": __name__, "app": MarkingApp}]
