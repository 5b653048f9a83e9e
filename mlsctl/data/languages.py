"""Which language a code or a name stands for, and which one a text's script suggests."""

import re
from collections.abc import Sequence
from functools import cache

from mlsctl.files import shipped
from mlsctl.yaml_text import load_yaml

_HAN = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")
_LINES_SAMPLED = 200


@cache
def language_codes() -> dict[str, str]:
    """The two-letter code for each spelling of the commoner languages."""
    listed = load_yaml(shipped("formats") / "labels.yaml")["languages"]
    return {name: code for code, names in listed.items() for name in (code, *names)}


def base_language(lang: str) -> str:
    """The code that tokenisers know a language by: `zh-CN`, `zho` and `Chinese` are `zh`."""
    name = re.split("[-_]", lang.lower())[0]
    return language_codes().get(name, name)


def unspaced_language(lines: Sequence[str]) -> str | None:
    """`zh` or `ja` if the first lines are mostly in that language's script."""
    sample = "".join(lines[:_LINES_SAMPLED])
    han, kana = len(_HAN.findall(sample)), len(_KANA.findall(sample))
    if 4 * (han + kana) <= len(sample):
        return None
    return "ja" if 10 * kana > han else "zh"


def is_unannounced_chinese(lines: Sequence[str], lang: str) -> bool:
    return unspaced_language(lines) == "zh" and base_language(lang) not in ("zh", "ja")
