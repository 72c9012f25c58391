models:
  - name: stg_item_labels
    description: A text's value in one label or group column.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: item, description: "{{ doc('item') }}"}
      - {name: label, description: "{{ doc('label') }}"}
      - {name: value, description: "{{ doc('value') }}"}
