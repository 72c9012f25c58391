models:
  - name: usable_associations
    description: A model in a paradigm, under one reading.
    data_tests:
      - always:
          arguments: {holds: "usable <= asked"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: reading, description: "{{ doc('reading') }}"}
      - {name: is_counted, description: "{{ doc('is_counted') }}"}
      - {name: trials, description: "{{ doc('trials') }}"}
      - {name: asked, description: "{{ doc('asked') }}"}
      - {name: usable, description: "The usable responses in all."}
      - {name: usable_share, description: "`usable` over `asked`."}
      - {name: mean_per_cue, description: "`usable` over the number of cues or texts."}
