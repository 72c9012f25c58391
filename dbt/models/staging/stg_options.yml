models:
  - name: stg_options
    description: An option of a trial that was read as probabilities.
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
      - {name: response, description: "A point of the scale, or a candidate."}
      - {name: log_probability, description: "Of the option as a whole answer."}
