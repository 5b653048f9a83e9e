"""Each format gives the pairs that were saved in it, or a message with the line and the option."""

import csv
import gzip
import io
import json
import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlsctl.data.languages import base_language, moses_language
from mlsctl.data.readers.parallel import read_pairs
from mlsctl.data.readers.source import ReadOptions, Source
from mlsctl.errors import MlsctlError
from tests.loopback import zip_of

PAIRS = [
    ("Guten Morgen, Jörg.", "Good morning, Jörg."),
    ('"Nein", sagte sie; dann ging sie.', '"No," she said; then she left.'),
    ("A&B <GmbH>", ""),
    ("1,50", "1.50"),
]


def source(name, content):
    data = content.encode() if isinstance(content, str) else content
    return Source(name, lambda: io.BytesIO(data))


def pairs_of(name, content, languages=("de", "en"), **options):
    return list(read_pairs([source(name, content)], *languages, ReadOptions.parse(options)))


def sentences_of(name, content, **options):
    twice = [source(name, content)] * 2
    return [first for first, _ in read_pairs(twice, "de", "en", ReadOptions.parse(options))]


def sheet(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def tabbed(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def json_lines(records, **style):
    return "".join(json.dumps(record, **style) + "\n" for record in records)


def unit(**variants):
    inner = (f'<tuv xml:lang="{lang}"><seg>{text}</seg></tuv>' for lang, text in variants.items())
    return f"<tu>{''.join(inner)}</tu>\n"


def tmx(units, prologue='<?xml version="1.0"?>'):
    return f'{prologue}\n<tmx version="1.4"><header/><body>\n{"".join(units)}</body></tmx>\n'


def sgm(sentences, docid="news.1"):
    segments = "".join(f'<seg id="{n}">{text}</seg>\n' for n, text in enumerate(sentences, 1))
    return f'<srcset setid="t">\n<doc docid="{docid}">\n<p>\n{segments}</p>\n</doc>\n</srcset>\n'


def parquet_of(records, **style):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file, **style)
    return file.getvalue()


HEADED = [("de", "en"), *PAIRS]
FLIPPED = [(en, de) for de, en in PAIRS]
UNITS = [unit(en=escape(en), de=escape(de)) for de, en in PAIRS]
RECORDS = [{"en": en, "de": de} for de, en in PAIRS]

SAVED = {
    "plain.tsv": tabbed(PAIRS),
    "header.tsv": tabbed(HEADED),
    "other order.tsv": tabbed([("EN", " DE "), *FLIPPED]),
    "regions.tsv": tabbed([("en-GB", "de_AT"), *FLIPPED]),
    "names.tsv": tabbed([("English text", "Deutsch"), *FLIPPED]),
    "scripts.tsv": tabbed([("eng_Latn", "deu_Latn"), *FLIPPED]),
    "header in words.csv": sheet([("Translation into English", "Original in German"), *FLIPPED]),
    "title with commas.csv": "Ours, of May, checked\n" + sheet(HEADED, delimiter=";"),
    "title of two cells.tsv": tabbed([("Exported", "3 May"), *HEADED]),
    "header again in words.tsv": tabbed([*HEADED[:3], ("German", "English"), *HEADED[3:]]),
    "roles.tsv": tabbed([("Target", "Source"), *FLIPPED]),
    "roles of the other direction.tsv": tabbed([("Source (en)", "Target (de)"), *FLIPPED]),
    "trailing tabs.tsv": tabbed((*pair, "") for pair in PAIRS),
    "concatenated.tsv": tabbed(HEADED[:3]) + "\ufeff" + tabbed([HEADED[0], *HEADED[3:]]),
    "blank lines.tsv": "\n" + tabbed(HEADED).replace("\n", "\n\n"),
    "Excel.tsv": sheet(HEADED, delimiter="\t"),
    "Excel Unicode.txt": sheet(HEADED, delimiter="\t").encode("utf-16"),
    "commas.tsv": sheet(HEADED),
    "plain.csv": sheet(PAIRS),
    "Excel UTF-8.csv": sheet(HEADED).encode("utf-8-sig"),
    "semicolons.CSV": sheet(HEADED, delimiter=";"),
    "semicolons without a header.csv": sheet(PAIRS, delimiter=";"),
    "tabs.csv": tabbed(PAIRS),
    "hint.csv": "sep=;\r\n" + sheet(HEADED, delimiter=";"),
    "all quoted.csv": sheet(HEADED, quoting=csv.QUOTE_ALL),
    "spaces after commas.csv": sheet(HEADED, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "title.csv": sheet([("Our corpus", ""), ("", ""), *HEADED, ("", "")]),
    "index.csv": sheet([("", "de", "en"), *((n, *pair) for n, pair in enumerate(PAIRS))]),
    "ids.csv": sheet([("de_id", "en_id", "src", "tgt"), *((1, 2, *pair) for pair in PAIRS)]),
    "notes.csv": sheet([("en", "note", "de"), *((en, "ok", de) for de, en in PAIRS)]),
    "decomposed.csv": unicodedata.normalize("NFD", sheet(HEADED)),
    "packed.csv.gz": gzip.compress(sheet(HEADED).encode()),
    "flat.jsonl": json_lines(RECORDS),
    "translation.jsonl": json_lines({"id": 7, "translation": record} for record in RECORDS),
    "roles.ndjson": json_lines({"src": de, "tgt": en or None} for de, en in PAIRS),
    "Windows.json": json_lines(RECORDS, ensure_ascii=False).replace("\n", "\r\n\r\n"),
    "escaped accent.jsonl": json_lines(RECORDS).replace("\\u00f6", "o\\u0308"),
    "unnamed JSON Lines": json_lines(RECORDS),
    "translation.parquet": parquet_of([{"id": 7, "translation": record} for record in RECORDS]),
    "flat.parquet": parquet_of([{"score": 0.5, "en": en or None, "deu": de} for de, en in PAIRS]),
    "OPUS.zip": zip_of(
        {
            "README": b"\xff",
            "Toy.de-en.en": "".join(f"{en}\n" for _, en in PAIRS),
            "Toy.de-en.de": "".join(f"{de}\n" for de, _ in PAIRS),
            "Toy.de-en.xml": b"<cesAlign/>",
            "__MACOSX/._Toy.de-en.de": b"\0",
        }
    ),
    "Tatoeba.zip": zip_of({"deu.txt": tabbed(PAIRS), "_about.txt": "About"}),
    "folder.ZIP": zip_of({"ours/": b"", "ours/a.csv": sheet(HEADED), "ours/.DS_Store": b"\0"}),
    "plain.tmx": tmx(UNITS),
    "one line.tmx": tmx(UNITS).replace("\n", ""),
    "regions.tmx": tmx(UNITS).replace('"de"', '"DE-de"').replace('"en"', '"en-US"'),
    "version 1.1.tmx": tmx(UNITS).replace("xml:lang", "lang"),
    "namespace.tmx": tmx(UNITS).replace("<tmx ", '<tmx xmlns="http://www.lisa.org/tmx14" '),
    "doctype.xml": tmx(UNITS, '<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">'),
    "UTF-16.tmx": tmx(UNITS, '<?xml version="1.0" encoding="UTF-16"?>').encode("utf-16"),
    "Latin-1.tmx": tmx(UNITS, '<?xml version="1.0" encoding="ISO-8859-1"?>').encode("latin-1"),
    "packed.tmx.gz": gzip.compress(tmx(UNITS).encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_one_file_gives_the_pairs_that_were_saved(name):
    assert pairs_of(name, SAVED[name]) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "asked", "options", "expected"),
    [
        ("a.tsv", "1\tJa.\tYes.\n", "columns", {"columns": "2,3"}, [("Ja.", "Yes.")]),
        ("a.csv", "fr,en\nOui.,Yes.\n", "columns", {"columns": "fr,en"}, [("Oui.", "Yes.")]),
        ("a.csv", "de,en,en\na,b,c\n", "columns", {"columns": [1, 3]}, [("a", "c")]),
        ("a.tsv", "A\tB\nJa, so\tYes\n", "header", {"header": True}, [("Ja, so", "Yes")]),
        ("a.tsv", "Ja\tYes\na b\tc\n", "header", {"header": False}, [("Ja", "Yes"), ("a b", "c")]),
        ("a.csv", "So, ja;Yes.\n", "delimiter", {"delimiter": "semicolon"}, [("So, ja", "Yes.")]),
        ("a.tsv", '"Ja."\tOh yes.\n', "quoting", {"quoting": False}, [('"Ja."', "Oh yes.")]),
        ("a.tsv", '"Ja."\tOh yes.\n', "quoting", {"quoting": True}, [("Ja.", "Oh yes.")]),
        ("a.csv", '"Ja" da,Yes.\n', "quoting", {"quoting": False}, [('"Ja" da', "Yes.")]),
        ("a.csv", "Values,\nJa.,Oh yes.\n", "header", {"header": True}, [("Ja.", "Oh yes.")]),
        ("a.csv", "Our corpus,\nJa.,Oh.\n", "header", {"header": True}, [("Ja.", "Oh.")]),
        ("a.csv", "My English,My German\na,b\n", "columns", {"columns": "2,1"}, [("b", "a")]),
        ("a.csv", 'a.,"b\nc,d"\n', "quoting", {"quoting": False}, [("a.", '"b'), ("c", 'd"')]),
        ("a.csv", "source,text,output\nweb,a,b\n", "columns", {"columns": "2,3"}, [("a", "b")]),
        ("a.jsonl", '{"a": "Ja", "b": 1.50}', "columns", {"columns": "a,b"}, [("Ja", "1.50")]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_reads_it(name, content, asked, options, expected):
    with pytest.raises(MlsctlError, match=f"{name}, line 1: .*--set read.{asked}="):
        pairs_of(name, content)
    assert pairs_of(name, content, **options) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "de\ten\na\tb\nbroken\nline\tc\n", "line 3: 1 column, but line 1 has 2"),
        ("a.tsv", "a b\tc\na\ttab\tinside\n", "line 2: 3 columns, but line 1 has 2"),
        ("a.csv", "de,en\nJa, gut,Yes\n", "line 2: 3 columns"),
        ("a.csv", "de,en,note\nJa, gut,Yes,\n", "line 2: 4 columns"),
        ("a.csv", 'de,en\n"open,b\nc,d\n', "line 2: a quoted cell does not end"),
        ("a.csv", 'de,en\n"open,b\n' + "c,d\n" * 40_000, "line 2: a cell is over 131,072"),
        ("a.tsv", "de\ten\na\tb\nen\tde\nb\ta\n", "line 3: another header"),
        ("a.tsv", "de\ten\na\tb\nEnglish\tGerman\nb\ta\n", "line 3: another header"),
        ("a.csv", 'de,en\na,"b\nc, d\ne, f\ng,h"\n', "line 2: a quote opens a cell of 4 lines"),
        ("a.csv", "One sentence.\nAnother.\n", "line 1: one column"),
        ("a.txt", "One, two.\nThree, four.\n", "seems to hold one language"),
        ("a.jsonl", '{"de": "a", "en": "b"}\n{"de": "a"}', "line 2: cannot tell which keys"),
        ("a.jsonl", '\n{"de": "a", "en": "b"', "line 2: not valid JSON"),
        ("a.json", '[{"de": "a", "en": "b"}]', "line 1: not a JSON object"),
        ("a.jsonl", '{"de": "a", "en": ["b"]}', "line 1: 'en' does not hold text"),
        ("a.jsonl", '{"de": "a", "en": "b", "en": "c"}', "line 1: .* same key twice"),
        ("a.jsonl", '{"de": "\\ud83d", "en": "b"}', "line 1: 'de' holds half"),
        ("a.jsonl", "[" * 200_000, "line 1: nested too deeply"),
        ("a.tmx", tmx([unit(de="A & B", en="x")]), "line 3: not valid XML"),
        ("a.tmx", tmx(UNITS)[:-20], "not valid XML"),
        ("a.tmx", tmx([unit(fr="a", en="b")]), "'de' and 'en'; there are: 'en', 'fr'"),
        ("a.tmx", tmx([unit(**{"de": "a", "en-US": "b", "en-GB": "c"})]), "line 3: .*columns="),
        ("a.tmx", tmx([], '<!DOCTYPE tmx [<!ENTITY a "b">]>'), "line 1: DTD entities"),
        ("a.tmx", tmx([], '<!DOCTYPE tmx [<!ENTITY a SYSTEM "a.txt">]>'), "line 1: DTD entities"),
        ("a.tmx", tmx([unit(de="&a;", en="b")], '<!DOCTYPE tmx SYSTEM "t">'), "undefined entity"),
        ("a.tmx", tmx([unit(de="a" * 1_200_000, en="b")]), "limit of 1,000,000 characters"),
    ],
    ids=lambda value: value[:40],
)
def test_a_faulty_file_is_refused_at_its_line(name, content, message):
    with pytest.raises(MlsctlError, match=f"{name}.*{message}"):
        pairs_of(name, content)


def test_a_stray_quote_in_a_tsv_does_not_swallow_lines():
    rows = [('"Das ist', '"This is'), ("die Mitte", '"the middle"'), ('das Ende."', 'the end."')]
    assert pairs_of("a.tsv", tabbed(rows)) == rows


def test_a_cell_with_a_line_break_is_one_sentence(caplog):
    assert pairs_of("a.csv", 'de,en\n"eins\r\nzwei",two\n') == [("eins zwei", "two")]
    assert "span lines, first at line 2" in caplog.text


def test_commas_in_a_cell_with_a_line_break_are_text():
    assert pairs_of("a.csv", 'en,de\n"Yes, well\nthen",Ja\n') == [("Ja", "Yes, well then")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", zip_of({"a.fr": "a", "a.en": "b"}), "Cannot tell which files.*'a.fr', 'a.en'"),
        ("a.zip", zip_of({"a.de": "a", "b.de": "a", "a.en": "b"}), "Cannot tell which files"),
        ("a.zip", zip_of({"../a.tsv": "a\tb"}), "points outside"),
        ("a.zip", zip_of({"a.zip": SAVED["Tatoeba.zip"]}), "is a zip archive"),
        ("a.zip", zip_of({"a.tsv": "a\tb\n" * 3_000_000}), "200 times its size"),
        ("a.zip", SAVED["OPUS.zip"][:-30], "damaged"),
        ("a.parquet", SAVED["flat.parquet"][:-30], "damaged"),
        ("a.parquet", parquet_of([{"fr": "a", "en": "b"}]), "there are: 'fr', 'en'"),
        ("a.parquet", parquet_of([{"de": "a", "en": 1}]), "row 1: 'en' does not hold text"),
        ("a.parquet", parquet_of([{"de": "a" * 1_000_001, "en": "b"}]), "row 1: longer than"),
        ("a.parquet", parquet_of([{"de": "a" * 9000, "en": "b"}] * 1200), "200 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_zip_or_parquet_file_is_refused(name, content, message):
    with pytest.raises(MlsctlError, match=message):
        pairs_of(name, content)


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.tsv", tabbed(FLIPPED), "2,1"),
        ("a.csv", sheet([("source", "target"), *FLIPPED]), "2,1"),
        ("a.zip", zip_of({"deu.txt": tabbed(FLIPPED)}), "2,1"),
        ("a.jsonl", json_lines({"src": en, "tgt": de} for de, en in PAIRS), "tgt,src"),
    ],
    ids=["tsv", "roles", "zip", "jsonl"],
)
def test_swapped_columns_are_refused_with_a_remedy_that_works(name, content, columns):
    named = "2,1" if columns == "2,1" else "SOURCE,TARGET"
    with pytest.raises(MlsctlError, match=f"swapped.*{name}.*--set read.columns={named}"):
        pairs_of(name, content)
    assert pairs_of(name, content, columns=columns) == PAIRS
    assert pairs_of(name, content, check_languages=False) == FLIPPED


def test_the_remedy_for_one_table_does_not_swap_another_that_has_a_header():
    assert pairs_of("a.tsv", tabbed(HEADED), columns="2,1") == PAIRS


def test_a_swap_needs_both_sides_to_disagree_and_both_languages_known():
    english_twice = [(en, en) for _, en in PAIRS[:2]]
    assert pairs_of("a.tsv", tabbed(english_twice)) == english_twice
    for unknown in ("sy", "ain"):
        assert pairs_of("a.tsv", tabbed(FLIPPED), (unknown, "en")) == FLIPPED


@pytest.mark.parametrize("split", ["train", "valid", "test"])
def test_prepare_refuses_two_swapped_files_and_shows_a_pair(cli, tmp_path, split):
    for prefix, pairs in (("right", PAIRS), ("wrong", FLIPPED)):
        for lang, lines in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
            (tmp_path / f"{prefix}.{lang}").write_text("\n".join(lines), encoding="utf-8")
    command = ["prepare", "x", "--src", "de", "--tgt", "en", "--set", "drop_overlap=false"]
    for each in ("train", "valid", "test"):
        command += [f"--{each}", tmp_path / ("wrong" if each == split else "right")]
    assert re.search(r"swapped.*wrong\.de.*Exchange", cli.refuses(*command), re.DOTALL)
    for lang in ("de", "en"):
        (tmp_path / f"wrong.{lang}").write_bytes((tmp_path / f"right.{lang}").read_bytes())
    assert re.search(r"sample de +Guten Morgen, Jörg.\s+sample en +Good mor", cli(*command).out)


@pytest.mark.parametrize(
    ("name", "base", "moses"),
    [
        ("fra_Latn", "fr", "fr"),
        ("German", "de", "de"),
        ("pt-BR", "pt", "pt"),
        ("cmn_Hans", "zh", "zh"),
        ("中文", "zh", "zh"),
        ("nb", "no", "no"),
        ("sy", "sy", "sy"),
        # Released datasets gave Moses these as they were typed.
        ("lvs_Latn", "lv", "lvs"),
        ("gle", "ga", "gle"),
        ("mo", "ro", "mo"),
    ],
)
def test_language_names_and_codes(name, base, moses):
    assert (base_language(name), moses_language(name)) == (base, moses)


def test_a_tmx_gives_only_the_variety_that_is_asked_for():
    units = [unit(**{"en": "train", lang: lang}) for lang in ("pt", "pt-PT", "PT_br")]
    assert pairs_of("a.tmx", tmx(units), ("en", "pt-BR")) == [("train", "PT_br")]
    assert pairs_of("a.tmx", tmx(units[:2]), ("en", "pt-BR")) == [("train", "pt")]
    assert len(pairs_of("a.tmx", tmx(units), ("en", "pt"))) == 3


def shared_case(corpora, *names, languages=("de", "en"), **options):
    paths = [corpora.parent / name for name in names]
    if not paths[0].exists():
        pytest.skip("needs the cases beside the real corpora")
    return list(read_pairs(list(map(Source.of_file, paths)), *languages, ReadOptions(**options)))


@pytest.mark.parametrize(
    "names",
    [
        ["tables/header-in-words.csv"],
        ["packed/de-en.txt.zip"],
        ["packed/train-00000-of-00001.parquet"],
        ["packed/z.de.zst", "packed/z.en.zst"],
    ],
)
def test_real_cases_that_are_read(corpora, names):
    pairs = shared_case(corpora, *(f"cases/{name}" for name in names))
    assert (len(pairs), pairs[0][0][:8], pairs[0][1][:7]) == (60, "Der Hund", "The dog")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cases/tables/no-header-english-first.tsv", "read.columns=2,1"),
        ("cases/tables/two-exports-joined.tsv", "line 32"),
        ("cases/tables/two-stray-quotes.csv", "line 7"),
        ("data/tatoeba-de-en/deu-eng.zip", "read.columns=2,1"),
    ],
)
def test_real_cases_that_are_refused(corpora, name, message):
    with pytest.raises(MlsctlError, match=message):
        shared_case(corpora, name)


