# The numbers that the paper prints, and its claims in our words. Unless a column says otherwise, it
# is compound-split BLEU on the test set, with alpha 0.1.
title: Masked Label Smoothing
citation: Chen et al. (2022)
preset: base

tables:
  1:
    notes:
      - >-
        The IWSLT14 outputs that the authors released were tokenised twice, which adds about 3 BLEU.
        Whether the printed scores were is unknown.
    columns:
      - title: IWSLT14
        recipe: iwslt14-deen
        direction: DE-EN
        values: {Transformer: 33.54, LS: 34.76, VS: 33.83, LS+VS: 34.56}
      - title: IWSLT15
        recipe: iwslt15-vien
        direction: VI-EN
        values: {Transformer: 29.95, LS: 30.73, VS: 29.36, LS+VS: 30.41}
  2:
    columns:
      - title: WMT14
        recipe: wmt14-deen
        direction: DE-EN
        metric: share
        values: {Source: 39, Common: 20, Target: 41}
      - title: WMT16
        recipe: wmt16-roen
        direction: RO-EN
        metric: share
        values: {Source: 50, Common: 8, Target: 42}
      - title: IWSLT15
        recipe: iwslt15-vien
        direction: VI-EN
        metric: share
        values: {Source: 36, Common: 11, Target: 53}
  3:
    notes:
      - >-
        The published stars are the paper's own. It names no test, and its scripts train one seed.
      - >-
        The IWSLT14 outputs that the authors released were tokenised twice, which adds about 3 BLEU.
        Whether the printed scores were is unknown.
    columns:
      - title: WMT16
        recipe: wmt16-roen
        direction: RO-EN
        values: {Transformer: 22.03, VS: 22.20, LS: 22.96, LS+VS: 22.89, MLS: 23.22}
        stars: {MLS: "**"}
      - title: WMT16
        recipe: wmt16-enro
        direction: EN-RO
        values: {Transformer: 19.61, VS: 19.91, LS: 20.68, LS+VS: 20.59, MLS: 20.88}
        stars: {MLS: "**"}
      - title: IWSLT14
        recipe: iwslt14-deen
        direction: DE-EN
        values: {Transformer: 33.54, VS: 33.83, LS: 34.76, LS+VS: 34.56, MLS: 35.04}
        stars: {MLS: "**"}
      - title: WMT14
        recipe: wmt14-deen
        direction: DE-EN
        values: {Transformer: 30.85, VS: 31.08, LS: 31.14, LS+VS: 30.98, MLS: 31.43}
        stars: {MLS: "*"}
      - title: WMT14
        recipe: wmt14-ende
        direction: EN-DE
        values: {Transformer: 27.21, VS: 27.51, LS: 27.53, LS+VS: 27.44, MLS: 27.91}
        stars: {MLS: "*"}
      - title: IWSLT15
        recipe: iwslt15-vien
        direction: VI-EN
        values: {Transformer: 29.95, VS: 29.36, LS: 30.73, LS+VS: 30.41, MLS: 30.57}
        stars: {MLS: "*"}
      - title: CASIA
        recipe: casia-zhen
        direction: ZH-EN
        values: {Transformer: 20.66, VS: 20.88, LS: 21.10, LS+VS: 21.04, MLS: 21.23}
        stars: {MLS: "*"}
      - title: IWSLT14+WMT16
        recipe: dero-en
        direction: DE,RO-EN
        values: {LS+VS: 33.78, MLS: 34.10}
        stars: {MLS: "**"}
      - title: IWSLT14+WMT16
        recipe: dero-en
        direction: DE-EN
        values: {LS+VS: 37.24, MLS: 37.53}
        stars: {MLS: "**"}
      - title: IWSLT14+WMT16
        recipe: dero-en
        direction: RO-EN
        values: {LS+VS: 23.15, MLS: 23.19}
      - title: balanced
        recipe: dero-en-balanced
        direction: DE,RO-EN
        values: {LS+VS: 33.25, MLS: 33.53}
        stars: {MLS: "**"}
      - title: balanced
        recipe: dero-en-balanced
        direction: DE-EN
        values: {LS+VS: 37.44, MLS: 37.77}
        stars: {MLS: "**"}
      - title: balanced
        recipe: dero-en-balanced
        direction: RO-EN
        values: {LS+VS: 20.40, MLS: 20.86}
        stars: {MLS: "**"}
  4:
    notes:
      - >-
        At α=0.1 the paper's Tables 3 and 4 disagree. Its logs show that Table 4's RO-EN came from
        one checkpoint at beam 4, where Table 3 is said to average three at beam 5.
      - >-
        The published chrF gain of 1.14 on RO-EN at α=0.1 is about 0.1 in the authors' released
        outputs.
    columns:
      - title: α=0.1
        recipe: wmt16-enro
        direction: EN-RO
        alpha: 0.1
        values: {LS+VS: 20.54, MLS: 20.57}
      - title: α=0.3
        recipe: wmt16-enro
        direction: EN-RO
        alpha: 0.3
        values: {LS+VS: 20.65, MLS: 20.99}
      - title: α=0.5
        recipe: wmt16-enro
        direction: EN-RO
        alpha: 0.5
        values: {LS+VS: 20.62, MLS: 21.10}
      - title: α=0.1
        recipe: wmt16-roen
        direction: RO-EN
        alpha: 0.1
        values: {LS+VS: 22.54, MLS: 22.89}
      - title: α=0.3
        recipe: wmt16-roen
        direction: RO-EN
        alpha: 0.3
        values: {LS+VS: 22.95, MLS: 23.10}
      - title: α=0.5
        recipe: wmt16-roen
        direction: RO-EN
        alpha: 0.5
        values: {LS+VS: 22.98, MLS: 23.07}
      - title: α=0.1
        recipe: wmt16-enro
        direction: EN-RO
        alpha: 0.1
        metric: chrf_pp
        values: {LS+VS: 45.54, MLS: 45.68}
      - title: α=0.3
        recipe: wmt16-enro
        direction: EN-RO
        alpha: 0.3
        metric: chrf_pp
        values: {LS+VS: 45.79, MLS: 46.29}
      - title: α=0.5
        recipe: wmt16-enro
        direction: EN-RO
        alpha: 0.5
        metric: chrf_pp
        values: {LS+VS: 45.7, MLS: 46.4}
      - title: α=0.1
        recipe: wmt16-roen
        direction: RO-EN
        alpha: 0.1
        metric: chrf_pp
        values: {LS+VS: 47.09, MLS: 48.23}
      - title: α=0.3
        recipe: wmt16-roen
        direction: RO-EN
        alpha: 0.3
        metric: chrf_pp
        values: {LS+VS: 47.29, MLS: 48.36}
      - title: α=0.5
        recipe: wmt16-roen
        direction: RO-EN
        alpha: 0.5
        metric: chrf_pp
        values: {LS+VS: 47.23, MLS: 47.39}
  5:
    columns:
      - title: WMT16
        recipe: wmt16-roen
        direction: RO-EN
        split: valid
        values:
          LS+VS: 22.80
          WLS 1/3,1/3,1/3: 22.68
          WLS 1/2,1/2,0: 23.05
          WLS 1/2,0,1/2: 22.86
          WLS 0,1/2,1/2: 22.22
          WLS 1/2,1/4,1/4: 22.73
      - title: WMT16
        recipe: wmt16-enro
        direction: EN-RO
        split: valid
        values:
          LS+VS: 23.15
          WLS 1/3,1/3,1/3: 23.19
          WLS 1/2,1/2,0: 23.19
          WLS 1/2,0,1/2: 23.01
          WLS 0,1/2,1/2: 23.33
          WLS 1/2,1/4,1/4: 23.16
      - title: WMT14
        recipe: wmt14-deen
        direction: DE-EN
        split: valid
        values:
          LS+VS: 30.94
          WLS 1/3,1/3,1/3: 31.40
          WLS 1/2,1/2,0: 31.18
          WLS 1/2,0,1/2: 31.33
          WLS 0,1/2,1/2: 30.85
          WLS 1/2,1/4,1/4: 30.92
  6:
    notes:
      - >-
        The paper does not say which DE-EN corpus this table uses; IWSLT14 is assumed.
    columns:
      - title: IWSLT14
        recipe: iwslt14-deen
        direction: DE-EN
        metric: ece
        values: {LS+VS: 9.77, MLS: 9.67}
      - title: IWSLT15
        recipe: iwslt15-vien
        direction: VI-EN
        metric: ece
        values: {LS+VS: 13.07, MLS: 12.63}
      - title: IWSLT14+WMT16
        recipe: dero-en
        direction: DE,RO-EN
        metric: ece
        values: {LS+VS: 11.62, MLS: 11.37}
      - title: balanced
        recipe: dero-en-balanced
        direction: DE,RO-EN
        metric: ece
        values: {LS+VS: 10.77, MLS: 8.82}

