models:
  - name: trials
    description: One trial, judged by its last attempt.
    data_tests:
      - unique_together:
          arguments: {columns: [study, model, paradigm, condition, cue, item, run, candidate_group]}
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
      - {name: n_candidates, description: "{{ doc('n_candidates') }}"}
      - {name: n_asked, description: "{{ doc('n_asked') }}"}
      - {name: attempts, description: "{{ doc('attempts') }}"}
      - {name: is_initially_compliant, description: "Of the first attempt, under the strict reading. Null if imported."}
      - {name: is_compliant, description: "{{ doc('is_compliant') }}"}
      - {name: is_forced, description: "Whether semlake forced its last attempt to use the words offered, by `constrain`."}
      - {name: failure_reason, description: "{{ doc('failure_reason') }}"}
      - {name: is_repaired_compliant, description: "{{ doc('is_repaired_compliant') }}"}
      - {name: repaired_failure_reason, description: "{{ doc('repaired_failure_reason') }}"}
