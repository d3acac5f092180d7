"""Writing a run's options as the TOML that `train --config` reads."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from quickstudy.errors import Error
from quickstudy.runs.config import TABLES
from quickstudy.runs.names import one_line


def _value(value: Any) -> str:
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return f"{{{', '.join(_pairs(value))}}}"
    raise Error(f"The winner is written as TOML, which cannot hold {value!r}. Make that the environment's default.")


def _pairs(table: Mapping[str, Any]) -> list[str]:
    return [f"{key if re.fullmatch('[A-Za-z0-9_]+', key) else _value(key)} = {_value(table[key])}" for key in table]


def as_toml(options: Mapping[str, Any], comments: Sequence[str] = ()) -> str:
    settings = {name: "none" if value is None else value for name, value in options["settings"].items()}
    lines = [f"# {one_line(comment)}" for comment in comments]
    lines += _pairs({key: value for key, value in options.items() if key not in TABLES and value is not None})
    for name, table in (("settings", settings), ("env_args", options["env_args"])):
        lines += ["", f"[{name}]", *_pairs(table)] if table else []
    return "\n".join([*lines, ""])
