models:
  - name: stg_prompts
    description: What a model was asked in one paradigm and condition. Imported trials have no row.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: prompt, description: "Its templates, the corrective one last, in lower case and with commas for all punctuation."}
