"""twinsr models [MODEL]"""

from twinsr.console import run_command, table
from twinsr.description import Description
from twinsr.errors import require
from twinsr.runtime.backends.engine_file import read_engine
from twinsr.runtime.catalogue import DEFAULT_MODEL, is_engine, is_weights, model_path, shipped_names
from twinsr.runtime.graphs.graph import description_of, read_graph


def models(model: str | None = None, /) -> None:
    """List the shipped models, or print one model's whole description as JSON.

    Args:
        model: A shipped name or any model file.
    """
    if model:
        print(_description(model).to_json())
        return
    rows = [("model", "scale", "views", "graph size", "trained for")]
    for name in shipped_names():
        about = _description(name)
        shown = name + " (default)" * (name == DEFAULT_MODEL)
        rows.append((shown, f"x{about.scale}", str(about.views), str(about.size or "any"), about.provenance["compute"]))
    print(table(rows))


def _description(model: str) -> Description:
    path = model_path(model)
    if is_weights(path):
        require("torch", "torch", f"reading {path.name}")
        from twinsr.models.weights import load_weights

        return load_weights(path)[1]
    return read_engine(path).description if is_engine(path) else description_of(read_graph(path))


def main(arguments: list[str]) -> None:
    run_command(models, arguments)
