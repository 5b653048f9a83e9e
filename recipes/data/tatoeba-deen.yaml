# Everyday sentences, rich in pronouns. A sentence often has several translations, so drawing the
# held-out pairs also drops every training pair that shares a side with one.
description: Tatoeba's sentences, German to English; 169K pairs
source: The contributors of tatoeba.org, as selected and packed by manythings.org.
terms: CC BY 2.0; credit tatoeba.org and manythings.org.
unconfirmed: >-
  The address has not been opened. Its file is replaced every few months, so there is no checksum.
  The count is that of the file of 2018-04-07; a later one gives other splits and other scores.
src: de
tgt: en
preset: tiny
downloads:
  tatoeba:
    mirrors:
      - url: https://www.manythings.org/anki/deu-eng.zip
train: [{download: tatoeba, files: deu.txt}]
read: {format: tsv, columns: "2,1", header: false, quoting: false}
draw: {valid: 2000, test: 6000} # The test set then has a few hundred female pronouns.
seed: 1
drop_overlap: true
expected: {raw: 169197}
merges: 4000
