# As Masked Label Smoothing had it: Europarl alone, Moses' defaults and no cleaning.
extends: common/wmt.yaml
description: WMT16 Romanian to English, Europarl; 400K pairs
unconfirmed: >-
  The addresses have not been opened; sizes and checksums are those that TensorFlow Datasets and
  Hugging Face list. The training count is second-hand. That the paper's 400K pairs are Europarl
  alone is an inference.
src: ro
tgt: en
train:
  - download: europarl-v8
    files: training-parallel-ep-v8/europarl-v8.ro-en.{lang}
valid:
  - download: dev
    files: dev/newsdev2016-{src}{tgt}-{role}.{lang}.sgm
test:
  - download: dev
    files: dev/newstest2016-{src}{tgt}-{role}.{lang}.sgm
expected: {raw: 399375, valid: 1999, test: 1999}
merges: 16000
min_count: 10
