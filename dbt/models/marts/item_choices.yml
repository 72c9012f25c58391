models:
  - name: item_choices
    description: An option of a text that a paradigm asked about.
    data_tests:
      - always:
          arguments: {holds: "coalesce(probability between 0 and 1, n = 0)"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: item, description: "{{ doc('item') }}"}
      - {name: option, description: "The option's name. All its spellings count for it."}
      - {name: probability, description: "Its share of `valid_mass`. Read as text, its share of the usable answers, which is null if there is none."}
      - {name: log_probability, description: "The natural logarithm of the probability that the answer begins with it, before any share is taken. Null if read as text."}
      - {name: valid_mass, description: "The probability that the model gives one of the item's options at all. Null if read as text."}
      - {name: strict_probability, description: "`probability` under the strict reading, whatever `count_with` says."}
      - {name: n, description: "The item's usable answers. Null if read as probabilities."}
