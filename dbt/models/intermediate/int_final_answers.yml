models:
  - name: int_final_answers
    description: One trial with the answer that stands.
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
      - {name: candidates, description: "{{ doc('candidates') }}"}
      - {name: n_candidates, description: "{{ doc('n_candidates') }}"}
      - {name: n_asked, description: "{{ doc('n_asked') }}"}
      - {name: attempts, description: "{{ doc('attempts') }}"}
      - {name: stage, description: "{{ doc('stage') }}"}
      - {name: strict_words, description: "{{ doc('strict_words') }}"}
      - {name: repaired_words, description: "{{ doc('repaired_words') }}"}
      - {name: strict_rejections, description: "{{ doc('strict_rejections') }}"}
      - {name: repaired_rejections, description: "{{ doc('repaired_rejections') }}"}
      - {name: strict_failure, description: "{{ doc('strict_failure') }}"}
      - {name: repaired_failure, description: "{{ doc('repaired_failure') }}"}
      - {name: repair, description: "{{ doc('repair') }}"}
