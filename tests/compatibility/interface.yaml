# What the released manuals show, and the defaults that run ids depend on. None of it may go or
# change. A class's path only says where to look, unless the manual shows it: follow it if it moves.
# In `commands` and `python`, a number is an argument's position, a final `=` makes the argument
# optional, and `!` makes a flag required. In `json`, `[]` is any item.
commands:
  mlsctl: []
  mlsctl compare: ['1:VALUES', --split=VALUE, --metric=VALUES, --test=randomisation, --test=sacrebleu-bootstrap,
    --json, '1:VALUES=', --by=VALUES, --baseline=VALUE, --where=VALUES, --split=VALUES, --ensemble=VALUES,
    --scores=VALUES, --lower-is-better=VALUES, --margin=VALUE, --beam=VALUE, --length-penalty=VALUE,
    --temperature=VALUE, --top-k=VALUE, --top-p=VALUE, --epsilon=VALUE, --mbr=VALUE, --unsmooth=VALUE,
    --seed=VALUE, --set=VALUES, --batch-size=VALUE, --device=VALUE, --examples=VALUE, --format=text,
    --format=markdown, --format=latex, --format=csv, --format=json, --format=html, --output=VALUE,
    --caption=VALUE]
  mlsctl demo: [--set=VALUES, --json]
  mlsctl diagnose: ['1:VALUES', --temperatures=VALUE, --beams=VALUE, --length-penalty=VALUE,
    --split=VALUE, --match, --no-match, --bert=VALUE, --pronouns=VALUE, --batch-size=VALUE,
    --device=VALUE, --json, --unsmooth=VALUE, --epsilon=VALUE, --mbr=VALUE]
  mlsctl doctor: [--json]
  mlsctl evaluate: ['1:VALUE', --split=VALUE, --checkpoint=VALUE, --beam=VALUE, --length-penalty=VALUE,
    --temperature=VALUE, --top-k=VALUE, --top-p=VALUE, --seed=VALUE, --nbest=VALUE, --batch-size=VALUE,
    --device=VALUE, --set=VALUES, --json, '1:VALUES', --split=VALUES, --test=VALUES, --tokenized,
    --encoding=VALUE, --from=VALUE, --metric=VALUES, --epsilon=VALUE, --mbr=VALUE, --unsmooth=VALUE]
  mlsctl export: ['1:VALUE', --to=fairseq!, --to=ctranslate2!, --output=VALUE, -o=VALUE, --checkpoint=VALUE,
    --json, '1:VALUES', --to=bundle!]
  mlsctl import: ['1:VALUE', --data-bin=VALUE, --data=VALUE, --name=VALUE, --codes=VALUES, --src=VALUE,
    --tgt=VALUE, --valid=VALUE, --test=VALUE, --tokenized, --lowercase, --set=VALUES, --smoothing=VALUE,
    --alpha=VALUE, --betas=VALUE, --device=VALUE, --json, --test=VALUES]
  mlsctl plugin: ['1:VALUE', --data=VALUE, --data-bin=VALUE, --src=VALUE, --tgt=VALUE, --smoothing=VALUE,
    --betas=VALUE, --json, --set=VALUES]
  mlsctl prepare: ['1:VALUE', --from=VALUE, --train=VALUES, --valid=VALUES, --test=VALUES, --src=VALUE,
    --tgt=VALUE, --tokenized, --merges=VALUE, --encoding=VALUE, --combine=VALUES, --set=VALUES,
    --config=VALUE, --json, --bleu-tokenizer=VALUE]
  mlsctl recipes: ['1:VALUE=', --json]
  mlsctl remove: ['1:VALUES', --yes, -y, --json, --checkpoints]
  mlsctl report: [--table=VALUES, --figure=VALUE, --claims, --html=VALUE, --published, --metric=VALUE,
    --split=VALUES, --data=VALUES, --where=VALUES, --format=text, --format=markdown, --format=latex,
    --format=csv, --output=VALUE, --json, --set=VALUES, --caption=VALUE]
  mlsctl reproduce: ['1:VALUE', --data=VALUES, --from=VALUE, --preset=VALUE, --epochs=VALUE,
    --seeds=VALUE, --jobs=VALUE, --executor=local, --executor=slurm, --resources=VALUE, --device=VALUE,
    --set=VALUES, --config=VALUE, --dry-run, --json, --format=text, --format=markdown, --format=latex,
    --format=csv, --format=json, --format=html, --output=VALUE, --caption=VALUE]
  mlsctl runs: [--data=VALUE, --json, '1:VALUES=']
  mlsctl score: [--ref=VALUES!, --hyp=VALUES!, --src=VALUE, --lang=VALUE, --tokenized, --remove-bpe,
    --lowercase, --confidence=VALUES, --test=randomisation, --test=sacrebleu-bootstrap, --diversity,
    --bert=VALUE, --pronouns=VALUE, --encoding=VALUE, --json, --ref=VALUES, --hyp=VALUES, --src-lang=VALUE,
    --columns=VALUE, --num-refs=VALUE, --bleu-tokenizer=VALUE, --paired, --baseline=VALUE, --metric=VALUES,
    --set=VALUES, --scores=VALUES, --lower-is-better=VALUES, --contrastive=VALUE, --margin=VALUE,
    --examples=VALUE, --format=text, --format=markdown, --format=latex, --format=csv, --format=json,
    --format=html, --output=VALUE, --caption=VALUE]
  mlsctl setup: ['1:VALUE', --with=conda, --with=pip, --force, --json]
  mlsctl show: ['1:VALUE', --json, '1:VALUES']
  mlsctl train: [--data=VALUE, --smoothing=VALUE, --alpha=VALUE, --betas=VALUE, --vocab=VALUE,
    --preset=VALUE, --seed=VALUE, --epochs=VALUE, --name=VALUE, --engine=VALUE, --device=VALUE,
    --devices=VALUE, --set=VALUES, --config=VALUE, --dry-run, --json, --init=VALUE, --loss=VALUE]
  mlsctl translate: ['1:VALUE', --checkpoint=VALUE, --lang=VALUE, --tokenized, --encoding=VALUE,
    --beam=VALUE, --length-penalty=VALUE, --temperature=VALUE, --top-k=VALUE, --top-p=VALUE,
    --seed=VALUE, --nbest=VALUE, --batch-size=VALUE, --device=VALUE, --set=VALUES, --json, '1:VALUES',
    --epsilon=VALUE, --mbr=VALUE, --unsmooth=VALUE]
  mlsctl vocab: ['1:VALUE=', --json]
  mlsctl rerun: ['1:VALUE', --name=VALUE, --device=VALUE, --set=VALUES, --json, --trust-code]
  mlsctl verify: ['1:VALUE', --json, '1:VALUES']
