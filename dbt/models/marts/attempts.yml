models:
  - name: attempts
    description: One answer as generated.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: candidate_group, description: "{{ doc('candidate_group') }}"}
      - {name: is_retest, description: "{{ doc('is_retest') }}"}
      - {name: attempt, description: "{{ doc('attempt') }}"}
      - {name: stage, description: "{{ doc('stage') }}"}
      - {name: is_final, description: "{{ doc('is_final') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: slot_values, description: "{{ doc('slot_values') }}"}
      - {name: candidates, description: "{{ doc('candidates') }}"}
      - {name: option_names, description: "{{ doc('option_names') }}"}
      - {name: output, description: "{{ doc('output') }}"}
      - {name: thoughts, description: "{{ doc('thoughts') }}"}
      - {name: n_tokens, description: "{{ doc('n_tokens') }}"}
      - {name: finish_reason, description: "{{ doc('finish_reason') }}"}
      - {name: seed, description: "{{ doc('seed') }}"}
      - {name: is_compliant, description: "{{ doc('is_compliant') }}"}
      - {name: failure_reason, description: "{{ doc('failure_reason') }}"}
      - {name: is_repaired_compliant, description: "{{ doc('is_repaired_compliant') }}"}
      - {name: repaired_failure_reason, description: "{{ doc('repaired_failure_reason') }}"}
