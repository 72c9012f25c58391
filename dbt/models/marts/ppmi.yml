models:
  - name: ppmi
    description: A cue or a text, and a response whose `n` is above 0.
    data_tests:
      - always:
          arguments: {holds: "isfinite(ppmi) and ppmi >= 0"}
    columns:
      - {name: study, description: "{{ doc('study') }}"}
      - {name: model, description: "{{ doc('model') }}"}
      - {name: paradigm, description: "{{ doc('paradigm') }}"}
      - {name: condition, description: "{{ doc('condition') }}"}
      - {name: cue, description: "{{ doc('cue') }}"}
      - {name: item, description: "{{ doc('asked_item') }}"}
      - {name: response, description: "{{ doc('response') }}"}
      - {name: ppmi, description: "Positive pointwise mutual information, or how typical the response is of this cue: max(0, ln(n · total / (the cue's sum · the response's sum)))."}

unit_tests:
  - name: ppmi_is_the_positive_part_of_the_log_ratio
    model: ppmi
    given:
      - input: ref('counts')
        rows:
          - {study: s, model: m, paradigm: p, condition: c, cue: dog, response: cat, n: 3}
          - {study: s, model: m, paradigm: p, condition: c, cue: dog, response: wet, n: 1}
          - {study: s, model: m, paradigm: p, condition: c, cue: sea, response: wet, n: 4}
          - {study: s, model: m, paradigm: p, condition: c, cue: sea, response: cat, n: 0}
    expect:
      rows:
        - {cue: dog, response: cat, ppmi: 0.6931471805599453}
        - {cue: dog, response: wet, ppmi: 0}
        - {cue: sea, response: wet, ppmi: 0.47000362924573563}