settings:
  mlsctl.training.settings.TrainingSettings: [smoothing=ls, alpha=0.1, betas=None, vocab=shared,
    arch=transformer, encoder_layers=6, decoder_layers=6, width=512, ffn_width=2048, heads=8,
    norm=post, activation=relu, tie=none, dropout=0.3, attention_dropout=0.0, activation_dropout=0.0,
    max_positions=1024, 'encoder_convolutions=512:3x20', 'decoder_convolutions=512:3x20', output_width=256,
    optimizer=adam, lr=0.0007, schedule=inverse_sqrt, warmup=1000, warmup_init_lr=1e-07, adam_beta1=0.9,
    adam_beta2=0.98, adam_eps=1e-08, momentum=0.99, weight_decay=0.0001, clip_norm=0.0, engine=native,
    seed=1, batch_tokens=2048, accumulate=8, epochs=50, max_updates=None, valid_metric=loss,
    patience=None, select=last, average=3, loss=None, init=None]
  mlsctl.training.settings.Runtime: [device, devices, threads, precision, micro_batch_tokens,
    save_minutes, keep_checkpoints, snapshots, snapshot_epochs, tensorboard, deterministic]
  mlsctl.decoding.settings.DecodingSettings: [beam, length_penalty, temperature, top_k, top_p,
    sampling_seed, nbest, max_len_a, max_len_b, unsmooth, epsilon, mbr]
  mlsctl.runs.diagnosis.settings.DiagnosisSettings: [temperatures, beams, length_penalty, split,
    match, bert, pronouns, unsmooth, epsilon, mbr]
  mlsctl.data.recipe.Recipe: [tokenized=None, lowercase=False, lowercase_first=False, normalize_punctuation=False,
    remove_non_printing=False, straighten_apostrophes=False, fold_cedillas=False, aggressive_hyphens=False,
    split_final_stop=False, escape=True, max_words=None, max_ratio=None, valid_every=None, draw,
    draw.valid=None, draw.test=None, seed=1, limit, limit.train=None, limit.valid=None, limit.test=None,
    balance=False, merges=8000, joint_bpe=False, codes=None, min_count=1, max_subwords=None,
    max_subword_ratio=None, languages, languages.tokenized=None, languages.lowercase=False,
    languages.lowercase_first=False, languages.normalize_punctuation=False, languages.remove_non_printing=False,
    languages.straighten_apostrophes=False, languages.fold_cedillas=False, languages.aggressive_hyphens=False,
    languages.split_final_stop=False, languages.escape=True, test_text, test_text.tokenized=None,
    test_text.lowercase=False, test_text.lowercase_first=False, test_text.normalize_punctuation=False,
    test_text.remove_non_printing=False, test_text.straighten_apostrophes=False, test_text.fold_cedillas=False,
    test_text.aggressive_hyphens=False, test_text.split_final_stop=False, test_text.escape=True,
    name, based_on, description, source, terms, unconfirmed, src, tgt, downloads, downloads.mirrors,
    downloads.mirrors.url, downloads.mirrors.sha256, downloads.mirrors.md5, downloads.mirrors.git_blob,
    downloads.mirrors.size, train, train.download, train.files, valid, valid.download, valid.files,
    test, test.download, test.files, more_tests, read, read.format=auto, read.encoding=None,
    read.decode_entities=True, read.check_ids=True, read.columns=None, read.header=None, read.delimiter=None,
    read.quoting=None, generate, generate.train, generate.valid, generate.test, combine, expected,
    expected.raw, expected.non_empty, expected.train, expected.valid, expected.test, preset,
    training, lowercase_by_language=False, drop_soft_hyphens=False, bleu_tokenizer=None, drop_overlap=False,
    subwords=bpe, languages.lowercase_by_language=False, languages.drop_soft_hyphens=False,
    languages.bleu_tokenizer=None, test_text.lowercase_by_language=False, test_text.drop_soft_hyphens=False,
    test_text.bleu_tokenizer=None, optional_tests, read.check_languages=True]
  mlsctl.studies.study.StudyFile: [data, variants, alpha, betas, seeds, preset, settings, diagnose,
    diagnose.temperatures, diagnose.beams, diagnose.length_penalty, diagnose.split, diagnose.match,
    diagnose.bert, diagnose.pronouns, description, include, grids, grids.data, grids.variants,
    grids.alpha, grids.betas, grids.seeds, grids.preset, grids.settings, grids.diagnose, grids.diagnose.temperatures,
    grids.diagnose.beams, grids.diagnose.length_penalty, grids.diagnose.split, grids.diagnose.match,
    grids.diagnose.bert, grids.diagnose.pronouns, report, report.tables, report.claims, report.metric,
    baseline, margin, tests, looks, arms, diagnose.unsmooth, diagnose.epsilon, diagnose.mbr,
    grids.arms, grids.diagnose.unsmooth, grids.diagnose.epsilon, grids.diagnose.mbr, report.options]
  mlsctl.studies.resources.Resources: [partition, account, qos, constraint, time, mem, cpus,
    gpus, warning_seconds, max_requeues, setup, sbatch, folder]
