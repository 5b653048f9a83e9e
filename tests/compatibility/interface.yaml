# What releases have promised. Nothing here may go or change; interface.py adds to it.
# In `commands` and `python`, a number is an argument's position, a final `=` makes the argument
# optional, and `!` makes a flag required. In `json`, `[]` is any item and `*` is any key.
commands:
  mlsctl: [--version, --install-completion, --show-completion]
  mlsctl compare: ['1:VALUES', --split=VALUE, --metric=VALUES, --test=randomisation, --test=sacrebleu-bootstrap,
    --json]
  mlsctl demo: [--set=VALUES, --json]
  mlsctl diagnose: ['1:VALUES', --temperatures=VALUE, --beams=VALUE, --length-penalty=VALUE,
    --split=VALUE, --match, --no-match, --bert=VALUE, --pronouns=VALUE, --batch-size=VALUE,
    --device=VALUE, --json]
  mlsctl doctor: [--json]
  mlsctl evaluate: ['1:VALUE', --split=VALUE, --checkpoint=VALUE, --beam=VALUE, --length-penalty=VALUE,
    --temperature=VALUE, --top-k=VALUE, --top-p=VALUE, --seed=VALUE, --nbest=VALUE, --batch-size=VALUE,
    --device=VALUE, --set=VALUES, --json]
  mlsctl export: ['1:VALUE', --to=fairseq!, --to=ctranslate2!, --output=VALUE, -o=VALUE, --checkpoint=VALUE,
    --json]
  mlsctl import: ['1:VALUE', --data-bin=VALUE, --data=VALUE, --name=VALUE, --codes=VALUES, --src=VALUE,
    --tgt=VALUE, --valid=VALUE, --test=VALUE, --tokenized, --lowercase, --set=VALUES, --smoothing=VALUE,
    --alpha=VALUE, --betas=VALUE, --device=VALUE, --json]
  mlsctl plugin: ['1:VALUE', --data=VALUE, --data-bin=VALUE, --src=VALUE, --tgt=VALUE, --smoothing=VALUE,
    --betas=VALUE, --json]
  mlsctl prepare: ['1:VALUE', --from=VALUE, --train=VALUES, --valid=VALUES, --test=VALUES, --src=VALUE,
    --tgt=VALUE, --tokenized, --merges=VALUE, --encoding=VALUE, --combine=VALUES, --set=VALUES,
    --config=VALUE, --json]
  mlsctl recipes: ['1:VALUE=', --json]
  mlsctl remove: ['1:VALUES', --yes, -y, --json]
  mlsctl report: [--table=VALUES, --figure=VALUE, --claims, --html=VALUE, --published, --metric=VALUE,
    --split=VALUE, --data=VALUES, --where=VALUES, --format=text, --format=markdown, --format=latex,
    --format=csv, --output=VALUE, --json]
  mlsctl reproduce: ['1:VALUE', --data=VALUES, --from=VALUE, --preset=VALUE, --epochs=VALUE,
    --seeds=VALUE, --jobs=VALUE, --executor=local, --executor=slurm, --resources=VALUE, --device=VALUE,
    --set=VALUES, --config=VALUE, --dry-run, --json]
  mlsctl runs: [--data=VALUE, --json]
  mlsctl score: [--ref=VALUES!, --hyp=VALUES!, --src=VALUE, --lang=VALUE, --tokenized, --remove-bpe,
    --lowercase, --confidence=VALUES, --test=randomisation, --test=sacrebleu-bootstrap, --diversity,
    --bert=VALUE, --pronouns=VALUE, --encoding=VALUE, --json]
  mlsctl setup: ['1:VALUE', --with=conda, --with=pip, --force, --json]
  mlsctl show: ['1:VALUE', --json]
  mlsctl train: [--data=VALUE, --smoothing=VALUE, --alpha=VALUE, --betas=VALUE, --vocab=VALUE,
    --preset=VALUE, --seed=VALUE, --epochs=VALUE, --name=VALUE, --engine=VALUE, --device=VALUE,
    --devices=VALUE, --set=VALUES, --config=VALUE, --dry-run, --json]
  mlsctl translate: ['1:VALUE', --checkpoint=VALUE, --lang=VALUE, --tokenized, --encoding=VALUE,
    --beam=VALUE, --length-penalty=VALUE, --temperature=VALUE, --top-k=VALUE, --top-p=VALUE,
    --seed=VALUE, --nbest=VALUE, --batch-size=VALUE, --device=VALUE, --set=VALUES, --json]
  mlsctl vocab: ['1:VALUE=', --json]
  mlsctl rerun: ['1:VALUE', --name=VALUE, --device=VALUE, --set=VALUES, --json]
  mlsctl verify: ['1:VALUE', --json]
