models:
  - name: triplet_choices
    description: A triplet in one order.
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: trial_id, description: "{{ doc('trial_id') }}"}
      - {name: run, description: "{{ doc('run') }}"}
      - {name: word1, description: "The word shown first."}
      - {name: word2, description: "The word shown second."}
      - {name: word3, description: "The word shown third."}
      - {name: odd, description: "The one that was chosen. Null if the answer is not usable. Read as probabilities, it is the likeliest once each word's own mean is taken off."}
      - {name: strict_odd, description: "The one that was chosen under the strict reading, whatever `count_with` says."}
      - {name: raw_odd, description: "Read as probabilities, the likeliest word with nothing taken off. Otherwise it equals `odd`."}