python:
  mlsctl.smoothing.uniform_prior: ['1:size']
  mlsctl.smoothing.masked_prior: ['1:allowed']
  mlsctl.smoothing.weighted_prior: ['1:classes', '2:betas']
  mlsctl.smoothing.smoothed_loss: ['1:hidden', '2:weight', '3:target', '4:prior', '5:alpha',
    bias=, ignore_index=]
  mlsctl.smoothing.Loss: [nll, smoothed]
  mlsctl.errors.MlsctlError: []
  mlsctl.progress.Display: []
  mlsctl.workspace.Workspace.default: []
  mlsctl.data.prepare.prepare: ['1:workspace', '2:name_or_path', overrides=]
  mlsctl.data.dataset.Dataset.sentences: ['1:split', '2:side', '3:form']
  mlsctl.runs.plan.plan_run: ['1:workspace', '2:dataset', '3:overrides=']
  mlsctl.runs.train.train: ['1:plan']
  mlsctl.runs.store.find_run: ['1:workspace', '2:name']
  mlsctl.runs.store.Run.decoding: ['**=']
  mlsctl.runs.evaluate.evaluate: ['1:run', '2:split=', '3:decoding=']
  mlsctl.runs.evaluation.Evaluation: [values]
  mlsctl.runs.evaluation.Translation: [text]
  mlsctl.runs.translator.Translator.__init__: ['1:run']
  mlsctl.runs.translator.Translator.translate: ['1:lines']
  mlsctl.runs.comparison.compare_runs: ['1:baseline', '2:run']
  mlsctl.runs.comparison.RunComparison: [tests]
  mlsctl.runs.diagnosis.diagnose.diagnose: ['1:run', '2:settings=']
  mlsctl.runs.diagnosis.diagnose.Diagnosis: [sweep]
  mlsctl.runs.diagnosis.records.Sweep: [points]
  mlsctl.metrics.systems.scoring.score_files: ['1:hypotheses', '2:references']
  mlsctl.metrics.systems.scoring.ScoredFiles: [systems]
  mlsctl.metrics.systems.scoring.ScoredSystem: [comparisons, scores]
  mlsctl.metrics.scores.score_corpus: ['1:hypotheses', '2:references', lang, lowercase, tokenizer]
  mlsctl.metrics.base.Score: [signature, statistics, value]
  mlsctl.metrics.calibration.calibration_score: ['1:hypotheses', '2:confidences', '3:references']
  mlsctl.metrics.significance.compare: ['1:baseline', '2:system']
  mlsctl.metrics.significance.holm: ['1:p_values']
  mlsctl.metrics.significance.seeds_needed: ['1:effect', '2:seed_deviation']
  mlsctl.metrics.significance.Comparison: [difference, metric, p_value]
  mlsctl.metrics.diversity.panel.DiversityPanel.__init__: ['1:references']
  mlsctl.metrics.diversity.buckets.compare_buckets: ['1:outputs', '2:references']
  mlsctl.reports.selection.select: ['1:workspace', '2:runs=', where=]
  mlsctl.reports.report.build_report: ['1:selection', '2:tables=', claims=]
  mlsctl.reports.report.Report: [to_json]
  mlsctl.reports.page.html.write_html: ['1:selection', '2:path', '3:title=']
  mlsctl.studies.grid.changes_from: ['1:settings', data=, seeds=]
  mlsctl.studies.study.load_study: ['1:name_or_path']
  mlsctl.studies.study.Study.with_changes: ['1:changes']
  mlsctl.studies.local.executor.LocalExecutor.__init__: ['1:jobs=']
  mlsctl.studies.reproduce.reproduce: ['1:workspace', '2:study', '3:executor=']
  mlsctl.studies.reproduce.Results: [is_complete]
  mlsctl.studies.reporting.report_study: ['1:workspace', '2:results']
  mlsctl.studies.reporting.StudyReport: [page]
  mlsctl.runs.verification.verify: ['1:run']
  mlsctl.runs.verification.Verification: [checks, passed]
  mlsctl.runs.verification.Check: [problems, subject]
  mlsctl.runs.repetition.rerun: ['1:run', '2:overrides=', name=]
  mlsctl.runs.repetition.Repetition: [differences, identical, repeat]
  mlsctl.prepare: ['1:recipe', workspace=, '**=']
  mlsctl.train: ['1:data=', workspace=, '**=']
  mlsctl.load: ['1:run', '2:checkpoint=', workspace=]
  mlsctl.compare: ['1:arms=', margin=, test=, workspace=]
  mlsctl.score: ['1:hypotheses=', '2:references=', margin=, test=]
  mlsctl.reproduce: ['1:study', seeds=, check=, workspace=, '**=']
  mlsctl.report: ['1:runs=', tables=, claims=, workspace=]
  mlsctl.diagnose: ['1:run', workspace=, '**=']
  mlsctl.verify: ['1:run', workspace=]
  mlsctl.rerun: ['1:run', workspace=, '**=']
  mlsctl.api.model.Model.translate: ['1:sentences', '**=']
  mlsctl.api.model.Model.translate_nbest: ['1:sentences', '**=']
  mlsctl.api.model.Model.evaluate: ['1:split=', test=, '**=']
  mlsctl.api.model.Model.score: ['1:sources', '2:translations']
  mlsctl.reports.arms.ArmsTable: [render, to_json]
