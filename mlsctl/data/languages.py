"""Language names and codes, telling a text's language, and the BLEU tokeniser that it needs."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Literal, get_args

from mlsctl.errors import MlsctlError, require_extra, suggest

if TYPE_CHECKING:
    from langcodes import Language

BleuTokenizer = Literal["13a", "intl", "zh", "ja-mecab", "ko-mecab", "char", "none"]
"""sacreBLEU's, but for those that download a model."""
BLEU_TOKENIZERS: tuple[str, ...] = get_args(BleuTokenizer)
_BLEU_TOKENIZER_OF = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_UNSPACED_SCRIPTS = ("Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Hans", "Hant")

# Corpora say Mandarin and Bokmål where tokenisers say Chinese and Norwegian.
_USUAL_CODES = {"cmn": "zh", "nb": "no"}
# Moses gets these codes however they were spelt, and any other as it was typed. A dataset's
# tokens depend on that, so the list is stored format.
_MOSES_CODES = (
    "ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id is it ja ko lt lv nl no pl pt ro ru "
    "sk sl sv sw ta th tr uk vi zh"
)
_NOT_LANGUAGES = ("gz", "xz", "tc", "lc", "sp", "md", "src", "bak", "run", "ori")
_MIN_IDENTIFIED_CHARACTERS = 40

_HAN = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")
_HANGUL = re.compile("[\uac00-\ud7a3]")
# Thai, Lao, Tibetan, Myanmar and Khmer.
_OTHER_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
_LINES_SAMPLED = 200


@lru_cache(maxsize=1024)
def parse_language(name: str) -> "Language | None":
    """The language that a code or a name stands for: `pt-BR`, `fra_Latn`, `deu` or `Deutsch`."""
    import langcodes

    is_code = re.fullmatch(r"[A-Za-z]{1,3}([-_][A-Za-z0-9]+)*", name)
    try:
        found = langcodes.get(name) if is_code else langcodes.find(name)
    except (LookupError, ValueError):
        return None
    if not found.language or not langcodes.tag_is_valid(found.language):
        return None
    return found.update_dict({"language": _USUAL_CODES.get(found.language, found.language)})


def base_language(lang: str) -> str:
    """A language's usual code: `zh-CN`, `cmn` and `Chinese` are `zh`. Unknown ones stay as is."""
    name = _first_subtag(lang)
    found = parse_language(name)
    return (found and found.prefer_macrolanguage().language) or name


def language_of_suffix(suffix: str) -> str | None:
    """The language of `de`, `deu`, `fra_Latn` or `pt-BR` at the end of a file's name.

    Nearly any three letters are some language's code, so those alone count only for a language
    that has a two-letter one. `en-de` is a pair of languages, not English in Germany.
    """
    if re.fullmatch("[a-z]{2,3}[-_]([A-Za-z]{4}|[A-Z]{2})", suffix):
        found = parse_language(suffix)
        return suffix if found and found.is_valid() else None
    if not re.fullmatch("[a-z]{2,3}", code := suffix.lower()):
        return None
    return code if code not in _NOT_LANGUAGES and len(base_language(code)) == 2 else None


def moses_language(lang: str) -> str:
    name = _first_subtag(lang)
    is_short_code = len(name) == 2 and name.isascii() and name not in _USUAL_CODES
    found = None if is_short_code else parse_language(name)
    return found.language if found and found.language in _MOSES_CODES.split() else name


def language_codes() -> dict[str, str]:
    """The code for the English name of each common language, to suggest one."""
    import langcodes

    return {langcodes.get(code).display_name().lower(): code for code in _MOSES_CODES.split()}


def are_swapped(pairs: Sequence[tuple[str, str]], src: str, tgt: str) -> bool:
    """Whether each side reads as the other's language.

    One side is not enough: the identifier takes Bosnian for Croatian.
    """
    codes = [base_language(src), base_language(tgt)]
    sides = ["\n".join(pair[side][:500] for pair in pairs) for side in (0, 1)]
    if codes[0] == codes[1] or not all(map(parse_language, codes)):
        return False
    if min(len(side.strip()) for side in sides) < _MIN_IDENTIFIED_CHARACTERS:
        return False
    identifier, labels = _identifier()
    if not labels.keys() >= set(codes):
        return False
    identifier.set_languages([labels[code] for code in codes])
    return [base_language(identifier.classify(side)[0]) for side in sides] == codes[::-1]


def language_if_not_english(lines: Sequence[str]) -> str | None:
    """What the first lines read as, if hardly any of them reads as English."""
    sample = [line[:500] for line in lines[:_LINES_SAMPLED] if len(line) >= 20]
    if sum(map(len, sample)) < 2 * _MIN_IDENTIFIED_CHARACTERS:
        return None
    identifier, labels = _identifier()
    identifier.set_languages(list(labels.values()))
    if (found := identifier.classify("\n".join(sample))[0]) == labels["en"]:
        return None
    identifier.set_languages([found, labels["en"]])
    english = sum(identifier.classify(line)[0] != found for line in sample)
    return base_language(found) if 10 * english < len(sample) else None


@cache
def _identifier() -> tuple[Any, dict[str, str]]:
    """py3langid's model, and its label for each language that it knows."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    return identifier, {base_language(label): label for label in identifier.labels}


def _first_subtag(lang: str) -> str:
    return re.split("[-_]", lang.lower())[0]


def unspaced_language(lines: Sequence[str]) -> str | None:
    """`zh` or `ja` if the first lines are mostly in that language's script."""
    sample = "".join(lines[:_LINES_SAMPLED])
    han, kana = len(_HAN.findall(sample)), len(_KANA.findall(sample))
    if 4 * (han + kana) <= len(sample):
        return None
    return "ja" if 10 * kana > han else "zh"


def is_korean(lines: Sequence[str]) -> bool:
    return _is_written_in(_HANGUL, lines)


def choose_bleu_tokenizer(lang: str, given: str | None = None, lines: Sequence[str] = ()) -> str:
    """That of `sacrebleu -l`, or characters for a script without spaces. It must be installed.

    `lines` show the script where the language's code does not.
    """
    if given and given not in BLEU_TOKENIZERS:
        raise MlsctlError(f"Unknown BLEU tokeniser '{given}'.", suggest(given, BLEU_TOKENIZERS))
    name = given or _BLEU_TOKENIZER_OF.get(base_language(lang))
    if name is None:
        found = parse_language(lang)
        is_unspaced = found and found.maximize().script in _UNSPACED_SCRIPTS
        looks_so = unspaced_language(lines) or _is_written_in(_OTHER_UNSPACED, lines)
        return "char" if is_unspaced or looks_so else "13a"
    if name.endswith("-mecab"):
        require_extra(name.removesuffix("-mecab"), f"BLEU with sacreBLEU's {name} tokeniser")
    return name


def _is_written_in(script: re.Pattern[str], lines: Sequence[str]) -> bool:
    sample = "".join(lines[:_LINES_SAMPLED])
    return 4 * len(script.findall(sample)) > len(sample)


def is_unannounced_chinese(lines: Sequence[str], lang: str) -> bool:
    return unspaced_language(lines) == "zh" and base_language(lang) not in ("zh", "ja")
