"""sacremoses' tokeniser and punctuation normaliser: the same output, for far less work."""

import re

from sacremoses import MosesPunctNormalizer, MosesTokenizer

_CACHE_WORDS = 250_000

# Moses' rules see little of a word's surroundings: whether the line starts or ends there, and
# whether a full stop comes before a small letter or a digit. A control character marks each case.
_FIRST, _LAST, _BEFORE_SMALL, _BEFORE_DIGIT = "\x01", "\x02", "\x03", "\x04"
_STAND_IN_FOR_NEXT = {_LAST: "", _BEFORE_SMALL: " a", _BEFORE_DIGIT: " 1"}
_PLAIN_ENDINGS = {"": "", ",": " ,", f",{_LAST}": " ,", f".{_BEFORE_SMALL}": "."}
_PLAIN_ENDINGS |= dict.fromkeys([".", f".{_LAST}", f".{_BEFORE_DIGIT}"], " .")
_ENDING_CHARACTERS = "".join(set("".join(_PLAIN_ENDINGS)))
_INNER_STOP = re.compile(r"\. (?=(.))")
_CONTROL = re.compile(r"[\x00-\x1f]")

# A line with none of these is one that no rule of the normaliser changes.
_MAY_NEED_NORMALIZING = re.compile("[\r()`\"„“”–—´‘‚’…«»\xa0]|''| [ %:;]")


class Tokenizer(dict[str, str]):
    """Tokenises each distinct word once, and remembers the result."""

    def __init__(self, lang: str, *, aggressive_hyphens: bool = False, escape: bool = True) -> None:
        self._moses = _Moses(lang)
        self._options = {"aggressive_dash_splits": aggressive_hyphens, "escape": escape}
        self._alphanumeric = frozenset(self._moses.IsAlnum)
        self._abbreviations = {
            *self._moses.NONBREAKING_PREFIXES,
            *self._moses.NUMERIC_ONLY_PREFIXES,
        }

    def __call__(self, text: str) -> str:
        line = " ".join(text.split())
        # Two apostrophes compete for the space between them: the one rule that spans two words.
        if not line or "' '" in line or _CONTROL.search(line):
            return self._by_moses(text)
        if line[0] in ",'":
            line = _FIRST + line
        if line[-1] in ",'.":
            line += _LAST
        if ". " in line:
            line = _INNER_STOP.sub(self._marked_stop, line)
        return " ".join(map(self.__getitem__, line.split(" ")))

    def __missing__(self, marked: str) -> str:
        if len(self) >= _CACHE_WORDS:
            self.clear()
        self[marked] = tokenized = self._plain_word(marked) or self._in_context(marked)
        return tokenized

    def _plain_word(self, marked: str) -> str | None:
        """Most words are letters and digits with at most a comma or a stop, and need no rules."""
        word = marked.rstrip(_ENDING_CHARACTERS)
        ending = _PLAIN_ENDINGS.get(marked[len(word) :])
        if ending is None or not word or not self._alphanumeric.issuperset(word):
            return None
        return None if word in self._abbreviations or "DOTMULTI" in word else word + ending

    def _in_context(self, marked: str) -> str:
        """Tokenise a word between stand-ins for its neighbours."""
        before = "" if marked[0] == _FIRST else "A "
        after = _STAND_IN_FOR_NEXT.get(marked[-1], " A")
        tokenized = self._by_moses(before + _CONTROL.sub("", marked) + after)
        return tokenized.removeprefix(before).removesuffix(after)

    def _marked_stop(self, stop: re.Match[str]) -> str:
        if self._moses.islower(stop[1]):
            return f".{_BEFORE_SMALL} "
        return f".{_BEFORE_DIGIT} " if stop[1] in "0123456789" else ". "

    def _by_moses(self, text: str) -> str:
        return " ".join(self._moses.tokenize(text, **self._options))


class _Moses(MosesTokenizer):
    """Keeps the two character sets that sacremoses builds anew for every full stop."""

    def __init__(self, lang: str) -> None:
        super().__init__(lang)
        self._small, self._letters = frozenset(self.IsLower), frozenset(self.IsAlpha)

    def islower(self, text: str) -> bool:
        return self._small.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._letters.isdisjoint(text)


class Normalizer:
    """Follows the Perl script, and runs its rules only on lines that they may change."""

    def __init__(self, lang: str) -> None:
        rules = MosesPunctNormalizer(lang, perl_parity=True).substitutions
        self._rules = [(re.compile(pattern).sub, replacement) for pattern, replacement in rules]

    def __call__(self, text: str) -> str:
        if _MAY_NEED_NORMALIZING.search(text):
            text += "\n"  # The Perl script's rules see the line end, and one of them needs it.
            for substitute, replacement in self._rules:
                text = substitute(replacement, text)
        return text.strip()