json:
  compare: [arms, comparisons]
  compare .arms[]: [scores, verdict]
  compare .comparisons[]: [arm, baseline, metric, test_set, seeds, test, paired, difference,
    interval, p_value, stars, verdict]
  diagnose: [runs]
  diagnose .runs[]: [name, label, split, points, human, training, pronouns, bert, matched]
  diagnose .runs[].points[]: [length_penalty, bleu, bleu_tok, bleu_compound, chrf, chrf_pp,
    ece, intervals, counts, too_few, unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy, leakage_tokens, leakage_sentences, female_recall, female_misgendering,
    male_recall, male_misgendering, pronouns]
  diagnose .runs[].human: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy, leakage_tokens, leakage_sentences, intervals, counts, too_few]
  diagnose .runs[].training: [copy_rate, female_share, intervals, counts, too_few]
  diagnose .runs[].matched: [split, match]
  report: [tables, claims, files, experiments]
  report .tables[]: [table, title, blocks, notes, commands]
  report .tables[].blocks[]: [title, alpha, metric, preset, settings, columns]
  report .tables[].blocks[].columns[]: [title, published, data, version, recipe, sample, synthetic,
    direction, split, test_set_sha256, decoding, signature, imported, alpha, cells, comparable,
    source, common, target]
  report .tables[].blocks[].columns[].cells[]: [label, status, seeds, deviation, chrf, runs,
    comparison, published_value, stars, share, count, ece]
  report .tables[].blocks[].columns[].cells[].comparison: [metric, test, baseline, test_set,
    seeds, baseline_seeds, difference, interval, p_value, p_holm, stars, paper_effect, seeds_needed,
    seeds_needed_on_this_test_set]
  report .claims[]: [name, paper, statement, source, expects, verdict, findings]
  report .claims[].findings[]: [data, setup, contrast, metric, effect, counts_seed_noise, verdict,
    interval, comparison]
  report .claims[].findings[].comparison: [metric, test, baseline, test_set, seeds, baseline_seeds,
    difference, interval, p_value]
  score: [systems, human]
  score .systems[]: [name, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, signatures, comparisons,
    diversity]
  score .systems[].diversity: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy, female_recall, female_misgendering, male_recall, male_misgendering,
    intervals, counts, too_few, pronouns]
  score .systems[].comparisons[]: [metric, test, baseline, test_set, seeds, baseline_seeds,
    difference, interval, p_value]
  score .human: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate, female_share,
    tfidf_accuracy, intervals, counts, too_few]
  reproduce: [runs, data_errors, tables, claims, page, experiments]
  reproduce .runs[]: [status, error, reused, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  rerun: [identical]
