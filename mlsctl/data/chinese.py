"""Finding the words of Chinese text, which is written without spaces."""

import logging
import re
import warnings
from collections.abc import Callable

from mlsctl.extras import require_extra

# Han characters, and the punctuation that is set among them with no spaces.
_UNSPACED = "\u2018-\u201d\u3000-\u303f\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_NEEDLESS_SPACE = re.compile(f"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")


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
