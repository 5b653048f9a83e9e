# For Decoding and Diversity, which gives no data recipe. This is the usual one for its
# convolutional models: pairs of at most 175 words and a ratio of 1.5, and 40,000 joint merges.
extends: common/wmt.yaml
description: WMT17 English to German; 5.9M pairs
unconfirmed: >-
  The addresses have not been opened; sizes and checksums are those that TensorFlow Datasets,
  Hugging Face and sacreBLEU list. The training count is second-hand.
src: en
tgt: de
preset: fconv-ende
train:
  - download: europarl-v7
    files: training/europarl-v7.de-en.{lang}
  - download: commoncrawl
    files: commoncrawl.de-en.{lang}
  - download: news-commentary-v12
    files: training/news-commentary-v12.de-en.{lang}
  - download: rapid
    files: rapid2016.de-en.{lang}
valid:
  - download: dev
    files: dev/newstest2016-{src}{tgt}-{role}.{lang}.sgm
test:
  - download: test-2017
    files: test/newstest2017-{src}{tgt}-{role}.{lang}.sgm
expected: {raw: 5919142, valid: 2999, test: 3004}
normalize_punctuation: true
remove_non_printing: true
aggressive_hyphens: true
test_text: {normalize_punctuation: false, remove_non_printing: false, straighten_apostrophes: true}
max_words: 175
max_ratio: 1.5
merges: 40000
joint_bpe: true
