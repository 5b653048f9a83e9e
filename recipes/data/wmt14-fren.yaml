# For Decoding and Diversity, which gives no data recipe. This is the usual one for its
# convolutional models: pairs of at most 175 words and a ratio of 1.5, and 40,000 joint merges.
extends: common/wmt.yaml
description: WMT14 French to English; 36M pairs, 6.6 GB
unconfirmed: >-
  The addresses have not been opened; sizes and checksums are those that TensorFlow Datasets,
  Hugging Face and sacreBLEU list. The training count is second-hand.
src: fr
tgt: en
preset: fconv-enfr
train:
  - download: europarl-v7
    files: training/europarl-v7.fr-en.{lang}
  - download: commoncrawl
    files: commoncrawl.fr-en.{lang}
  - download: un
    files: un/undoc.2000.fr-en.{lang}
  - download: news-commentary-v9
    files: training/news-commentary-v9.fr-en.{lang}
  - download: giga
    files: giga-fren.release2.fixed.{lang}.gz
valid_every: 1333
test:
  - download: test-2014
    files: test-full/newstest2014-fren-{role}.{lang}.sgm
expected: {non_empty: 40836715, test: 3003}
normalize_punctuation: true
remove_non_printing: true
aggressive_hyphens: true
test_text: {normalize_punctuation: false, remove_non_printing: false, straighten_apostrophes: true}
max_words: 175
max_ratio: 1.5
merges: 40000
joint_bpe: true
