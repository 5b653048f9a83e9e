# The archives that WMT recipes share. A recipe downloads only those that it names.
source: The WMT shared tasks (statmt.org), and the makers of each corpus in them.
terms: Offered for research, with a citation of the task. Each corpus keeps its own terms.
preset: base
downloads:
  europarl-v8:
    mirrors:
      - url: http://data.statmt.org/wmt16/translation-task/training-parallel-ep-v8.tgz
        size: 225018324
        sha256: 8917bd3bef3bc894c8519ca1f8a4c7c330aad08a1263655a9d99ee13d532e3c7
      - url: https://huggingface.co/datasets/wmt/wmt16/resolve/main-zip/translation-task/training-parallel-ep-v8.zip
        size: 225190342
        sha256: 387e570a6812948e30c64885e64a1d3735a66b7c0bc424fcff1208ef11110149
  europarl-v7:
    mirrors:
      - url: http://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz
        size: 657632379
        sha256: 0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7
      - url: https://huggingface.co/datasets/wmt/wmt13/resolve/main-zip/training-parallel-europarl-v7.zip
        size: 658092427
        sha256: 5b2d8b32c2396da739b4e731871c597fcc6e75729becd74619d0712eecf7770e
  commoncrawl:
    mirrors:
      - url: http://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz
        size: 918311367
        sha256: c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5
      - url: https://huggingface.co/datasets/wmt/wmt13/resolve/main-zip/training-parallel-commoncrawl.zip
        size: 918734483
        sha256: 5ffe980072ea29adfd84568d099bea366d9f72772b988e670794ae851b4e5627
  news-commentary-v9:
    mirrors:
      - url: http://www.statmt.org/wmt14/training-parallel-nc-v9.tgz
        size: 80418416
        sha256: cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485
      - url: https://huggingface.co/datasets/wmt/wmt14/resolve/main-zip/training-parallel-nc-v9.zip
        size: 80462375
        sha256: ce199f93ec56ff480137ba29f0819f9a22e70d88be6d7458f112303d67d623d5
  news-commentary-v12:
    mirrors:
      - url: http://data.statmt.org/wmt17/translation-task/training-parallel-nc-v12.tgz
        size: 168591139
        sha256: 2b45f30ef1d550d302fd17dd3a5cbe19134ccc4c2cf50c2dae534aee600101a2
      - url: https://huggingface.co/datasets/wmt/wmt17/resolve/main-zip/translation-task/training-parallel-nc-v12.zip
        size: 168699339
        sha256: a3e922fd19485a25870e628fdecb81b7d621f545e16df21a38fae15127413122
  rapid:
    mirrors:
      - url: http://data.statmt.org/wmt18/translation-task/rapid2016.tgz
        size: 161050516
        sha256: 41557dd5d8f0ed3a6d98bce3b798b1a9d3b68361eb99d902329ddbb943a6b55a
      - url: https://huggingface.co/datasets/wmt/wmt18/resolve/main-zip/translation-task/rapid2016.zip
        size: 161141713
        sha256: 93217093c624d9e16023fee98afb089208cca5937c2c08ee7edc707196d09a28
  un:
    mirrors:
      - url: http://www.statmt.org/wmt13/training-parallel-un.tgz
        size: 2365634246
        sha256: 29141b5c1eba149a94f7a59d3b1a834b2e47fe0f8758d68dcd77a3d3f497ee47
      - url: https://huggingface.co/datasets/wmt/wmt13/resolve/main-zip/training-parallel-un.zip
        size: 2366237633
        sha256: 74f07002e053c81bc7f73b4fdab58e7987e831338748f264cbda82a8b062d2e2
  giga:
    mirrors:
      - url: http://www.statmt.org/wmt10/training-giga-fren.tar
        size: 2595102720
        sha256: 3ff8319f6919393520559bfbc7ad6a747ec81b3abc7be9993b338d4b017b4d9a
      - url: https://huggingface.co/datasets/wmt/wmt10/resolve/main-zip/training-giga-fren.zip
        size: 2595877717
        sha256: 9439f86523e5dff3f923526dbf6c6929da1786c18dbf64436d2b7564b83aaba3
  dev:
    mirrors:
      - url: http://data.statmt.org/wmt19/translation-task/dev.tgz
        size: 38654961
        sha256: 7a7deccf82ebb05ba508dba5eb21356492224e8f630ec4f992132b029b4b25e7
      - url: https://huggingface.co/datasets/wmt/wmt19/resolve/main-zip/translation-task/dev.zip
        size: 38714274
        sha256: d796e363740fdc4261aa6f5a3d2f8223e3adaee7d737b7724863325b8956dfd1
  test-2014:
    mirrors:
      - url: https://statmt.org/wmt14/test-full.tgz
        md5: a8cd784e006feb32ac6f3d9ec7eb389a
  test-2017:
    mirrors:
      - url: https://data.statmt.org/wmt17/translation-task/test.tgz
        md5: 86a1724c276004aa25455ae2a04cef26
  setimes:
    mirrors:
      - url: https://object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-ro.txt.zip