def test_a_real_tmx_of_two_varieties(corpora):
    pairs = shared_case(corpora, "cases/tables/two-varieties.tmx", languages=("en", "pt-BR"))
    assert [target.split()[1] for _, target in pairs] == ["trem"] * 30


def test_varieties_of_one_language_are_told_apart():
    content = "pt-PT,pt-BR\ncomboio,trem\n"
    assert pairs_of("a.csv", content, ("pt-BR", "pt-PT")) == [("trem", "comboio")]


def test_tmx_keeps_text_and_drops_formatting_codes():
    marked = "<bpt i='1'>&lt;b></bpt>fett<ept i='1'>&lt;/b></ept>\n   <hi>so</hi><ph/>"
    units = [unit(de=marked, fr="gras", en="bold"), unit(fr="seul"), unit(en="alone")]
    assert pairs_of("a.tmx", tmx(units)) == [("fett so", "bold"), ("", "alone")]


@pytest.mark.parametrize("columns", ["de", "de,de", ["a", "b", "c"]])
def test_columns_must_be_two(columns):
    with pytest.raises(MlsctlError, match=r"'columns'.*two different columns"):
        ReadOptions.parse({"columns": columns})


@pytest.mark.parametrize(
    "content",
    [
        sgm(["A&B < 3", "", " two words "]),
        sgm(["A&amp;B &lt; 3", "", "two&#32;w&#x6F;rds"]).replace("\n", ""),
        sgm(["A&B < 3", "", "\n  two\n  words\n"]).replace("seg", "SEG").replace("\n", "\r\n"),
        sgm(["<![CDATA[A&B < 3]]>", "", "two words"]).replace('"2"></seg>', '"2"/>'),
        "<!-- <seg id='0'>old</seg>\n-->" + sgm(["A&B < 3", "", "two words"]),
    ],
)
@pytest.mark.parametrize("name", ["test.de.sgm", "test.de.xml"])
def test_segments_however_they_are_laid_out(name, content):
    assert sentences_of(name, content) == ["A&B < 3", "", "two words"]


