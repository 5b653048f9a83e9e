# The sentence shapes of the demo corpus. sy puts the verb last, adjectives after their
# noun and postpositions after their phrase. `verb` picks a list of verbs in lexicon.yaml,
# `subject` what the subject is (a person, if left out), and `weight` how often the shape
# is drawn. Where `en` lists several translations, the first is the most common.
patterns:
  - weight: 14
    verb: thing
    sy: "{subject} {thing} {verb}."
    en: ["{subject} {verb} {thing}."]
  - weight: 12
    verb: being
    sy: "{subject} {being} {verb}."
    en: ["{subject} {verb} {being}."]
  - weight: 9
    verb: thing
    sy: "{subject} {thing} {where} {verb}."
    en: ["{subject} {verb} {thing} {where}."]
  - weight: 7
    verb: being
    sy: "{when}, {subject} {being} {verb}."
    en: ["{when}, {subject} {verb} {being}.", "{subject} {verb} {being} {when}."]
  - weight: 8
    verb: alone
    sy: "{when}, {subject} {where} {verb}."
    en: ["{when}, {subject} {verb} {where}.", "{subject} {verb} {where} {when}."]
  - weight: 8
    verb: gift
    sy: "{subject} {thing} {recipient} {verb}."
    en: ["{subject} {verb} {thing} to {recipient}.", "{subject} {verb} {recipient} {thing}."]
  - weight: 6
    verb: thing
    sy: "{subject} {thing} ne {verb}."
    en: ["{subject} {do} not {plain} {thing}.", "{subject} {do}n't {plain} {thing}."]
  - weight: 6
    verb: being
    sy: "li {subject} {being} {verb}?"
    en: ["{do} {subject} {plain} {being}?"]
  - weight: 7
    verb: self
    sy: "{subject} {reflexive} {where} {verb}."
    en: ["{subject} {verb} {reflexive} {where}."]
  - weight: 8
    verb: clause
    sy: "{subject} {verb}, da {pronoun} {thing} {second_verb}."
    en:
      - "{subject} {verb} that {pronoun} {second_verb} {thing}."
      - "{subject} {verb} {pronoun} {second_verb} {thing}."
  - weight: 8
    verb: alone
    sy: "{subject} {verb}, {conjunction} {pronoun} {thing} {second_verb}."
    en: ["{subject} {verb}, {conjunction} {pronoun} {second_verb} {thing}."]
  - weight: 5
    subject: thing
    sy: "{subject} {where} {owned} {be}."
    en: ["{subject} {where} {be} {owned}."]
  - weight: 4
    sy: "{subject} {quality} {be}!"
    en: ["{subject} {be} {quality}!"]
