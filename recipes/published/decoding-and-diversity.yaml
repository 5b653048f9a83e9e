# The paper has figures and no tables, so most values here were read off its plots. They are for
# English-German unless another direction is named.
title: Decoding and Diversity in Machine Translation
citation: Roberts et al. (2020)

claims:
  search-raises-bleu:
    statement: Beam search scores a higher BLEU than sampling.
    source: Section 1, by 14 BLEU; about 10 in Figure 3
  search-distorts-ngrams:
    statement: The n-grams of beam search are farther from human text than those of sampling.
    source: Figure 3(a, b), by about 8 and 4 in L1 x 100
  search-drops-punctuation:
    statement: Beam search writes less punctuation than sampling.
    source: Figure 3(d), by about 0.25 points, though French-English goes the other way
    expects: lower
  search-copies:
    statement: Beam search copies the source more often than sampling.
    source: Figure 3(e), about 3.5% of sentences against 1.65%
  wider-beams-copy:
    statement: A wide beam copies the source more often than greedy decoding.
    source: Figure 3(e), about 3.5% of sentences against 2.2%
  search-is-detectable:
    statement: Beam search is easier than sampling to tell from human text.
    source: Figure 3(g, h), about 61% against 51% for TF-IDF, and 65% against 63% for BERT
  search-favours-commoner-gender:
    statement: Beam search moves pronouns toward the gender that is commoner in training.
    source: Figure 3(f) and Appendix C, by about 2 to 5 points
  matched-search-loses-rarer-gender:
    statement: At matched BLEU, beam search recalls fewer pronouns of the rarer gender.
    source: Figure 1, German-English, 4% of "she" against 35%
    expects: lower
  matched-search-misgenders:
    statement: At matched BLEU, beam search misgenders more pronouns of the rarer gender.
    source: Figure 1, German-English, about 13% of "she" against 5%
  search-alone-misgenders:
    statement: On one and the same model, beam search misgenders more of them too.
    source: Section 3 concludes so from Figure 1, whose two models also differ in training
  matched-search-loses-rare-words:
    statement: At matched BLEU, beam search has a lower F1 on rare words.
    source: Figure 2(a), German-English, in every bucket under 10 occurrences
    expects: lower
  matched-search-fails-short-sentences:
    statement: At matched BLEU, beam search does worse on sentences of under 10 words.
    source: Figure 2(b), German-English, about 10.5 BLEU against 15
    expects: lower
  matched-search-has-fewer-good-sentences:
    statement: At matched BLEU, beam search has fewer sentences of BLEU 30 or more.
    source: Figure 2(c), German-English
    expects: lower
  smoothing-lowers-sampled-bleu:
    statement: Label smoothing lowers the BLEU of samples.
    source: Figure 3, about 12 against 19
    expects: lower
  smoothing-distorts-samples:
    statement: Label smoothing takes samples farther from human text.
    source: Figure 3(a, b, c), by about 14, 4 and 1.5 in L1 x 100
  smoothing-adds-punctuation:
    statement: Label smoothing adds punctuation to samples.
    source: Figure 3(d), by about 0.65 points
  smoothing-is-detectable:
    statement: Label smoothing makes samples easier to tell from human text.
    source: Figure 3(g, h), about 60% against 51% for TF-IDF, and 86% against 63% for BERT
  search-hides-smoothing:
    statement: Label smoothing costs less BLEU under beam search than under sampling.
    source: Figure 3, next to nothing against about 7 BLEU
  smoothing-leaks-source:
    statement: "Beyond the paper: with a joint vocabulary, smoothing puts source tokens in samples."
    source: not measured; it follows from this paper and Masked Label Smoothing together
  mls-stops-leakage:
    statement: "Beyond the paper: MLS samples hold fewer source tokens than those of LS+VS."
    source: not measured; it follows from this paper and Masked Label Smoothing together
    expects: lower
