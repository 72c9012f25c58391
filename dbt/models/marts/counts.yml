models:
  - name: counts
    description: A cue or a text, and a response to it.
    data_tests:
      - always:
          arguments: {holds: "response is distinct from cue and n_strict + n_repaired > 0"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: response, description: "{{ doc('response') }}"}
      - {name: n, description: "Usable responses under the reading that `count_with` names."}
      - {name: n_strict, description: "{{ doc('n_strict') }}"}
      - {name: n_repaired, description: "{{ doc('n_repaired') }}"}
