models:
  - name: position_bias
    description: A place in the lists or triplets that a paradigm shows.
    data_tests:
      - always:
          arguments: {holds: "picked <= offered"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: candidate_position, description: "{{ doc('candidate_position') }}"}
      - {name: offered, description: "Trials that had a candidate there."}
      - {name: picked, description: "Usable picks of it, under the counted reading. Read as probabilities, the likeliest words with nothing taken off."}
      - {name: pick_rate, description: "`picked` over `offered`."}
      - {name: expected_rate, description: "The rate if place did not matter."}