def test_markup_is_noticed_whatever_the_file_is_called():
    assert sentences_of("test.de", sgm(["Ja."])) == ["Ja."]
    assert sentences_of("train.de", "<url>a</url>\nJa.\n") == ["Ja."]
    assert sentences_of("train.de", "<url>a</url>\n", format="text") == ["<url>a</url>"]
    assert sentences_of("train.de", "{so} a\tb\n<b>\n") == ["{so} a\tb", "<b>"]


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_a_pipe_loses_nothing_to_detection():
    reading, writing = os.pipe()
    os.write(writing, b"one\ntwo\n")
    os.close(writing)
    sides = [source("de", "eins\nzwei\n"), Source.of_file(Path(f"/dev/fd/{reading}"))]
    assert list(read_pairs(sides, "de", "en", ReadOptions())) == [("eins", "one"), ("zwei", "two")]
    os.close(reading)


def test_entities_are_decoded_once_and_only_if_asked():
    text = "&amp;lt; &quot;&apos;&gt; ?a=1&copy=2 &nbsp; &#xD800; &#0;"
    assert sentences_of("a.sgm", sgm([text])) == ["&lt; \"'> ?a=1&copy=2 &nbsp; &#xD800; &#0;"]
    assert sentences_of("a.sgm", sgm([text]), decode_entities=False) == [text]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sgm(["a", "b"]).replace("a</seg>", "a"), "line 4: this <seg> is never closed"),
        ('<seg id="1">cut sh', "line 1: this <seg> is never closed"),
        (sgm(["a", "b"]).replace('<seg id="2">', ""), "line 5: </seg> closes nothing"),
        ("<!-- open\n" + sgm(["a"]), "line 1: this comment is never closed"),
        ('<!DOCTYPE x [\n<!ENTITY a "b">]>' + sgm(["&a;"]), "line 2: DTD entities"),
        ('<dataset><doc><src lang="de"><seg id="1">a</seg>', "line 1: .*source and its ref"),
        ("Plain text.\n", "line 1: no <seg>.*read.format=text"),
    ],
)
def test_faulty_markup_is_refused_at_its_line(content, message):
    with pytest.raises(MlsctlError, match=f"a.sgm, {message}"):
        sentences_of("a.sgm", content)


