"""Multi30k's processing by sacremoses itself: `moses.py LANG INPUT OUTPUT [INPUT OUTPUT]...`."""

import sys
from pathlib import Path

from sacremoses import MosesPunctNormalizer, MosesTokenizer


def main() -> None:
    lang, paths = sys.argv[1], [Path(name) for name in sys.argv[2:]]
    normalizer, tokenizer = MosesPunctNormalizer(lang, perl_parity=True), MosesTokenizer(lang)
    for raw, tokenized in zip(paths[::2], paths[1::2], strict=True):
        with raw.open(encoding="utf-8") as lines, tokenized.open("w", encoding="utf-8") as file:
            for line in lines:
                tokens = tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True)
                print(tokens, file=file)


if __name__ == "__main__":
    main()
