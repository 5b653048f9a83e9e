# The whole task. Europarl spells ş ţ where the news text has ș ț, so they are folded.
extends: wmt16-roen
description: WMT16 Romanian to English, +SETIMES; 610K pairs
source: The WMT16 shared task; Europarl by Philipp Koehn; SETIMES as packed by OPUS.
terms: Offered for research, with a citation of the task. SETIMES is CC BY-SA 3.0.
unconfirmed: >-
  The addresses have not been opened; sizes and checksums are those that TensorFlow Datasets and
  Hugging Face list. No checksum of SETIMES is known. The training count is second-hand.
train:
  - download: europarl-v8
    files: training-parallel-ep-v8/europarl-v8.ro-en.{lang}
  - download: setimes
    files: SETIMES.en-ro.{lang}
expected: {raw: 612422}
fold_cedillas: true
