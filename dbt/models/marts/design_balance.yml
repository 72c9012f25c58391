models:
  - name: design_balance
    description: A value of a label or group column.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: label, description: "{{ doc('label') }}"}
      - {name: value, description: "{{ doc('value') }}"}
      - {name: n_items, description: "The texts that have it."}
      - {name: share, description: "Of all the study's texts."}