settings:
  mlsctl.engines.settings.TrainingSettings: [smoothing=ls, alpha=0.1, betas=None, vocab=shared,
    arch=transformer, encoder_layers=6, decoder_layers=6, width=512, ffn_width=2048, heads=8,
    norm=post, activation=relu, tie=none, dropout=0.3, attention_dropout=0.0, activation_dropout=0.0,
    max_positions=1024, 'encoder_convolutions=512:3x20', 'decoder_convolutions=512:3x20', output_width=256,
    optimizer=adam, lr=0.0007, schedule=inverse_sqrt, warmup=1000, warmup_init_lr=1e-07, adam_beta1=0.9,
    adam_beta2=0.98, adam_eps=1e-08, momentum=0.99, weight_decay=0.0001, clip_norm=0.0, engine=native,
    seed=1, batch_tokens=2048, accumulate=8, epochs=50, max_updates=None, valid_metric=loss,
    patience=None, select=last, average=3]
  mlsctl.engines.settings.Runtime: [device=auto, devices=1, threads=None, precision=auto, micro_batch_tokens=None,
    save_minutes=10.0, keep_checkpoints=0, snapshots=0, snapshot_epochs=3, tensorboard=False,
    deterministic=False]
  mlsctl.decoding.settings.DecodingSettings: [beam=5, length_penalty=1.0, temperature=None,
    top_k=None, top_p=None, sampling_seed=1, nbest=1, max_len_a=0.0, max_len_b=200]
  mlsctl.runs.diagnosis.settings.DiagnosisSettings: ['temperatures=[]', 'beams=[]', length_penalty=1.0,
    split=None, match=True, bert=None, pronouns=None]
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
    name, based_on=None, description=, source=, terms=, unconfirmed=, src=None, tgt=None, downloads,
    downloads.mirrors, downloads.mirrors.url, downloads.mirrors.sha256=None, downloads.mirrors.md5=None,
    downloads.mirrors.git_blob=None, downloads.mirrors.size=None, train, train.download=None,
    train.files=None, valid, valid.download=None, valid.files=None, test, test.download=None,
    test.files=None, 'more_tests={}', read, read.format=auto, read.encoding=None, read.decode_entities=True,
    read.check_ids=True, read.columns=None, read.header=None, read.delimiter=None, read.quoting=None,
    generate, generate.train, generate.valid, generate.test, 'combine=[]', expected, expected.raw=None,
    expected.non_empty=None, expected.train=None, expected.valid=None, expected.test=None, preset=small,
    'training={}']
  mlsctl.studies.study.StudyFile: ['data=[]', 'variants=[]', 'alpha=[]', 'betas=[]', 'seeds=[]',
    preset=None, 'settings={}', diagnose, 'diagnose.temperatures=[]', 'diagnose.beams=[]', diagnose.length_penalty=1.0,
    diagnose.split=None, diagnose.match=True, diagnose.bert=None, diagnose.pronouns=None, description=,
    'include=[]', grids, 'grids.data=[]', 'grids.variants=[]', 'grids.alpha=[]', 'grids.betas=[]',
    'grids.seeds=[]', grids.preset=None, 'grids.settings={}', grids.diagnose, 'grids.diagnose.temperatures=[]',
    'grids.diagnose.beams=[]', grids.diagnose.length_penalty=1.0, grids.diagnose.split=None,
    grids.diagnose.match=True, grids.diagnose.bert=None, grids.diagnose.pronouns=None, report,
    'report.tables=[]', report.claims=False, report.metric=None]
  mlsctl.studies.slurm.resources.Resources: [partition=None, account=None, qos=None, constraint=None,
    time=None, mem=None, cpus=None, gpus=None, warning_seconds=120, max_requeues=100, 'setup=[]',
    'sbatch={}', folder=None]
