"""Write reference.md from the docstrings: python docs/make_reference.py"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import facejax

PAGE = Path(__file__).with_name("reference.md")
# A name stands under the first title whose modules include its own.
SECTIONS = {
    "Finding faces": ("detection", "io"),
    "Recognising": ("recognition", "reports", "albums"),
    "Evaluating": ("evaluation", "runs"),
    "Training": ("data", "training", "models", "ops"),
    "Losses": ("losses",),
    "Preference and style": ("preference", "style"),
    "Errors, plugins and the process": ("errors", "registry", "process"),
}


def public_objects() -> dict[str, Any]:
    """By the names that users type."""
    named = {f"facejax.{name}": getattr(facejax, name) for name in facejax.__all__ if name != "losses"}
    losses = {f"facejax.losses.{name}": getattr(facejax.losses, name) for name in facejax.losses.__all__}
    return named | {name: value for name, value in losses.items() if value not in named.values()}


def arguments(function: Any) -> str:
    """Its signature without `self` and without types."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # An exception.
        return ""
    kept = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return str(inspect.Signature(kept))


def markdown(docstring: str) -> str:
    """Examples become blocks of code, and sections such as `Args:` become lists."""
    paragraphs = []
    for paragraph in inspect.cleandoc(docstring).split("\n\n"):
        title, _, body = paragraph.partition("\n")
        if title.startswith(">>>"):
            paragraphs.append(f"```pycon\n{paragraph}\n```")
        elif re.fullmatch(r"\w+:", title):
            entries = [" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", textwrap.dedent(body))]
            paragraphs += [title, "\n".join("- " + re.sub(r"^([\w, ]+):", r"`\1`:", entry) for entry in entries)]
        else:
            paragraphs.append(" ".join(paragraph.split()))
    return "\n\n".join(paragraphs)


def entry(name: str, value: Any) -> Iterator[str]:
    """The paragraphs about a function, or about a class and its methods."""
    yield f"### `{name}{arguments(value)}`"
    yield markdown(value.__doc__)
    for member, method in vars(value).items() if inspect.isclass(value) else ():
        is_property = isinstance(method, property | cached_property)
        if not member.startswith("_") and (is_property or inspect.isfunction(method)) and method.__doc__:
            yield f"**`.{member}{'' if is_property else arguments(method)}`** {markdown(method.__doc__)}"


def reference() -> str:
    """The whole page."""
    paragraphs = ["# Reference", "Every public name. `python docs/make_reference.py` writes this from the docstrings."]
    by_title: dict[str, list[str]] = {title: [] for title in SECTIONS}
    for name, value in sorted(public_objects().items(), key=lambda item: item[0].lower()):
        package = value.__module__.split(".")[1]
        by_title[next(title for title, packages in SECTIONS.items() if package in packages)] += entry(name, value)
    for title, entries in by_title.items():
        paragraphs += [f"## {title}", *entries]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
