"""twinsr models [MODEL]"""

from twinsr.console import run_command, table
from twinsr.export.exporter import description_for
from twinsr.runtime.catalogue import DEFAULT_MODEL, shipped_names


def models(model: str | None = None, /) -> None:
    """List the shipped models, or print one model's whole description as JSON.

    Args:
        model: A shipped name or any model file.
    """
    if model:
        print(description_for(model).to_json())
        return
    rows = [("model", "scale", "views", "graph size", "its last run")]
    for name in shipped_names():
        about = description_for(name)
        shown = f"{name} (default)" if name == DEFAULT_MODEL else name
        rows.append((shown, f"x{about.scale}", str(about.views), str(about.size or "any"), about.provenance["compute"]))
    print(table(rows))


def main(arguments: list[str]) -> None:
    run_command(models, arguments)
