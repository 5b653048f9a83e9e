description: IWSLT15 talks, Vietnamese to English; 133K pairs
source: TED's speakers and volunteer translators; collected by FBK, tokenised by Stanford NLP.
terms: CC BY-NC-ND 3.0, copyright TED.
unconfirmed: >-
  The addresses have not been opened, and Stanford's may be dead. Checksums of the training files
  are second-hand; those of tst2012 and tst2013 match real copies.
src: vi
tgt: en
preset: base
train:
  - download: train-{lang}
    files: train.{lang}
valid:
  - download: valid-{lang}
    files: tst2012.{lang}
test:
  - download: test-{lang}
    files: tst2013.{lang}
expected: {raw: 133317, valid: 1553, test: 1268}
tokenized: true
merges: 16000
min_count: 10
downloads:
  train-vi:
    mirrors:
      - url: https://nlp.stanford.edu/projects/nmt/data/iwslt15.en-vi/train.vi
        size: 18074646
        sha256: 707206edf2dc0280273952c7b70544ea8a1363aa69aaeb9d70514b888dc3067d
      - url: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/train-en-vi.tgz
        git_blob: 76ce2671526e0b05a9422020820e656b6e2a1472
  train-en:
    mirrors:
      - url: https://nlp.stanford.edu/projects/nmt/data/iwslt15.en-vi/train.en
        size: 13603614
        sha256: c26dfeed74b6bf3752f5ca552f2412456f0de153f7c804df8717931fb3a5c78a
      - url: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/train-en-vi.tgz
        git_blob: 76ce2671526e0b05a9422020820e656b6e2a1472
  valid-vi:
    mirrors:
      - url: https://nlp.stanford.edu/projects/nmt/data/iwslt15.en-vi/tst2012.vi
        size: 188396
        sha256: 01004078b3f36b0c46e81b65fc6851230b3c823405c76d1d82ef3b786b512ff0
      - url: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/dev-2012-en-vi.tgz
        sha256: 04a0b7ce677cea8ad9dac65bca9492db8183dcfefa458f820597dc46d7486dad
  valid-en:
    mirrors:
      - url: https://nlp.stanford.edu/projects/nmt/data/iwslt15.en-vi/tst2012.en
        size: 140250
        sha256: b8fbcd0d4199d41276421d1f7228298df67dd9e2c5c134c2ee8cdf3ec27801e2
      - url: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/dev-2012-en-vi.tgz
        sha256: 04a0b7ce677cea8ad9dac65bca9492db8183dcfefa458f820597dc46d7486dad
  test-vi:
    mirrors:
      - url: https://nlp.stanford.edu/projects/nmt/data/iwslt15.en-vi/tst2013.vi
        size: 183855
        sha256: 29af16842808da2812b8fd4d47fc05d082ba870e60ab7755090ad04b380994cd
      - url: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/test-2013-en-vi.tgz
        sha256: 0bbf7cc1ddc4bed68946b005edf9471478445e7994586a277ad4a4b0bb24caa4
  test-en:
    mirrors:
      - url: https://nlp.stanford.edu/projects/nmt/data/iwslt15.en-vi/tst2013.en
        size: 132264
        sha256: 3860ce60bc5b85d96cc2d3d580cf1bc9d62440e939c1b964676d3607c4e8f1df
      - url: https://github.com/stefan-it/nmt-en-vi/raw/93193ddf269449c98495e3455b2bb261b4851234/data/test-2013-en-vi.tgz
        sha256: 0bbf7cc1ddc4bed68946b005edf9471478445e7994586a277ad4a4b0bb24caa4
