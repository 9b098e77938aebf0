"""Write docs/api.md from the docstrings: ``python docs/make_api.py``."""

import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pcl_kernels as pk
from pcl_kernels._operators import FAMILIES

PAGE = Path(__file__).with_name("api.md")
# The modules of the sections that hold no operators.
OTHER_SECTIONS = {
    "Files": "io.reading io.writing io.cloud sample.street sample.aerial",
    "Datasets": "dataset.writer dataset.reader dataset.batches",
    "Surveys": "survey.tiles survey.run",
    "Pictures": "plot.views plot.rasters plot.sections plot.overlays",
}


def public_objects() -> dict[str, Any]:
    found = {name: getattr(pk, name) for name in vars(pk)["__all__"]} | {
        "dataset.DatasetReport": pk.dataset.DatasetReport,
        "survey.TileReport": pk.survey.TileReport,
    }
    found |= {f"plot.{name}": getattr(pk.plot, name) for name in pk.plot.__all__}
    for library in pk.compat.__all__:
        module = getattr(pk.compat, library)
        own = [pair for pair in vars(module).items() if inspect.getmodule(pair[1]) is module]
        found |= {f"compat.{library}.{name}": item for name, item in own if not name.startswith("_")}
    return {name: item for name, item in found.items() if callable(item)}


def signature(name: str, item: Any) -> str:
    given = inspect.signature(item)
    bare = [part.replace(annotation=part.empty) for part in given.parameters.values() if part.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 110, subsequent_indent="    ")


def as_markdown(docstring: str) -> Iterator[str]:
    summary, *sections = re.split(r"(?m)^(\w+)\n-{3,}\n", docstring.replace("``", "`"))
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        entries = (entry.partition("\n") for entry in re.split(r"\n(?=\S)", body.strip()))
        lines = (
            f"- `{head}`{': ' * bool(text.strip())}{' '.join(text.split())}" for head, _, text in entries
        )
        yield f"{title}:\n\n" + "\n".join(lines)


def describe(name: str, item: Any) -> Iterator[str]:
    yield f"### {name}"
    if not inspect.isclass(item) or not hasattr(item, "__match_args__"):
        yield f"```\n{signature(name, item)}\n```"
    yield from as_markdown(inspect.getdoc(item) or "")
    for method in vars(item) if inspect.isclass(item) else ():
        if not method.startswith("_") and inspect.isroutine(getattr(item, method)):
            yield from describe(f"{name}.{method}", getattr(item, method))


def sections(objects: dict[str, Any]) -> dict[str, list[str]]:
    """Each one's modules. Those of a family of operators come in the order of its table."""
    by_operator = {name.removeprefix("compat."): item for name, item in objects.items()}
    return {
        title: [by_operator[name].__module__ for name in operators if name in by_operator]
        for title, operators in FAMILIES.items()
    } | {title: [f"pcl_kernels.{name}" for name in names.split()] for title, names in OTHER_SECTIONS.items()}


def page() -> str:
    objects = public_objects()
    parts = [
        "# API reference",
        "Made from the docstrings by `docs/make_api.py`. Every name is under `pcl_kernels`.",
    ]
    for title, modules in sections(objects).items():
        parts.append(f"## {title}")
        for module, name in itertools.product(modules, sorted(objects, key=str.swapcase)):
            if name in objects and objects[name].__module__ == module:
                parts += describe(name, objects.pop(name))
    if objects:
        raise LookupError(f"neither _operators.py nor OTHER_SECTIONS has a place for {list(objects)}")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