claims:
  ls-helps:
    statement: Label smoothing improves on a plain Transformer.
    source: Tables 1 and 3, by 0.29 to 1.22 BLEU
  vs-helps:
    statement: Sharing the vocabulary improves on a plain Transformer.
    source: Tables 1 and 3, by 0.17 to 0.30 BLEU, though VI-EN loses 0.59
  ls-vs-conflict:
    statement: Smoothing with a shared vocabulary is worse than smoothing alone.
    source: Tables 1 and 3, by 0.06 to 0.32 BLEU
    expects: lower
  mls-helps:
    statement: MLS improves on LS+VS.
    source: Table 3(a), by 0.16 to 0.48 BLEU
  mls-helps-at-each-alpha:
    statement: MLS improves on LS+VS at each of α = 0.1, 0.3 and 0.5.
    source: Table 4, by 0.03 to 0.48 BLEU
  mls-helps-multilingual:
    statement: MLS improves on LS+VS in each direction of a multilingual model.
    source: Table 3(b), by 0.04 to 0.46 BLEU
  higher-alpha-helps:
    statement: More smoothing than α = 0.1 translates better.
    source: Table 4, by 0.08 to 0.53 BLEU
  mls-offsets-imbalance:
    statement: On DE-EN, MLS with imbalanced data beats LS+VS with balanced data.
    source: Table 3(b), by 0.09 BLEU
  wls-is-robust:
    statement: WLS with weights 1/2, 1/2, 0 improves on LS+VS on every dataset.
    source: Table 5, by 0.04 to 0.25 BLEU on the validation sets
  mls-lowers-ece:
    statement: MLS is better calibrated than LS+VS.
    source: Table 6, by 0.10 to 1.95 ECE
    expects: lower
  mls-lowers-early-perplexity:
    statement: Early in training, MLS has a lower perplexity than LS+VS.
    source: Section 6.2, which gives no numbers
    expects: lower