def test_documents_in_another_order_are_noticed():
    files = [
        source("de.sgm", sgm(["eins"], "x") + sgm(["zwei"], "y")),
        source("en.sgm", sgm(["two"], "y") + sgm(["one"], "x")),
    ]
    with pytest.raises(MlsctlError, match=r"de.sgm, line 4 .*'x'.*en.sgm, line 4.*'y'.*check_ids"):
        list(read_pairs(files, "de", "en", ReadOptions()))
    assert len(list(read_pairs(files, "de", "en", ReadOptions(check_ids=False)))) == 2


def test_two_files_must_have_as_many_sentences():
    files = [source("a.de.sgm", sgm(["eins", "zwei"])), source("a.en", "one\n")]
    with pytest.raises(MlsctlError, match=r"a.de.sgm has 2 lines but a.en has 1"):
        list(read_pairs(files, "de", "en", ReadOptions()))


def test_a_table_is_not_taken_for_one_language():
    with pytest.raises(MlsctlError, match="holds two languages"):
        sentences_of("a.tsv", "a\tb\n")


def talk(number, *lines):
    return (
        f"<url>http://talks.example/{number}</url>\n<keywords>a, b</keywords>\n"
        f"<talkid>{number}</talkid>\n<title>Title</title>\n<description>About it</description>\n"
    ) + "".join(f"{line}\n" for line in lines)


