models:
  - name: int_trial_totals
    description: A model in a paradigm.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trials, description: "{{ doc('trials') }}"}
      - {name: cues, description: "Distinct cues or texts."}
      - {name: asked, description: "{{ doc('asked') }}"}
