# fairseq's split: its cleaning, every 23rd pair for validation, and five files for the test set.
# BPE and the count threshold are those of Masked Label Smoothing; fairseq itself learns 10,000
# joint merges (--merges 10000 --set joint_bpe=true --set min_count=1).
description: IWSLT14 talks, German to English; 160K pairs
source: TED's speakers and volunteer translators; collected by FBK for IWSLT 2014.
terms: CC BY-NC-ND 3.0, copyright TED.
unconfirmed: >-
  The address has not been opened; the checksum is that of copies in public repositories. The test
  set is checked against fairseq's, but the training and validation split is not.
src: de
tgt: en
preset: base
training:
  base: {epochs: 20}
downloads:
  talks:
    mirrors:
      - url: https://dl.fbaipublicfiles.com/fairseq/data/iwslt14/de-en.tgz
        git_blob: aa8c3f40f8836f1d43701448f94fe7e230082b4c
train:
  - download: talks
    files: de-en/train.tags.de-en.{lang}
valid_every: 23
test:
  - download: talks
    files: de-en/IWSLT14.TED.dev2010.de-en.{lang}.xml
  - download: talks
    files: de-en/IWSLT14.TEDX.dev2012.de-en.{lang}.xml
  - download: talks
    files: de-en/IWSLT14.TED.tst2010.de-en.{lang}.xml
  - download: talks
    files: de-en/IWSLT14.TED.tst2011.de-en.{lang}.xml
  - download: talks
    files: de-en/IWSLT14.TED.tst2012.de-en.{lang}.xml
expected: {train: 160239, valid: 7283, test: 6750}
read: {decode_entities: false}
lowercase: true
split_final_stop: true
test_text: {straighten_apostrophes: true}
max_words: 175
max_ratio: 1.5
merges: 16000
min_count: 10