def test_train_tags_keeps_titles_and_descriptions_but_no_metadata():
    old = talk(1, "a\u200cb &amp; c", "", "1 < 2")
    later = (
        f' <doc docid="1" genre="lectures">\n <speaker>A. N. Other</speaker>\n{old}'
        ' <reviewer></reviewer>\n <translator href="x">Someone</translator>\n </doc>\n'
    )
    for content in (old, later):
        sentences = sentences_of("de-en/train.tags.de-en.de", content, decode_entities=False)
        assert sentences == ["Title", "About it", "a\u200cb &amp; c", "", "1 < 2"]


def test_a_line_that_slipped_into_another_talk_is_noticed():
    files = [
        source("train.tags.de-en.de", talk(1, "a", "b") + talk(2, "c")),
        source("train.tags.de-en.en", talk(1, "a") + talk(2, "b", "c")),
    ]
    with pytest.raises(MlsctlError, match=r"line 7 is in talk 1, .* is in talk 2"):
        list(read_pairs(files, "de", "en", ReadOptions()))


SENTENCE = st.text("aä ,;|\"'<>&\\{=😀\u2028\x85", max_size=8).map(lambda text: f"{text}.".strip())
WRITERS = {
    "comma.csv": lambda pairs: sheet([("de", "en"), *pairs]),
    "semicolon.csv": lambda pairs: sheet([("de", "en"), *pairs], delimiter=";"),
    "Excel.tsv": lambda pairs: sheet([("de", "en"), *pairs], delimiter="\t"),
    "a.jsonl": lambda pairs: json_lines({"de": de, "en": en} for de, en in pairs),
    "a.tmx": lambda pairs: tmx(unit(de=escape(de), en=escape(en)) for de, en in pairs),
}


