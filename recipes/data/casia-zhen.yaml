# The corpus has no official split, and Masked Label Smoothing names neither its seed nor its
# segmenter, so its figures cannot be matched exactly. Words are found by jieba, the extra zh.
description: CASIA2015, Chinese to English; 1.05M pairs
source: The Institute of Automation, Chinese Academy of Sciences, through CWMT.
terms: For research; CWMT may ask for registration.
unconfirmed: >-
  The address has not been opened and may have moved; size and checksum are those that TensorFlow
  Datasets and Hugging Face list. The English side may be tokenised already: if `prepare` says so,
  add --set languages.en.tokenized=true.
src: zh
tgt: en
preset: base
downloads:
  casia:
    mirrors:
      - url: https://huggingface.co/datasets/wmt/wmt18/resolve/main/cwmt-wmt/casia2015.zip
        size: 98159063
        sha256: c939f1528f96c419e9bbffb9caad869616a969e7704ffac896e245a02aff59a9
train:
  - download: casia
    files: {zh: casia2015/casia2015_ch.txt, en: casia2015/casia2015_en.txt}
draw: {valid: 5000, test: 5000}
seed: 1
expected: {raw: 1050000}
merges: 16000
min_count: 10
