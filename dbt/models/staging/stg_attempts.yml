models:
  - name: stg_attempts
    description: One answer as generated or imported.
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
      - {name: output, description: "{{ doc('output') }}"}
      - {name: thoughts, description: "{{ doc('thoughts') }}"}
      - {name: parsed, description: "The words by position, if an imported file holds them in place of the text."}
      - {name: n_tokens, description: "{{ doc('n_tokens') }}"}
      - {name: finish_reason, description: "{{ doc('finish_reason') }}"}
      - {name: seed, description: "{{ doc('seed') }}"}
      - {name: answer_kind, description: The rule that judges it.}
      - {name: scale_low, description: The lowest rating.}
      - {name: scale_high, description: The highest rating.}