python:
  mlsctl.smoothing.uniform_prior: ['1:size']
  mlsctl.smoothing.masked_prior: ['1:allowed']
  mlsctl.smoothing.weighted_prior: ['1:classes', '2:betas']
  mlsctl.smoothing.smoothed_loss: ['1:hidden', '2:weight', '3:target', '4:prior', '5:alpha',
    bias=, ignore_index=, chunk_rows=]
  mlsctl.smoothing.Loss: [nll, smoothed]
  mlsctl.errors.MlsctlError.__init__: ['1:cause', '2:remedy=']
  mlsctl.progress.Display: [changed, ended, started]
  mlsctl.progress.shown_on: ['1:display']
  mlsctl.workspace.Workspace: [datasets, default, lock_file, root, runs, studies, without_root,
    locks]
  mlsctl.workspace.Workspace.__init__: ['1:root']
  mlsctl.workspace.Workspace.default: []
  mlsctl.data.prepare.prepare: ['1:workspace', '2:name_or_path', source_folder=, overrides=]
  mlsctl.data.dataset.Dataset.sentences: ['1:split', '2:side', '3:form']
  mlsctl.runs.plan.plan_run: ['1:workspace', '2:dataset', '3:overrides=', preset=, name=, existing=]
  mlsctl.runs.train.train: ['1:plan']
  mlsctl.runs.store.find_run: ['1:workspace', '2:name']
  mlsctl.runs.store.Run.decoding: ['**=']
  mlsctl.runs.evaluate.evaluate: ['1:run', '2:split=', '3:decoding=', checkpoint=, device=,
    batch_size=]
  mlsctl.runs.evaluation.Evaluation: [exists, folder, key, lines, parts, record, score, text_file,
    to_json, values, write, texts]
  mlsctl.runs.evaluation.Translation: [log_probs, score, subwords, text, tokenized]
  mlsctl.runs.translator.Translator.__init__: ['1:run', '2:checkpoint=', device=, threads=,
    batch_size=]
  mlsctl.runs.translator.Translator.translate: ['1:lines', '2:decoding=', lang=, tokenized=,
    line_by_line=]
  mlsctl.runs.comparison.compare_runs: ['1:baseline', '2:run', '3:split=', metrics=, test=]
  mlsctl.runs.comparison.RunComparison: [differences, evaluation, run, tests]
  mlsctl.runs.diagnosis.diagnose.diagnose: ['1:run', '2:settings=', device=, threads=, batch_size=]
  mlsctl.runs.diagnosis.diagnose.Diagnosis: [matched, run, sweep, to_json]
  mlsctl.runs.diagnosis.records.Sweep: [at, bert, human, only, points, pronouns, rarer_gender,
    sentences, split, training]
  mlsctl.metrics.systems.scoring.score_files: ['1:hypotheses', '2:references', source=, confidences=,
    lang=, tokenized=, remove_bpe=, lowercase=, encoding=, test=, diversity=]
  mlsctl.metrics.systems.scoring.ScoredFiles: [human, lang, references, sentences, systems]
  mlsctl.metrics.systems.scoring.ScoredSystem: [comparisons, diversity, name, scores]
  mlsctl.metrics.scores.score_corpus: ['1:hypotheses', '2:references', lang, lowercase, tokenizer,
    metrics=, detokenized_references=]
  mlsctl.metrics.statistics.Score: [metric, part, signature, statistics, value]
  mlsctl.metrics.calibration.calibration_score: ['1:hypotheses', '2:confidences', '3:references',
    unit=]
  mlsctl.metrics.significance.compare: ['1:baseline', '2:system', test=]
  mlsctl.metrics.significance.holm: ['1:p_values']
  mlsctl.metrics.significance.seeds_needed: ['1:effect', '2:seed_deviation', '3:test_set_deviation=',
    power=]
  mlsctl.metrics.significance.Comparison: [counts_seed_noise, difference, interval, metric,
    p_value, seed_deviation, seeds, seeds_needed, stars, test, test_set_deviation, to_json]
  mlsctl.metrics.diversity.panel.DiversityPanel: [human, measure]
  mlsctl.metrics.diversity.panel.DiversityPanel.__init__: ['1:references', '2:sources=', pronouns=,
    bert=, lowercase=]
  mlsctl.metrics.diversity.buckets.compare_buckets: ['1:outputs', '2:references', '3:frequencies=']
  mlsctl.reports.selection.select: ['1:workspace', '2:runs=', data=, where=, metric=, split=,
    published=]
  mlsctl.reports.report.build_report: ['1:selection', '2:tables=', claims=]
  mlsctl.reports.report.Report: [claims, parts, tables, to_json]
  mlsctl.reports.page.html.write_html: ['1:selection', '2:path', '3:title=']
  mlsctl.studies.grid.changes_from: ['1:settings', data=, preset=, seeds=]
  mlsctl.studies.study.load_study: ['1:name_or_path']
  mlsctl.studies.study.Study.with_changes: ['1:changes']
  mlsctl.studies.local.executor.LocalExecutor.__init__: ['1:jobs=']
  mlsctl.studies.reproduce.reproduce: ['1:workspace', '2:study', '3:executor=', source_folder=]
  mlsctl.studies.reproduce.Results: [attempts, datasets, faults, is_complete, runs, study, unfinished]
  mlsctl.studies.reporting.report_study: ['1:workspace', '2:results']
  mlsctl.studies.reporting.StudyReport: [page, report]
  mlsctl.runs.verification.verify: ['1:run']
  mlsctl.runs.verification.Verification: [checks, passed, run, to_json]
  mlsctl.runs.verification.Check: [passed, problems, subject]
  mlsctl.runs.repetition.rerun: ['1:run', '2:overrides=', name=]
  mlsctl.runs.repetition.Repetition: [differences, identical, original, repeat, to_json]
  mlsctl.runs.environment.Change: [after, before, key]
