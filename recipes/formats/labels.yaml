# What people call the columns of a table and the keys of a record, apart from their languages.
roles:
  source: [source, src, input, original]
  target: [target, tgt, trg, output, translation, reference, ref]
# Words that add nothing to a label, as in `text_de`, "German sentence" or "Original in German".
fillers: [text, texts, sentence, sentences, sent, segment, in, into]
