models:
  - name: int_tallies
    description: A cue and a response, under both readings.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: response, description: "{{ doc('response') }}"}
      - {name: n_strict, description: "{{ doc('n_strict') }}"}
      - {name: n_repaired, description: "{{ doc('n_repaired') }}"}
