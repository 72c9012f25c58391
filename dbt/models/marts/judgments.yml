models:
  - name: judgments
    description: A rated word, pair or text.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: other, description: "The second word of a pair. Null for a single word."}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: rating, description: "The mean of the usable answers, or the mean under the probabilities. A reversed scale is turned back."}
      - {name: strict_rating, description: "The rating under the strict reading, whatever `count_with` says."}
      - {name: valid_mass, description: "The probability that the model gives a point of the scale at all. Null if read as text."}
      - {name: n, description: "The usable answers. Null if read as probabilities."}
