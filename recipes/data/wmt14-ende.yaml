# The official split, with fairseq's tokenising and cleaning. BPE and the count threshold are those
# of Masked Label Smoothing. The test set is the full one, not the 2,737 lines that were kept in 2014.
extends: common/wmt.yaml
description: WMT14 English to German; 4.5M pairs
unconfirmed: >-
  The addresses have not been opened; sizes and checksums are those that TensorFlow Datasets,
  Hugging Face and sacreBLEU list. The training count is second-hand.
src: en
tgt: de
train:
  - download: europarl-v7
    files: training/europarl-v7.de-en.{lang}
  - download: commoncrawl
    files: commoncrawl.de-en.{lang}
  - download: news-commentary-v9
    files: training/news-commentary-v9.de-en.{lang}
valid:
  - download: dev
    files: dev/newstest2013.{lang}
test:
  - download: test-2014
    files: test-full/newstest2014-deen-{role}.{lang}.sgm
expected: {raw: 4520620, valid: 3000, test: 3003}
normalize_punctuation: true
remove_non_printing: true
aggressive_hyphens: true
test_text: {normalize_punctuation: false, remove_non_printing: false, straighten_apostrophes: true}
merges: 16000
min_count: 10
max_subwords: 250
max_subword_ratio: 1.5
