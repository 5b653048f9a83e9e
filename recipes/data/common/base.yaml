# The defaults for a user's own text: flags alone, or a recipe file that extends no shipped recipe.
# A dataset records them, so a change here leaves the datasets that exist as they are.
drop_overlap: true
# These are for raw text. What was made for Moses and subword-nmt is prepared without them.
subwords: sentencepiece
drop_soft_hyphens: true
lowercase_by_language: true
