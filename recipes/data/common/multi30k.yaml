# Multi30k's task 1, processed as its makers did for their *.lc.norm.tok.* files.
source: Elliott, Frank, Sima'an, Specia and others; github.com/multi30k/dataset.
terms: For non-commercial research, as is Flickr30k, whose captions it translates.
unconfirmed: The addresses have not been opened. Checksums and counts are those of a real copy, which lacks the French of the optional test sets.
preset: tiny
lowercase: true
lowercase_first: true
normalize_punctuation: true
merges: 4000
train: [{download: "train-{lang}"}]
valid: [{download: "valid-{lang}"}]
test: [{download: "test-{lang}"}]
optional_tests:
  flickr2017: [{download: "flickr2017-{lang}"}]
  mscoco: [{download: "mscoco-{lang}"}]
  flickr2018: [{download: "flickr2018-{lang}"}]
expected: {raw: 29000, train: 29000, valid: 1014, test: 1000}
downloads:
  train-de:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
        size: 637044
        sha256: 726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6
  train-en:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
        size: 568929
        sha256: d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f
  train-fr:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.fr.gz
        size: 604242
        sha256: 622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c
  valid-de:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.de.gz
        size: 24681
        sha256: f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a
  valid-en:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
        size: 21650
        sha256: 14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28
  valid-fr:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.fr.gz
        size: 23001
        sha256: ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9
  test-de:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.de.gz
        size: 22890
        sha256: 9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8
  test-en:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
        size: 21077
        sha256: 611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9
  test-fr:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.fr.gz
        size: 22310
        sha256: 6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90
  flickr2017-de:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2017_flickr.de.gz
        size: 21471
        sha256: a2c89666db00c495cd8513b9d708d5a3acc205d7de312ef2bf5fb7ebc1540aee
  flickr2017-en:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2017_flickr.en.gz
        size: 19138
        sha256: 76a444ee25172e72695cddb13ae4a3bda59430617be88e0bb46b60504f054074
  flickr2017-fr:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2017_flickr.fr.gz
  mscoco-de:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2017_mscoco.de.gz
        size: 10230
        sha256: 799e4854c25d601cb6cb6be29eabe5667734c61ace2f495e03e429031a0bc338
  mscoco-en:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2017_mscoco.en.gz
        size: 8844
        sha256: aab300bfb4427697987e02cd0aacd44bfe8aa50456231b6474c08038bbed2b58
  mscoco-fr:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2017_mscoco.fr.gz
  flickr2018-de:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2018_flickr.de.gz
        size: 26461
        sha256: ddd0130c7d97482dc5197a02141dae8dd79f20f03586c480d675c09a32daf608
  flickr2018-en:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2018_flickr.en.gz
        size: 23514
        sha256: ef4f4844037d4c5dea75c9a8ed5fd78905967a26f67c255e230cc9780032654d
  flickr2018-fr:
    mirrors:
      - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2018_flickr.fr.gz