json:
  prepare: [name, version, sha256, recipe, src, tgt, is_sample, is_synthetic, changed_settings,
    pairs, directions, read, dropped, overlap, merges, tokens, dictionaries, unknown_rate, warnings,
    source, common, target, shares, running_text, examples]
  prepare .pairs: [train, valid, test]
  prepare .read: [valid, test, train]
  prepare .overlap: [valid, test]
  prepare .overlap.valid: [pairs, sources]
  prepare .overlap.test: [pairs, sources]
  prepare .merges: [source, target]
  prepare .tokens: [source, target]
  prepare .dictionaries: [joint, source, target]
  prepare .unknown_rate: [shared, separate]
  prepare .unknown_rate.shared: [source, target]
  prepare .unknown_rate.shared.source: [train, valid, test]
  prepare .unknown_rate.shared.target: [train, valid, test]
  prepare .unknown_rate.separate: [source, target]
  prepare .unknown_rate.separate.source: [train, valid, test]
  prepare .unknown_rate.separate.target: [train, valid, test]
  prepare .shares: [source, common, target]
  prepare .running_text: [source, target]
  prepare .running_text.source: [source, common, target]
  prepare .running_text.target: [source, common, target]
  prepare .examples: [source, common, target]
  recipes []: [name, description, src, tgt, preset, source, terms, unconfirmed, expected, combine,
    downloads, settings]
  recipes [].expected: [raw, valid, test, train, non_empty]
  recipes [].downloads: ['*']
  recipes [].downloads.*[]: [url, sha256, size, git_blob, md5]
  recipes [].settings: [tokenized, lowercase, lowercase_first, normalize_punctuation, remove_non_printing,
    straighten_apostrophes, fold_cedillas, aggressive_hyphens, split_final_stop, escape, max_words,
    max_ratio, valid_every, draw, seed, limit, balance, merges, joint_bpe, codes, min_count,
    max_subwords, max_subword_ratio, languages, test_text]
  recipes [].settings.draw: [valid, test]
  recipes [].settings.limit: [train, valid, test]
  recipes [].settings.test_text: [straighten_apostrophes, normalize_punctuation, remove_non_printing]
  recipes: [name, description, src, tgt, preset, source, terms, unconfirmed, expected, combine,
    downloads, settings]
  recipes .expected: [raw, valid, test]
  recipes .downloads: ['*']
  recipes .downloads.*[]: [url, sha256, size]
  recipes .settings: [tokenized, lowercase, lowercase_first, normalize_punctuation, remove_non_printing,
    straighten_apostrophes, fold_cedillas, aggressive_hyphens, split_final_stop, escape, max_words,
    max_ratio, valid_every, draw, seed, limit, balance, merges, joint_bpe, codes, min_count,
    max_subwords, max_subword_ratio, languages, test_text]
  recipes .settings.draw: [valid, test]
  recipes .settings.limit: [train, valid, test]
  vocab: [name, version, source, common, target, shares, running_text, examples]
  vocab .shares: [source, common, target]
  vocab .running_text: [source, target]
  vocab .running_text.source: [source, common, target]
  vocab .running_text.target: [source, common, target]
  vocab .examples: [source, common, target]
  doctor: [versions, extras, system, devices, default_device, threads, workspace, cache, fairseq]
  doctor .versions: [mlsctl, python, torch, numpy, sacrebleu, sacremoses, subword-nmt]
  doctor .extras: [bert, ctranslate2, slurm, tensorboard, zh]
  doctor .devices[]: [device, name, memory_bytes, bf16]
  doctor .workspace: [path, exists, writable, free_bytes]
  doctor .cache: [path, exists, writable, free_bytes]
  doctor .fairseq: [ready, problem]
  runs []: [name, label, data, data_version, preset, engine, smoothing, alpha, betas, vocab,
    seed, created, status, error, weights_sha256, parameters, averaged_epochs, epochs, updates,
    training_seconds, tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  show: [name, label, data, data_version, preset, engine, smoothing, alpha, betas, vocab, seed,
    created, status, error, weights_sha256, parameters, averaged_epochs, epochs, updates, training_seconds,
    tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece, id, continues, imported_from,
    settings, validation, evaluations, environment]
  show .settings: [smoothing, alpha, betas, vocab, arch, encoder_layers, decoder_layers, width,
    ffn_width, heads, norm, activation, tie, dropout, attention_dropout, activation_dropout,
    max_positions, encoder_convolutions, decoder_convolutions, output_width, optimizer, lr,
    schedule, warmup, warmup_init_lr, adam_beta1, adam_beta2, adam_eps, momentum, weight_decay,
    clip_norm, engine, seed, batch_tokens, accumulate, epochs, max_updates, valid_metric, patience,
    select, average]
  show .validation[]: [epoch, update, loss, nll, bleu]
  show .evaluations[]: [key, split, checkpoint, decoding, bleu, bleu_tok, bleu_compound, chrf,
    chrf_pp, ece, signatures, reported]
  show .evaluations[].decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed,
    nbest, max_len_a, max_len_b]
  show .evaluations[].signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  show .environment[]: [versions, hardware, system, runtime, started]
  show .environment[].versions: [mlsctl, python, torch, numpy, sacrebleu, sacremoses, subword-nmt]
  show .environment[].runtime: [device, devices, threads, precision, micro_batch_tokens, save_minutes,
    keep_checkpoints, snapshots, snapshot_epochs, tensorboard]
  train --dry-run: [name, status, label, data, data_version, preset, settings, runtime, decoding,
    parameters, estimated_seconds, estimated_disk_bytes, preparation, command]
  train --dry-run .settings: [smoothing, alpha, betas, vocab, arch, encoder_layers, decoder_layers,
    width, ffn_width, heads, norm, activation, tie, dropout, attention_dropout, activation_dropout,
    max_positions, encoder_convolutions, decoder_convolutions, output_width, optimizer, lr,
    schedule, warmup, warmup_init_lr, adam_beta1, adam_beta2, adam_eps, momentum, weight_decay,
    clip_norm, engine, seed, batch_tokens, accumulate, epochs, max_updates, valid_metric, patience,
    select, average]
  train --dry-run .runtime: [device, devices, threads, precision, micro_batch_tokens, save_minutes,
    keep_checkpoints, snapshots, snapshot_epochs, tensorboard, deterministic]
  train --dry-run .decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed,
    nbest, max_len_a, max_len_b]
  train: [name, label, data, data_version, preset, engine, smoothing, alpha, betas, vocab, seed,
    created, status, error, weights_sha256, parameters, averaged_epochs, epochs, updates, training_seconds,
    tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece, id, continues, imported_from,
    settings, validation, evaluations, environment]
  train .settings: [smoothing, alpha, betas, vocab, arch, encoder_layers, decoder_layers, width,
    ffn_width, heads, norm, activation, tie, dropout, attention_dropout, activation_dropout,
    max_positions, encoder_convolutions, decoder_convolutions, output_width, optimizer, lr,
    schedule, warmup, warmup_init_lr, adam_beta1, adam_beta2, adam_eps, momentum, weight_decay,
    clip_norm, engine, seed, batch_tokens, accumulate, epochs, max_updates, valid_metric, patience,
    select, average]
  train .validation[]: [epoch, update, loss, nll, bleu]
  train .evaluations[]: [key, split, checkpoint, decoding, bleu, bleu_tok, bleu_compound, chrf,
    chrf_pp, ece, signatures, reported]
  train .evaluations[].decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed,
    nbest, max_len_a, max_len_b]
  train .evaluations[].signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  train .environment[]: [versions, hardware, system, runtime, started]
  train .environment[].versions: [mlsctl, python, torch, numpy, sacrebleu, sacremoses, subword-nmt]
  train .environment[].runtime: [device, devices, threads, precision, micro_batch_tokens, save_minutes,
    keep_checkpoints, snapshots, snapshot_epochs, tensorboard]
  evaluate: [name, key, split, checkpoint, decoding, bleu, bleu_tok, bleu_compound, chrf, chrf_pp,
    ece, signatures]
  evaluate .decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed, nbest,
    max_len_a, max_len_b]
  evaluate .signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  translate: [line, translations]
  translate .translations[]: [text, tokenized, subwords, log_probs, score]
  compare: [baseline, runs]
  compare .baseline: [name, label, key, split, checkpoint, decoding, bleu, bleu_tok, bleu_compound,
    chrf, chrf_pp, ece, signatures]
  compare .baseline.decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed,
    nbest, max_len_a, max_len_b]
  compare .baseline.signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  compare .runs[]: [name, label, key, split, checkpoint, decoding, bleu, bleu_tok, bleu_compound,
    chrf, chrf_pp, ece, signatures, differences, comparisons]
  compare .runs[].decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed,
    nbest, max_len_a, max_len_b]
  compare .runs[].signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  compare .runs[].differences: [smoothing]
  compare .runs[].differences.smoothing: [baseline, run]
  compare .runs[].comparisons[]: [metric, test, baseline, test_set, seeds, baseline_seeds, difference,
    interval, p_value]
  diagnose: [runs]
  diagnose .runs[]: [name, label, split, sentences, points, human, training, pronouns, bert,
    matched]
  diagnose .runs[].points[]: [evaluation, checkpoint, temperature, beam, length_penalty, bleu,
    bleu_tok, bleu_compound, chrf, chrf_pp, ece, intervals, counts, too_few, unigram_l1, fivegram_l1,
    length_l1, punctuation_rate, copy_rate, female_share, tfidf_accuracy, leakage_tokens, leakage_sentences,
    female_recall, female_misgendering, male_recall, male_misgendering, pronouns]
  diagnose .runs[].points[].intervals: [bleu, unigram_l1, fivegram_l1, length_l1, punctuation_rate,
    copy_rate, tfidf_accuracy, leakage_tokens, leakage_sentences, female_recall, female_misgendering,
    male_recall, male_misgendering, female_share]
  diagnose .runs[].points[].counts: [punctuation_rate, copy_rate, female_share, tfidf_accuracy,
    leakage_tokens, leakage_sentences, female_recall, female_misgendering, male_recall, male_misgendering]
  diagnose .runs[].points[].pronouns: ['*']
  diagnose .runs[].points[].pronouns.*: [gender, recall, misgendering, intervals, counts, too_few]
  diagnose .runs[].points[].pronouns.*.counts: [recall, misgendering]
  diagnose .runs[].points[].pronouns.*.intervals: [recall, misgendering]
  diagnose .runs[].human: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy, leakage_tokens, leakage_sentences, intervals, counts, too_few]
  diagnose .runs[].human.intervals: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy, leakage_tokens, leakage_sentences]
  diagnose .runs[].human.counts: [punctuation_rate, copy_rate, female_share, tfidf_accuracy,
    leakage_tokens, leakage_sentences]
  diagnose .runs[].training: [copy_rate, female_share, intervals, counts, too_few]
  diagnose .runs[].training.intervals: [copy_rate, female_share]
  diagnose .runs[].training.counts: [copy_rate, female_share]
  diagnose .runs[].pronouns: ['*']
  diagnose .runs[].matched: [split, sentences, sampled, searched, early, match, frequencies]
  diagnose .runs[].matched.sampled: [evaluation, checkpoint, temperature, beam, length_penalty,
    bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece, intervals, counts, too_few, unigram_l1,
    fivegram_l1, length_l1, punctuation_rate, copy_rate, female_share, tfidf_accuracy, leakage_tokens,
    leakage_sentences, female_recall, female_misgendering, male_recall, male_misgendering, pronouns,
    rare_word_f1, short_sentence_bleu, good_sentences, buckets]
  diagnose .runs[].matched.sampled.intervals: [bleu, unigram_l1, fivegram_l1, length_l1, punctuation_rate,
    copy_rate, tfidf_accuracy, leakage_tokens, leakage_sentences, female_recall, female_misgendering,
    male_recall, male_misgendering, rare_word_f1, good_sentences]
  diagnose .runs[].matched.sampled.counts: [punctuation_rate, copy_rate, female_share, tfidf_accuracy,
    leakage_tokens, leakage_sentences, female_recall, female_misgendering, male_recall, male_misgendering,
    rare_word_f1, good_sentences]
  diagnose .runs[].matched.sampled.pronouns: ['*']
  diagnose .runs[].matched.sampled.pronouns.*: [gender, recall, misgendering, intervals, counts,
    too_few]
  diagnose .runs[].matched.sampled.pronouns.*.counts: [recall, misgendering]
  diagnose .runs[].matched.sampled.pronouns.*.intervals: [recall, misgendering]
  diagnose .runs[].matched.sampled.buckets: [word_f1, bleu_by_length, sentence_bleu]
  diagnose .runs[].matched.sampled.buckets.word_f1[]: [bucket, words, f1]
  diagnose .runs[].matched.sampled.buckets.bleu_by_length[]: [bucket, sentences, bleu_tok]
  diagnose .runs[].matched.sampled.buckets.sentence_bleu[]: [bucket, sentences]
  diagnose .runs[].matched.searched: [evaluation, checkpoint, temperature, beam, length_penalty,
    bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece, intervals, counts, too_few, unigram_l1,
    fivegram_l1, length_l1, punctuation_rate, copy_rate, female_share, tfidf_accuracy, leakage_tokens,
    leakage_sentences, female_recall, female_misgendering, male_recall, male_misgendering, pronouns,
    rare_word_f1, short_sentence_bleu, good_sentences, buckets]
  diagnose .runs[].matched.searched.intervals: [bleu, unigram_l1, fivegram_l1, length_l1, punctuation_rate,
    copy_rate, tfidf_accuracy, leakage_tokens, leakage_sentences, female_recall, female_misgendering,
    male_recall, male_misgendering, rare_word_f1, good_sentences]
  diagnose .runs[].matched.searched.counts: [punctuation_rate, copy_rate, female_share, tfidf_accuracy,
    leakage_tokens, leakage_sentences, female_recall, female_misgendering, male_recall, male_misgendering,
    rare_word_f1, good_sentences]
  diagnose .runs[].matched.searched.pronouns: ['*']
  diagnose .runs[].matched.searched.pronouns.*: [gender, recall, misgendering, intervals, counts,
    too_few]
  diagnose .runs[].matched.searched.pronouns.*.counts: [recall, misgendering]
  diagnose .runs[].matched.searched.pronouns.*.intervals: [recall, misgendering]
  diagnose .runs[].matched.searched.buckets: [word_f1, bleu_by_length, sentence_bleu]
  diagnose .runs[].matched.searched.buckets.word_f1[]: [bucket, words, f1]
  diagnose .runs[].matched.searched.buckets.bleu_by_length[]: [bucket, sentences, bleu_tok]
  diagnose .runs[].matched.searched.buckets.sentence_bleu[]: [bucket, sentences]
  report: [tables, claims, files]
  report .tables[]: [table, title, blocks, notes, commands]
  report .tables[].blocks[]: [title, alpha, metric, preset, settings, columns]
  report .tables[].blocks[].settings: [encoder_layers, decoder_layers, width, ffn_width, heads,
    tie, lr, warmup, batch_tokens, epochs, average]
  report .tables[].blocks[].columns[]: [title, published, data, version, recipe, sample, synthetic,
    direction, split, test_set_sha256, decoding, signature, imported, alpha, cells, comparable,
    source, common, target]
  report .tables[].blocks[].columns[].cells[]: [label, status, seeds, deviation, chrf, runs,
    comparison, published_value, stars, share, count, ece]
  report .tables[].blocks[].columns[].cells[].runs[]: [name, seed, status, chrf, ece]
  report .tables[].blocks[].columns[].cells[].comparison: [metric, test, baseline, test_set,
    seeds, baseline_seeds, difference, interval, p_value, p_holm, stars, paper_effect, seeds_needed,
    seeds_needed_on_this_test_set]
  report .claims[]: [name, paper, statement, source, expects, verdict, findings]
  report .claims[].findings[]: [data, setup, contrast, metric, effect, counts_seed_noise, verdict,
    interval, comparison]
  report .claims[].findings[].comparison: [metric, test, baseline, test_set, seeds, baseline_seeds,
    difference, interval, p_value]
  score: [lang, sentences, references, systems, human]
  score .systems[]: [name, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, signatures, comparisons,
    diversity]
  score .systems[].signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp]
  score .systems[].diversity: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy, female_recall, female_misgendering, male_recall, male_misgendering,
    intervals, counts, too_few, pronouns, buckets]
  score .systems[].diversity.intervals: [unigram_l1, fivegram_l1, length_l1, punctuation_rate,
    copy_rate, tfidf_accuracy, female_recall, female_misgendering, male_recall, male_misgendering]
  score .systems[].diversity.counts: [punctuation_rate, copy_rate, female_share, tfidf_accuracy,
    female_recall, female_misgendering, male_recall, male_misgendering]
  score .systems[].diversity.pronouns: ['*']
  score .systems[].diversity.pronouns.*: [gender, recall, misgendering, intervals, counts, too_few]
  score .systems[].diversity.pronouns.*.counts: [recall, misgendering]
  score .systems[].diversity.pronouns.*.intervals: [recall, misgendering]
  score .systems[].diversity.buckets: [word_f1, bleu_by_length, sentence_bleu]
  score .systems[].diversity.buckets.word_f1[]: [bucket, words, f1]
  score .systems[].diversity.buckets.bleu_by_length[]: [bucket, sentences, bleu_tok]
  score .systems[].diversity.buckets.sentence_bleu[]: [bucket, sentences]
  score .systems[].comparisons[]: [metric, test, baseline, test_set, seeds, baseline_seeds,
    difference, interval, p_value]
  score .human: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate, female_share,
    tfidf_accuracy, intervals, counts, too_few]
  score .human.intervals: [unigram_l1, fivegram_l1, length_l1, punctuation_rate, copy_rate,
    female_share, tfidf_accuracy]
  score .human.counts: [punctuation_rate, copy_rate, female_share, tfidf_accuracy]
  reproduce --dry-run: [study, datasets, runs, estimated_seconds, estimated_disk_bytes]
  reproduce --dry-run .datasets[]: [name, prepared, training_pairs]
  reproduce --dry-run .runs[]: [name, label, data, preset, smoothing, alpha, betas, vocab, seed,
    status, error, estimated_seconds, estimated_disk_bytes]
  reproduce: [study, runs, data_errors, tables, claims, page]
  reproduce .runs[]: [name, label, data, preset, smoothing, alpha, betas, vocab, seed, data_version,
    engine, created, status, error, weights_sha256, parameters, averaged_epochs, epochs, updates,
    training_seconds, tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece,
    reused]
  reproduce .tables[]: [table, title, blocks, notes, commands]
  reproduce .tables[].blocks[]: [title, alpha, metric, preset, settings, columns]
  reproduce .tables[].blocks[].settings: [encoder_layers, decoder_layers, width, ffn_width,
    heads, tie, lr, warmup, batch_tokens, epochs, average]
  reproduce .tables[].blocks[].columns[]: [title, published, data, version, recipe, sample,
    synthetic, direction, split, test_set_sha256, decoding, signature, imported, alpha, cells]
  reproduce .tables[].blocks[].columns[].cells[]: [label, status, seeds, deviation, bleu_compound,
    runs, comparison]
  reproduce .tables[].blocks[].columns[].cells[].runs[]: [name, seed, status, bleu_compound]
  reproduce .tables[].blocks[].columns[].cells[].comparison: [metric, test, baseline, test_set,
    seeds, baseline_seeds, difference, interval, p_value, p_holm, stars, paper_effect, seeds_needed,
    seeds_needed_on_this_test_set]
  export: [name, label, toolkit, checkpoint, weights_sha256, src, tgt, text, mlsctl, folder,
    files]
  export .text: [sy, en]
  export .text.sy: [tokenized, lowercase, lowercase_first, normalize_punctuation, remove_non_printing,
    straighten_apostrophes, fold_cedillas, aggressive_hyphens, split_final_stop, escape]
  export .text.en: [tokenized, lowercase, lowercase_first, normalize_punctuation, remove_non_printing,
    straighten_apostrophes, fold_cedillas, aggressive_hyphens, split_final_stop, escape]
  import: [name, label, data, data_version, preset, engine, smoothing, alpha, betas, vocab,
    seed, created, status, error, weights_sha256, parameters, averaged_epochs, epochs, updates,
    training_seconds, tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece,
    id, continues, imported_from, settings, validation, evaluations, environment]
  import .settings: [smoothing, alpha, betas, vocab, arch, encoder_layers, decoder_layers, width,
    ffn_width, heads, norm, activation, tie, dropout, attention_dropout, activation_dropout,
    max_positions, encoder_convolutions, decoder_convolutions, output_width, optimizer, lr,
    schedule, warmup, warmup_init_lr, adam_beta1, adam_beta2, adam_eps, momentum, weight_decay,
    clip_norm, engine, seed, batch_tokens, accumulate, epochs, max_updates, valid_metric, patience,
    select, average]
  import .evaluations[]: [key, split, checkpoint, decoding, bleu, bleu_tok, bleu_compound, chrf,
    chrf_pp, ece, signatures, reported]
  import .evaluations[].decoding: [beam, length_penalty, temperature, top_k, top_p, sampling_seed,
    nbest, max_len_a, max_len_b]
  import .evaluations[].signatures: [bleu, bleu_tok, bleu_compound, chrf, chrf_pp, ece]
  plugin: [data_bin, user_dir, prior, arguments]
  remove: [removed]
  remove .removed[]: [kind, name]
  verify: [name, passed, checks]
  verify .checks[]: [subject, passed, problems]
  rerun: [identical, differences, original, repeat]
  rerun .differences[]: [key, before, after]
  rerun .original: [name, label, data, data_version, preset, engine, smoothing, alpha, betas,
    vocab, seed, created, status, error, weights_sha256, parameters, averaged_epochs, epochs,
    updates, training_seconds, tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp,
    ece]
  rerun .repeat: [name, label, data, data_version, preset, engine, smoothing, alpha, betas,
    vocab, seed, created, status, error, weights_sha256, parameters, averaged_epochs, epochs,
    updates, training_seconds, tokens_per_second, bleu, bleu_tok, bleu_compound, chrf, chrf_pp,
    ece]
