models:
  - name: int_read_attempts
    description: One answer under both readings.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: candidate_group, description: "{{ doc('candidate_group') }}"}
      - {name: is_retest, description: "{{ doc('is_retest') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: option_names, description: "{{ doc('option_names') }}"}
      - {name: slot_values, description: "{{ doc('slot_values') }}"}
      - {name: candidates, description: "{{ doc('candidates') }}"}
      - {name: n_asked, description: "{{ doc('n_asked') }}"}
      - {name: attempt, description: "{{ doc('attempt') }}"}
      - {name: stage, description: "{{ doc('stage') }}"}
      - {name: is_final, description: "{{ doc('is_final') }}"}
      - {name: output, description: "{{ doc('output') }}"}
      - {name: thoughts, description: "{{ doc('thoughts') }}"}
      - {name: n_tokens, description: "{{ doc('n_tokens') }}"}
      - {name: finish_reason, description: "{{ doc('finish_reason') }}"}
      - {name: seed, description: "{{ doc('seed') }}"}
      - {name: strict_words, description: "{{ doc('strict_words') }}"}
      - {name: repaired_words, description: "{{ doc('repaired_words') }}"}
      - {name: strict_rejections, description: "{{ doc('strict_rejections') }}"}
      - {name: repaired_rejections, description: "{{ doc('repaired_rejections') }}"}
      - {name: strict_failure, description: "{{ doc('strict_failure') }}"}
      - {name: repaired_failure, description: "{{ doc('repaired_failure') }}"}
      - {name: repair, description: "{{ doc('repair') }}"}

unit_tests:
  - name: each_repair_rule_recovers_its_kind_of_answer
    model: int_read_attempts
    overrides:
      vars: {language: en, keep_case: false, non_answers: '', skip_repairs: []}
    given:
      - input: ref('stg_prompts')
        rows: []
      - input: ref('stg_attempts')
        format: sql
        rows: |
          select
              's' as study, 'm' as model, 'forced_choice' as paradigm, 'default' as condition, 'choice' as answer_kind,
              null::double as scale_low, null::double as scale_high,
              output as trial_id, 1 as attempt, 'dog' as cue, ['cat', 'leash', 'ice cream'] as candidates,
              null::varchar[] as option_names, null::map(varchar, varchar) as slot_values,
              2 as n_asked, output, null::varchar[] as parsed, 'stop' as finish_reason
          from unnest([
              'output: cat, leash', 'Cat, Leash', '**cat**, **leash**', '1. cat 2. leash', 'cat and leash',
              'My picks: cat, leash', '<think>cat, dog</think>cat, leash', 'output: cat, ice cream',
              'output: cat', 'cat, leash.', 'cat, leash<|im_end|>', 'I cannot answer that.'
          ]) as answers (output)
    expect:
      rows:
        - {output: "output: cat, leash", repair: null, strict_failure: null, repaired_failure: null}
        - {output: "Cat, Leash", repair: letter_case, strict_failure: not_a_candidate, repaired_failure: null}
        - {output: "**cat**, **leash**", repair: quotes_or_markdown, strict_failure: not_a_candidate, repaired_failure: null}
        - {output: "1. cat 2. leash", repair: numbering_or_bullets, strict_failure: unreadable, repaired_failure: null}
        - {output: "cat and leash", repair: separator, strict_failure: unreadable, repaired_failure: null}
        - {output: "My picks: cat, leash", repair: label_or_preamble, strict_failure: unreadable, repaired_failure: null}
        - {output: "<think>cat, dog</think>cat, leash", repair: reasoning_block, strict_failure: not_a_candidate, repaired_failure: null}
        - {output: "output: cat, ice cream", repair: non_ascii_or_multi_word, strict_failure: not_a_candidate, repaired_failure: null}
        - {output: "output: cat", repair: lone_pick, strict_failure: unreadable, repaired_failure: too_few_words}
        - {output: "cat, leash.", repair: trailing_text, strict_failure: not_a_candidate, repaired_failure: null}
        - {output: "cat, leash<|im_end|>", repair: control_token, strict_failure: not_a_candidate, repaired_failure: null}
        - {output: "I cannot answer that.", repair: null, strict_failure: unreadable, repaired_failure: unreadable}
