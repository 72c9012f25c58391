models:
  - name: int_option_picks
    description: A choice that was read as probabilities.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: candidate_group, description: "{{ doc('candidate_group') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: option_names, description: "{{ doc('option_names') }}"}
      - {name: candidates, description: "{{ doc('candidates') }}"}
      - {name: n_asked, description: "{{ doc('n_asked') }}"}
      - {name: is_retest, description: "{{ doc('is_retest') }}"}
      - {name: n_candidates, description: "{{ doc('n_candidates') }}"}
      - {name: picks, description: "The likeliest candidates, once each word's mean is taken off."}
      - {name: raw_picks, description: "The likeliest candidates as they are."}