@pytest.mark.parametrize("name", WRITERS)
@given(pairs=st.lists(st.tuples(SENTENCE, SENTENCE), min_size=1, max_size=4))
def test_what_the_standard_library_writes_comes_back(name, pairs):
    assert pairs_of(name, WRITERS[name](pairs)) == pairs


NOISE = st.one_of(
    st.binary(max_size=3),
    st.sampled_from(b'" , ; \t < > & { } [ \\ \r \n \0 <seg> </seg> </tu> <ph> <!--'.split(b" ")),
)
EDITS = st.lists(st.tuples(st.integers(0, 400), st.integers(0, 20), NOISE), min_size=1, max_size=3)


def damaged(content, edits):
    data = content.encode()
    for position, length, noise in edits:
        position %= len(data) + 1
        data = data[:position] + noise + data[position + length :]
    return data


@pytest.mark.parametrize("name", ["plain.tsv", "title.csv", "translation.jsonl", "doctype.xml"])
@settings(max_examples=80)
@given(edits=EDITS)
def test_a_damaged_file_of_pairs_gives_lines_or_a_message(name, edits):
    with suppress(MlsctlError):
        for first, second in pairs_of(name, damaged(SAVED[name], edits)):
            assert b"\n" not in (first + second).encode()


@pytest.mark.parametrize("content", [sgm(["a &amp; b", "c&#10;d"]), talk(1, "a &#10; b")])
@given(edits=EDITS)
def test_damaged_markup_gives_lines_or_a_message(content, edits):
    with suppress(MlsctlError):
        assert b"\n" not in "".join(sentences_of("a.de", damaged(content, edits))).encode()


