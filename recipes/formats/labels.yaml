# What people call the columns of a table and the keys of a record, apart from their languages.
roles:
  source: [source, src, input, original, 原文, 원문]
  target: [target, tgt, trg, output, translation, reference, ref, cible, 译文, 譯文, 訳文, 번역문]
# Words that add nothing to a label, as in `text_de`, "German sentence" or "Original in German".
fillers: [text, texte, texts, sentence, sentences, sent, segment, in, into]
