"""Language codes and scripts, and the words of Chinese, which is written without spaces."""

import logging
import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache

from mlsctl.errors import require_extra
from mlsctl.files import shipped
from mlsctl.settings import load_yaml

_HAN = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")
_LINES_SAMPLED = 200

# Han characters, and the punctuation that is set among them with no spaces.
_UNSPACED = "\u2018-\u201d\u3000-\u303f\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")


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


def word_splitter() -> Callable[[str], str]:
    """A function that puts spaces between the words that jieba finds."""
    require_extra("zh", "Splitting Chinese text into words")
    with warnings.catch_warnings(action="ignore"):  # jieba predates today's Python.
        import jieba
    jieba.setLogLevel(logging.WARNING)
    splitter = jieba.Tokenizer()
    # Left to itself, jieba would load whatever cache it finds in the shared temporary folder.
    splitter.FREQ, splitter.total = splitter.gen_pfdict(splitter.get_dict_file())
    splitter.initialized = True
    return lambda text: " ".join(splitter.cut(text))


def remove_spaces(text: str) -> str:
    return _NEEDLESS_SPACE.sub("", text)