def test_real_iwslt_files_agree_with_an_xml_parser(corpora):
    total = 0
    for german in sorted((corpora / "iwslt14-de-en-xml").glob("*.de.xml")):
        paths = [german, german.with_name(german.name.replace(".de.xml", ".en.xml"))]
        sides = [
            [seg.text.strip() for seg in ElementTree.parse(path).iter("seg")] for path in paths
        ]
        pairs = list(
            read_pairs([Source.of_file(path) for path in paths], "de", "en", ReadOptions())
        )
        assert pairs == list(zip(*sides, strict=True))
        total += len(pairs)
    assert total == 6750


def test_real_sgm_files_that_are_not_xml(corpora):
    paths = [corpora / f"wmt-sgm/newstest2016-enfi-{side}.sgm" for side in ("src.en", "ref.fi")]
    sides = [re.findall(r'<seg id="\d+">\s*(.*?)\s*</seg>', path.read_text()) for path in paths]
    pairs = list(read_pairs([Source.of_file(path) for path in paths], "en", "fi", ReadOptions()))
    assert len(pairs) == 3000
    assert pairs == list(zip(*sides, strict=True))


def test_real_train_tags_of_a_later_year(corpora):
    paths = [corpora / f"iwslt17-train-tags-head/train.tags.de-en.{lang}" for lang in ("de", "en")]
    pairs = list(read_pairs([Source.of_file(path) for path in paths], "de", "en", ReadOptions()))
    assert len(pairs) == 11
    assert not any("<" in de + en for de, en in pairs)


def test_a_header_in_the_users_own_language_is_never_taken_for_a_pair():
    pairs = [(f"The dog sleeps for {n} hours.", f"개가 {n}시간 동안 잡니다.") for n in range(6)]
    for header in [("원문", "번역문"), ("原文", "译文"), ("Texte source", "Texte cible")]:
        assert pairs_of("a.tsv", tabbed([header, *pairs]), ("en", "ko")) == pairs
    for header in [("ภาษาอังกฤษ", "ภาษาเกาหลี"), ("Our wording", "Their wording")]:
        with pytest.raises(MlsctlError, match="is a header or a sentence pair"):
            pairs_of("a.tsv", tabbed([header, *pairs]), ("en", "ko"))
    assert pairs_of("a.tsv", tabbed(pairs), ("en", "ko")) == pairs
